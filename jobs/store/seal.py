"""Detect damaged result files by an embedded seal: a checksum, cache key and artifact list."""

import json
import re
from collections.abc import Mapping
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from whatyear.jobs.io.digest import file_digest, file_stamp

# The checksum's placeholder in the parquet metadata. The file's hash then replaces the zeros.
BLANK_SEAL = "whatyear-seal:" + "0" * 64
_SEAL = re.compile(rb"whatyear-seal:([0-9a-f]{64})")
_KEY = re.compile(rb"whatyear-key:([0-9a-f]{32})")
_ARTIFACTS = "whatyear-artifacts"
# The size and hash of each of a work unit's output files, by relative path.
Manifest = Mapping[str, tuple[int, str]]


class Damaged(Exception):
    """A work unit's stored files are missing or corrupt; the message says which."""


class Seal(NamedTuple):
    digest: str
    # The work unit's cache key; None in older files, which did not store it.
    key: str | None
    manifest: Manifest


def seal_metadata(key: str, artifacts: Path) -> dict[str, str]:
    """Parquet metadata for a result file, with a blank checksum that `sealed` then fills in."""
    files = sorted(filter(Path.is_file, artifacts.rglob("*")))
    manifest = {str(p.relative_to(artifacts)): (p.stat().st_size, file_digest(p)) for p in files}
    metadata = {"seal": BLANK_SEAL, "key": f"whatyear-key:{key}"}
    return metadata | ({_ARTIFACTS: json.dumps(manifest)} if manifest else {})


def sealed(content: bytes) -> bytes:
    before, _, after = content.rpartition(BLANK_SEAL.encode())
    return before + f"whatyear-seal:{sha256(content).hexdigest()}".encode() + after


def check_unit(path: Path) -> Seal | None:
    """Verify a result file and return its checksum record; None for an older file without one."""
    seal = _check(path, file_stamp(path))
    if seal and seal.key not in (None, path.stem):
        raise Damaged(f"{path} holds the rows of another unit")
    return seal


def check_artifacts(folder: Path, manifest: Manifest, *, thorough: bool) -> None:
    """Raise `Damaged` unless the files match the manifest: by size, and by hash if `thorough`."""
    for name, (size, digest) in manifest.items():
        if not (path := folder / name).is_file():
            raise Damaged(f"{path} is missing")
        if path.stat().st_size != size or (thorough and file_digest(path) != digest):
            raise Damaged(f"{path} is damaged or cut short")


@cache
def _check(path: Path, _stamp: str) -> Seal | None:
    content, damaged = path.read_bytes(), Damaged(f"{path} is damaged or cut short")
    seal = None
    if seals := list(_SEAL.finditer(content)):
        start, end = seals[-1].span()
        blank = content[:start] + BLANK_SEAL.encode() + content[end:]
        if (digest := sha256(blank).hexdigest()).encode() != seals[-1][1]:
            raise damaged
        keys = _KEY.findall(content)
        seal = Seal(digest, keys[-1].decode() if keys else None, {})
        if _ARTIFACTS.encode() not in content:
            return seal

    import polars as pl

    try:
        metadata = pl.read_parquet_metadata(content)
        if seal:
            return seal._replace(manifest=json.loads(metadata.get(_ARTIFACTS, "{}")))
        pl.read_parquet(content)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise damaged from error
    if "seal" in metadata:
        raise damaged
    return None
