"""Load the text for perplexity evaluation, or for ROME's and MEMIT's key covariances."""

from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING

from whatyear.core.corpus.records import texts_of
from whatyear.core.errors import InputError
from whatyear.core.tokens import Tokens
from whatyear.jobs.config.prompt_sets import prompt_set
from whatyear.jobs.sources.data import DataFile, read_all

if TYPE_CHECKING:
    from whatyear.core.engine.language_model import LanguageModel

_TRIED_RECORDS = 10


def check_documents(key: str, files: Sequence[DataFile]) -> None:
    tried = [list(islice(read_all([file], texts_of), _TRIED_RECORDS)) for file in files]
    if files and not any(tried):
        raise InputError(f"{key} holds no record")


def token_rows(
    lm: "LanguageModel", files: Sequence[DataFile], tokens: int, seed: int, *, openings_only: bool
) -> list[Tokens]:
    """About `tokens` tokens from the files or, with no files, sampled from the model."""
    from whatyear.core.updates.texts import document_rows, own_rows

    if not files:
        return own_rows(lm, prompt_set("anchors"), tokens, seed)
    documents = (text for texts in read_all(files, texts_of) for text in texts)
    return document_rows(lm, documents, tokens, openings_only=openings_only)
