"""Bring a run folder's tables and HTML report up to date with its finished work units."""

from pathlib import Path

import polars as pl

from whatyear.core.integrity import hash_file
from whatyear.jobs.io.digest import digest_of
from whatyear.jobs.io.files import publish, visible
from whatyear.jobs.store.plan import Plan, library_versions
from whatyear.jobs.store.progress import read_progress
from whatyear.jobs.store.run_folder import Store
from whatyear.jobs.store.tables import METADATA, table_bytes
from whatyear.reports.run_results import RunResults


def write_results(store: Store, plan: Plan, *, force: bool = False) -> RunResults:
    """Write the tables and the report, unless their inputs are unchanged since the last write."""
    progress = read_progress(store, plan)
    done = store.done()
    written = [
        (u.part, u.model, u.key, u.key in done and store.unit_path(u.key).stat().st_mtime_ns)
        for u in plan.units
    ]
    # Hash the config too: a key such as a model's known cutoff changes only the derived tables.
    described = plan.model_dump_json(include={"parts", "models"})
    inputs = [written, described, repr(progress.failures), dict(library_versions())]
    results, stamp_path = RunResults(store, plan), store.tables / ".stamp"
    tables = results.tables
    paths = {name: store.tables / f"{name}.parquet" for name in tables}
    outputs = [store.report, *paths.values()]
    if force or not stamp_path.exists() or stamp_path.read_bytes() != _stamp(inputs, outputs):
        from whatyear.reports.page import Run, render_page

        stamp_path.unlink(missing_ok=True)
        for stale in filter(_is_ours, set(visible(store.tables, "*.parquet")) - set(outputs)):
            stale.unlink()
        for name, table in tables.items():
            publish(paths[name], table_bytes(table, {METADATA: name}))
        publish(store.report, render_page({"": Run(progress, results)}).encode())
        publish(stamp_path, _stamp(inputs, outputs))
    return results


def _stamp(inputs: object, outputs: list[Path]) -> bytes:
    return digest_of([inputs, [path.exists() and hash_file(path) for path in outputs]]).encode()


def _is_ours(path: Path) -> bool:
    """Whether whatyear wrote the file under its present name. A user's files are never deleted."""
    try:
        return pl.read_parquet_metadata(path.read_bytes()).get(METADATA) == path.stem
    except pl.exceptions.PolarsError, OSError:
        return False
