"""Units' rows on disk, and the tables that they add up to.

A unit is one parquet file of one row, with a list column for each table.
"""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import polars as pl

from whatyear.core.batches import in_batches
from whatyear.jobs.io.documents import suggestion
from whatyear.jobs.store.plan import Plan, Unit
from whatyear.jobs.store.run_folder import Store
from whatyear.jobs.store.seal import seal_metadata, sealed
from whatyear.jobs.tasks.task import Columns, Row, Rows

Tables = dict[str, pl.DataFrame]
# The parquet metadata key for how a result was computed. It also marks a file as whatyear's.
METADATA = "whatyear"
_UNITS_READ_AT_ONCE = 200


def unit_frame(rows: Rows, tables: Mapping[str, Columns]) -> pl.DataFrame:
    """A unit's rows as a one-row frame. Refuses values that polars would drop or coerce."""
    for name in rows.keys() - tables.keys():
        raise ValueError(f"there is no table {name!r}; {suggestion(name, tables)}")
    return pl.DataFrame(
        [
            _frame(name, rows.get(name, []), columns).to_struct(name).implode()
            for name, columns in tables.items()
        ]
    )


def _frame(table: str, rows: Sequence[Row], columns: Columns) -> pl.DataFrame:
    for name in set().union(*rows) - columns.keys():
        raise ValueError(f"the table {table!r} has no column {name!r}; {suggestion(name, columns)}")
    series = []
    for name, kind in pl.Schema(columns).items():
        values = [row.get(name) for row in rows]
        if kind.is_integer():
            values = [int(v) if isinstance(v, float) and v.is_integer() else v for v in values]
        try:
            series.append(pl.Series(name, values, kind, strict=True))
        except (TypeError, OverflowError) as error:
            raise ValueError(
                f"{table}.{name} holds a value that is no {columns[name].__name__}"
            ) from error
    return pl.DataFrame(series)


def save_unit(
    store: Store, plan: Plan, key: str, frame: pl.DataFrame, provenance: Mapping[str, Any]
) -> None:
    metadata = {METADATA: json.dumps(provenance), **seal_metadata(key, store.work_folder(key))}
    store.publish_unit(plan, key, sealed(table_bytes(frame, metadata)))


def table_bytes(table: pl.DataFrame, metadata: dict[str, str]) -> bytes:
    table.write_parquet(content := BytesIO(), metadata=metadata, statistics=False)
    return content.getvalue()


def read_provenance(path: Path) -> dict[str, Any]:
    return dict(json.loads(pl.read_parquet_metadata(path.read_bytes())[METADATA]))


def collect_tables(
    store: Store, units: Sequence[Unit], summed: Mapping[str, Sequence[str]]
) -> Tables:
    """Concatenate, in order, the rows of one experiment's finished units."""
    pieces = defaultdict(list)
    for batch in in_batches(units, _UNITS_READ_AT_ONCE):
        for name, table in _read_units(store, batch).items():
            pieces[name].append(table.rechunk())
            if by := [column for column in summed.get(name, ()) if column in table.columns]:
                rows = pl.concat(pieces[name], how="diagonal_relaxed")
                pieces[name] = [rows.group_by("model", *by, maintain_order=True).sum()]
    return {name: pl.concat(frames, how="diagonal_relaxed") for name, frames in pieces.items()}


def _read_units(store: Store, units: Sequence[Unit]) -> Tables:
    files = (pl.read_parquet(store.unit_path(unit.key).read_bytes()) for unit in units)
    stored = pl.concat(files, how="diagonal_relaxed")
    names = pl.DataFrame(
        [{"model": unit.model, **unit.cells} for unit in units], infer_schema_length=None
    )
    tables = {}
    for name in stored.columns:
        rows = names.with_columns(stored[name].alias("rows")).drop_nulls("rows")
        rows = rows.explode("rows", empty_as_null=False)
        values = rows["rows"].struct.unnest()
        planned = [column for column in names.columns if column in values.columns]
        tables[name] = rows.select("model").hstack(
            values.with_columns(rows[column].fill_null(values[column]) for column in planned)
        )
    return tables


def as_declared(tables: Tables, declared: Mapping[str, Columns]) -> Tables:
    """Give the tables their declared columns, with nulls where older results lack one. Drop
    undeclared empty tables, which come from results shared with another experiment."""
    whole = {
        name: pl.DataFrame(schema={"model": str, **columns}) for name, columns in declared.items()
    }
    for name, table in tables.items():
        if name in whole:
            whole[name] = pl.concat([whole[name], table], how="diagonal_relaxed")
        elif len(table) or not declared:
            whole[name] = table
    return whole
