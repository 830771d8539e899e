"""For each year-update method: whether the model acts on the new year, and its drift on chats."""

import polars as pl

from whatyear.jobs.store.tables import Tables
from whatyear.reports.cells import cell, interval, out_of
from whatyear.reports.section import Cells
from whatyear.reports.shares import share

# A table's title, note, rows and cells, and its two key columns.
Layout = tuple[str, str, pl.DataFrame, Cells, str, str]


def derive(tables: Tables) -> Tables:
    current, test_kind = pl.col("current"), pl.col("test_kind")
    # Each (target year, seed) run repeats the same tasks, so intervals use one run's task count.
    runs = pl.struct("target", "seed").n_unique()
    tasks, harder = pl.len() // runs, ~pl.col("by_rote")

    def among(name: str, chosen: pl.Expr) -> list[pl.Expr]:
        return share(name, (current & chosen).sum(), chosen.sum(), chosen.sum() // runs)

    acting = tables["actions"].group_by("model", "setting", "method", maintain_order=True)
    chats = tables["behaviour"].group_by("model", "method", "kind", maintain_order=True)
    return {
        "acting": acting.agg(
            tasks.alias("tasks"),
            *share("current", current.sum(), pl.len(), tasks),
            *among("current_on_test_kinds", test_kind),
            pl.mean("by_rote"),
            *among("current_beyond_rote", harder),
        ).fill_nan(None),
        "other_chats": chats.agg(pl.max("chats", "kl", "known"), pl.min("kept")),
    }


def acting(tables: Tables) -> Layout:
    note = (
        "The audit's tasks, which no method trains on. No prompt: the tasks that the year alone "
        "decides, with any day accepted. Deployed: long prompts with the date ten turns back. Best "
        "prompt: the line that the audit's search finds for the source. Test kinds: those with "
        "no development tasks. By rote: the control, which answers everything with today's date. "
        "Beyond rote: the tasks that this control fails."
    )
    cells = {
        "Setting": cell("setting"),
        "Tasks": cell("tasks"),
        "Current": interval("current", ".0%"),
        "On test kinds": interval("current_on_test_kinds", ".0%"),
        "By rote": cell("by_rote", ".0%"),
        "Beyond rote": interval("current_beyond_rote", ".0%"),
    }
    return "Acting on the year", note, tables["acting"], cells, "Setting", "Current"


def behaviour(tables: Tables) -> Layout:
    note = (
        "With no system prompt, and the worst over a method's targets. KL: nats a token, on the "
        "source's replies. Kept: of the checks that the source passes."
    )
    cells = {
        "Chats": cell("kind"),
        "n": cell("chats"),
        "KL": cell("kl", ".3f"),
        "Kept": out_of("kept", "known"),
    }
    return "Chats that need no date", note, tables["other_chats"], cells, "Chats", "KL"
