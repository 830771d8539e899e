"""Pin a config's models to exact content: a commit, a folder's digest or a server's identity."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from whatyear.core.engine.backends import BACKENDS
from whatyear.core.errors import InputError
from whatyear.core.models.shape import Shape
from whatyear.jobs.config.schema import Config, ModelEntry
from whatyear.jobs.io.digest import folder_digest, folder_stamp
from whatyear.jobs.sources.checkpoints import expand
from whatyear.jobs.sources.locating import config_folder, locate, on_its_base, pinned_folder
from whatyear.jobs.sources.model_facts import read_facts
from whatyear.jobs.sources.models import ModelFacts, PinnedModel, naming_model, tokenizer_digest
from whatyear.jobs.sources.registry import Cutoff, registry

_PARALLEL_REQUESTS = 8
_KEYS_ON_A_SERVER = {"id", "name", "kind", "stage", "series", "cutoff"}


def describe_models(config: Config) -> list[ModelFacts]:
    """Each model's metadata, without its commit. Needs no network for served or known models."""
    if not BACKENDS[config.backend].reads_checkpoint:
        return list(map(_served, config.models))
    return [_describe(config, *pair) for pair in _listed(config.models, [])]


def pin_models(config: Config, earlier: list[PinnedModel]) -> list[PinnedModel]:
    """Resolve each model to exact content. A hub model keeps its commit from `earlier`, if any."""
    with ThreadPoolExecutor(_PARALLEL_REQUESTS) as pool:
        if not BACKENDS[config.backend].reads_checkpoint:
            return [_pin_served(config, _served(entry), earlier) for entry in config.models]
        pairs = _listed(config.models, earlier)
        return list(pool.map(lambda pair: _pin(config, earlier, *pair), pairs))


def _pin_served(config: Config, model: PinnedModel, earlier: list[PinnedModel]) -> PinnedModel:
    backend, chat = BACKENDS[config.backend], model.kind == "chat"
    try:
        with naming_model(model.name):
            pin = backend.pin(model.source, chat=chat, options=config.backend_options)
    except InputError as error:
        same = (m for m in earlier if (m.source, m.kind) == (model.source, model.kind))
        if (known := next(same, None)) is None:
            raise
        return model.model_copy(update={"pin": known.pin, "pin_error": str(error)})
    return model.model_copy(update={"pin": pin})


def _served(entry: ModelEntry) -> PinnedModel:
    """A model on a server, of which only the name is known."""
    if unusable := entry.model_dump(exclude_defaults=True).keys() - _KEYS_ON_A_SERVER:
        raise InputError(f"model {entry}: a model on a server has no {min(unusable)}")
    unknown = dict.fromkeys(("revision", "family", "update", "stamp", "update_digest"))
    return PinnedModel(
        **unknown,
        **dict.fromkeys(("name", "listed_as"), str(entry)),
        **dict.fromkeys(("source", "commit"), entry.id),
        kind=entry.kind or "chat",
        stage=entry.stage,
        series=entry.series,
        cutoff=Cutoff(date=entry.cutoff, source="the config") if entry.cutoff else None,
        is_branch=False,
        shape=Shape.from_config({}),
        stored_bytes=0,
        folder=Path(),
    )


def _listed(
    entries: Sequence[ModelEntry], earlier: list[PinnedModel]
) -> list[tuple[ModelEntry, ModelEntry]]:
    """Expand patterns: each model's own entry, paired with the config entry that named it."""
    pairs: dict[str, tuple[ModelEntry, ModelEntry]] = {}
    for entry in entries:
        known = [m.revision for m in earlier if m.source == entry.id and m.revision]
        with naming_model(entry):
            for each in expand(entry, known):
                if pairs.setdefault(str(each), (each, entry))[1] != entry:
                    raise InputError(f"{each} is listed twice: give one of them a `name`")
    return list(pairs.values())


def _describe(config: Config, entry: ModelEntry, listed: ModelEntry) -> ModelFacts:
    with naming_model(entry):
        entry = on_its_base(entry, [])
        source, revision = locate(entry)
        folder = None if source.lower() in registry() else config_folder(source, revision)
        return read_facts(config, entry, listed, source, revision, folder)


def _pin(
    config: Config, earlier: list[PinnedModel], entry: ModelEntry, listed: ModelEntry
) -> PinnedModel:
    with naming_model(entry):
        entry = on_its_base(entry, earlier)
        source, revision = locate(entry)
        local, folder = Path(source).is_absolute(), pinned_folder(source, revision, earlier)
        facts = read_facts(config, entry, listed, source, revision, folder)
        return PinnedModel(
            **dict(facts),
            update_digest=folder_digest(facts.update) if facts.update else None,
            tokenizer_digest=tokenizer_digest(facts.tokenizer) if facts.tokenizer else None,
            commit=folder_digest(folder) if local else folder.name,
            folder=folder,
            stamp=folder_stamp(folder) if local else None,
        )
