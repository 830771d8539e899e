"""Read a model's size, type (base or chat), tokenizer and cutoff from the registry or its files."""

from pathlib import Path
from typing import Any

from whatyear.core.engine.backends import BACKENDS
from whatyear.core.errors import InputError
from whatyear.core.models.files import (
    TEMPLATE_FILE,
    UPDATE_FILE,
    has_tokenizer,
    read_json,
    stored_dtype,
    update_file,
)
from whatyear.core.models.shape import BYTES, Shape
from whatyear.jobs.config.schema import Config, ModelEntry
from whatyear.jobs.sources.locating import config_folder, locate
from whatyear.jobs.sources.models import ModelFacts, naming_model
from whatyear.jobs.sources.registry import Cutoff, registry

_CAUSAL_ENDINGS = ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration")


def read_facts(
    config: Config,
    entry: ModelEntry,
    listed: ModelEntry,
    source: str,
    revision: str | None,
    folder: Path | None,
) -> ModelFacts:
    series, stage = registry().get(source.lower(), (None, None))
    if series:
        shape, stored_as, chat = series.shape, series.stored_as, stage != "base"
    else:
        assert folder is not None
        shape, chat = Shape.from_config(_causal_config(folder)), _has_chat_template(folder)
    if folder:
        stored_as = stored_dtype(folder)
    update = Path(entry.update).expanduser().resolve() if entry.update else None
    if update and not update_file(update):
        raise InputError(f"{update} holds no {UPDATE_FILE} and no adapter")
    if update and not BACKENDS[config.backend].exposes_weights:
        raise InputError("an adapter needs `backend: torch`")
    if tokenizer := _tokenizer_folder(config, entry, folder, update):
        chat = _has_chat_template(tokenizer)
    chat = chat or bool(update and (update / TEMPLATE_FILE).exists())
    # A checkpoint from the middle of training has not seen the data that the cutoff is stated for.
    cutoff = series.cutoff if series and not listed.branches else None
    return ModelFacts(
        name=str(entry),
        listed_as=str(listed),
        series=entry.series,
        cutoff=Cutoff(date=entry.cutoff, source="the config") if entry.cutoff else cutoff,
        update=update,
        tokenizer=tokenizer,
        is_branch=bool(listed.branches),
        source=source,
        revision=revision,
        kind=entry.kind or ("chat" if chat else "base"),
        family=series.family if series else None,
        stage=entry.stage or stage,
        shape=shape,
        stored_as=stored_as,
        stored_bytes=shape.parameters * BYTES.get(stored_as, 4),
    )


def _causal_config(folder: Path) -> dict[str, Any]:
    if not (config := read_json(folder / "config.json")):
        raise InputError("it has no config.json")
    classes = config.get("architectures") or []
    causal = "AutoModelForCausalLM" in config.get("auto_map", ()) or all(
        name.endswith(_CAUSAL_ENDINGS) for name in classes
    )
    if config.get("is_encoder_decoder") or not causal:
        raise InputError(f"it is not a causal LM but a {', '.join(classes) or 'seq2seq model'}")
    return config


def _has_chat_template(folder: Path) -> bool:
    settings = (
        read_json(folder / name) for name in ("tokenizer_config.json", "chat_template.json")
    )
    return (folder / TEMPLATE_FILE).exists() or any(each.get("chat_template") for each in settings)


def _tokenizer_folder(
    config: Config, entry: ModelEntry, folder: Path | None, update: Path | None
) -> Path | None:
    if not entry.tokenizer and update and has_tokenizer(update):
        return update
    lacks_one = folder is not None and not has_tokenizer(folder)
    if not (name := entry.tokenizer or (config.tokenizer if lacks_one else None)):
        return None
    with naming_model(f"{name}, whose tokenizer is wanted"):
        return config_folder(*locate(ModelEntry(id=name)))
