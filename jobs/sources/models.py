"""The metadata that a run saves about each model: origin, shape and exact revision."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import Field

from whatyear.core.errors import InputError
from whatyear.core.models.files import (
    description_files,
)
from whatyear.core.models.shape import Shape
from whatyear.jobs.config.schema import Kind
from whatyear.jobs.io.digest import files_digest, folder_digest, folder_stamp
from whatyear.jobs.io.documents import Settings
from whatyear.jobs.sources.registry import Cutoff


class ModelFacts(Settings):
    name: str
    # The config entry that named this model. One entry with a glob can name many checkpoints.
    listed_as: str
    # A hub id or an absolute folder.
    source: str
    revision: str | None
    kind: Kind
    family: str | None
    stage: str | None
    series: str | None
    cutoff: Cutoff | None
    update: Path | None
    is_branch: bool
    shape: Shape
    stored_bytes: int
    stored_as: str = "float32"
    tokenizer: Path | None = None

    @property
    def is_local(self) -> bool:
        return Path(self.source).is_absolute()


class PinnedModel(ModelFacts):
    # The hub's commit, or the digest of a folder's content.
    commit: str
    folder: Path
    # A hash of a local model's file sizes and times, so that a worker notices a later change.
    stamp: str | None
    update_digest: str | None
    tokenizer_digest: str | None = None
    # Whether the worker downloads the weights into the run folder, and deletes them afterwards.
    streamed: bool = False
    # What identifies a model that is behind a server, and so has no checkpoint to hash.
    pin: Mapping[str, Any] | None = None
    # Why the server could not be queried, if its saved identity is used. Raised if work remains.
    pin_error: str | None = Field(None, exclude=True)

    @property
    def updates(self) -> list[Path]:
        return [self.update] if self.update else []

    def fetch(self, *, with_code: bool) -> None:
        """Download the weights, into the hub cache that holds the model's config."""
        from whatyear.jobs.sources.hub import fetch_weights

        if not self.is_local:
            fetch_weights(self.source, self.commit, self.folder.parents[2], with_code=with_code)

    def check_unchanged(self) -> None:
        # A copy or a chmod also changes file timestamps, so compare the content before refusing.
        is_touched = self.stamp not in (None, folder_stamp(self.folder))
        if is_touched and folder_digest(self.folder) != self.commit:
            raise InputError("its folder has changed since the run was planned")
        if self.update and folder_digest(self.update) != self.update_digest:
            raise InputError("its update has changed since the run was planned")
        if self.tokenizer and tokenizer_digest(self.tokenizer) != self.tokenizer_digest:
            raise InputError("its tokenizer has changed since the run was planned")


def tokenizer_digest(folder: Path) -> str:
    return files_digest(folder, description_files(folder))


@contextmanager
def naming_model(model: object) -> Iterator[None]:
    """Prefix any `InputError` raised in the block with the model's name."""
    try:
        yield
    except InputError as error:
        raise InputError(f"model {model}: {error}") from error
