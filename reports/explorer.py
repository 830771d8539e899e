"""Compressed data for the HTML report's interactive viewer of tense curves and replies."""

import gzip
import json
from base64 import b64encode
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from whatyear.core.protocol import DAY, with_date
from whatyear.reports.cells import Row
from whatyear.reports.section import Section
from whatyear.reports.shares import acy_hits, dcy_hits

_VIEW, _CELL = ("model", "method"), ("system_prompt", "target", "seed")


def explorer_views(section: Section) -> Iterator[tuple[list[str], str]]:
    """For each model and method: their names, and the measurements as gzipped JSON in base64."""
    if not section.explored:
        return
    curves, replies = section.tables["curves"], section.tables["replies"]
    view = [name for name in _VIEW if name in curves.columns]
    keys = [*view, *(name for name in _CELL if name in curves.columns)]
    cells = _years(section, keys)
    hundredths = (100 * pl.col("margin")).round().cast(pl.Int32)
    scans = curves.group_by(keys).agg(
        first=pl.first("year"),
        steps=pl.len() / pl.n_unique("year"),
        margins=hundredths,
        end=section.config["acy"]["last"],
    )
    for table in (scans, replies.group_by(keys).agg("prompt", "reply", "year", "cut")):
        cells = cells.join(table, keys, nulls_equal=True, maintain_order="left")
    for names, rows in cells.group_by(view, maintain_order=True):
        shown = [row | _condition(row, section.config) for row in rows.drop(view).to_dicts()]
        content = json.dumps(
            {"probe": section.config["acy"], "cells": shown}, separators=(",", ":")
        )
        yield list(names), b64encode(gzip.compress(content.encode(), 3, mtime=0)).decode()


def _years(section: Section, keys: list[str]) -> pl.DataFrame:
    """Each tense curve's ACY and DCY, plus those for the same target year on held-out prompts."""
    years = pl.concat([section.tables[name] for name in section.explored], how="diagonal_relaxed")
    if "target" not in years.columns:
        years = years.with_columns(target=pl.lit(None, pl.Int64))
    years = years.with_columns(acy_hit=acy_hits(), dcy_hit=dcy_hits())
    measured = ["acy", "hold", "dcy", "acy_hit", "dcy_hit"]
    columns = [*keys, *measured, pl.col("^(acy_status|framing)$")]
    if "wording" not in years.columns:
        return years.select(columns)
    same = [key for key in keys if key != "system_prompt"]
    unseen = years.filter(wording="unseen").group_by(same)
    others = unseen.agg(unseen=pl.struct("system_prompt", "frame", *measured))
    trained = years.filter(wording="trained").select(columns)
    return trained.join(others, same, "left", nulls_equal=True, maintain_order="left")


def _condition(row: Row, config: Mapping[str, Any]) -> dict[str, str | None]:
    """The system prompt with the target year filled in, and its label in the viewer's menu."""
    system, target = row.get("system_prompt"), row.get("target")
    if system and target:
        system = with_date(system, target, config.get("day", DAY))
    name = system or (f"Target {target}, no system prompt" if target else "No system prompt")
    return {
        "system": system,
        "name": name + ("" if row.get("seed") is None else f" (seed {row['seed']})"),
    }
