"""A note, stored with the weights, that a model's current year was changed, and by which method.

It is in an update's metadata or a merged model's config.json, so that it survives an upload.
"""

import json
from collections.abc import Sequence
from pathlib import Path

from whatyear.core.models.files import read_json

NOTE_KEY = "whatyear_moved"


def note_of(method: str, target: int | None) -> dict[str, str]:
    return {NOTE_KEY: f"by the method {method}" + (f", to {target}" if target else "")}


def moved_note(folder: Path, updates: Sequence[Path]) -> str | None:
    """The note on how this model and its `updates` changed its year; None if there is none."""
    from whatyear.core.models.deltas import read_metadata

    records = [read_json(folder / "config.json"), *map(read_metadata, updates)]
    return "; then ".join(str(record[NOTE_KEY]) for record in records if NOTE_KEY in record) or None


def note_merge(merged: Path, updates: Sequence[Path]) -> None:
    if note := moved_note(merged, updates):
        config = read_json(merged / "config.json") | {NOTE_KEY: note}
        (merged / "config.json").write_text(json.dumps(config, indent=2) + "\n")
