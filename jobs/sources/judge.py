"""Pin and load the optional LLM judge, which reads the year from ambiguous replies."""

import json
from functools import lru_cache
from typing import Any, Self

from pydantic import model_validator

from whatyear.core.engine.backends import BACKENDS
from whatyear.core.engine.backends.backend import LoadRequest
from whatyear.core.engine.text import TextModel
from whatyear.jobs.config.schema import BackendOptions, Config, Text
from whatyear.jobs.io.documents import Settings
from whatyear.jobs.sources.models import PinnedModel
from whatyear.jobs.sources.pinning import pin_models


class JudgeSettings(Settings):
    id: Text
    # Options for a separate judge server. If empty: the measured model's server, or a local load.
    openai_options: BackendOptions = {}

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        return given if isinstance(given, dict | JudgeSettings) else {"id": given}

    @model_validator(mode="after")
    def _has_a_server(self) -> Self:
        if self.openai_options:
            BACKENDS["openai"].check_options(self.openai_options)
        return self

    def pinned(self, run: Config) -> "Judge":
        if self.openai_options:
            return Judge(id=self.id, backend="openai", options=json.dumps(self.openai_options))
        if not BACKENDS[run.backend].reads_checkpoint:
            return Judge(id=self.id, backend=run.backend, options=json.dumps(run.backend_options))
        model = Judge(id=self.id).resolve()
        if model.is_local:
            return Judge(id=model.source, digest=model.commit)
        return Judge(id=f"{model.source}@{model.commit}")


class Judge(Settings):
    """The LLM judge's exact identity, which is part of the cache key of the tasks that use it."""

    id: str
    # The content hash, if the judge model is a local folder.
    digest: str | None = None
    backend: str = "torch"
    # The backend's options, as a JSON string so that this object is hashable.
    options: str = "{}"

    def resolve(self) -> PinnedModel:
        config = {"models": self.id, "backend": self.backend, "experiment": "judge"}
        config["backend_options"] = json.loads(self.options)
        return pin_models(Config.model_validate(config), [])[0]


@lru_cache(maxsize=1)
def load_judge(judge: Judge) -> TextModel:
    """A local judge runs on the CPU, as the GPUs are planned for the measured model alone."""
    model, backend = judge.resolve(), BACKENDS[judge.backend]
    if backend.reads_checkpoint:
        model.fetch(with_code=False)
    request = LoadRequest(
        model.folder,
        chat=model.kind == "chat",
        name=model.source,
        pin=model.pin,
        tokenizer=model.tokenizer,
        updates=model.updates,
        dtype="stored",
        options=json.loads(judge.options),
    )
    return backend.load(request)
