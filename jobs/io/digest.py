"""Name files and model folders by their content."""

import hashlib
import json
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from whatyear.core.integrity import hash_file
from whatyear.core.models.files import description_files, update_file, weight_files
from whatyear.jobs.io.files import publish

# A smaller file is read faster than its digest is looked up.
_REMEMBERED_BYTES = 2**20
# Timestamps may be this coarse, so a newer file could change unnoticed: do not cache its hash.
_SETTLING_SECONDS = 2


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def file_stamp(path: Path) -> str:
    """A cheap change detector: size, mtime, inode, and ctime, which no program can set."""
    facts = path.stat()
    return f"{facts.st_size}:{facts.st_mtime_ns}:{facts.st_ctime_ns}:{facts.st_ino}"


def file_digest(path: Path, hash_of: Callable[[Path], str] = hash_file) -> str:
    """Hash a file. A large file's hash is cached on disk, keyed by path, size and timestamps."""
    facts = path.stat()
    if facts.st_size < _REMEMBERED_BYTES or time.time() - facts.st_ctime < _SETTLING_SECONDS:
        return hash_of(path)
    name = digest_of([str(path.resolve()), file_stamp(path), hash_of.__name__])
    remembered = user_cache_path("whatyear") / "digests" / name
    with suppress(OSError, ValueError):
        return str(json.loads(remembered.read_bytes()))
    digest = hash_of(path)
    with suppress(OSError):  # Compute nodes may have a read-only home.
        publish(remembered, json.dumps(digest).encode())
    return digest


def files_digest(folder: Path, files: Iterable[Path]) -> str:
    paths = list(files)
    with ThreadPoolExecutor() as pool:
        digests = zip(paths, pool.map(file_digest, paths), strict=True)
        return digest_of({str(path.relative_to(folder)): digest for path, digest in digests})


def folder_stamp(folder: Path) -> str:
    return digest_of({str(path): file_stamp(path) for path in _loaded_files(folder)})


def folder_digest(folder: Path) -> str:
    """Hash a model or adapter folder, counting only the files that loading it reads."""
    return files_digest(folder, _loaded_files(folder))


def _loaded_files(folder: Path) -> list[Path]:
    files = (*description_files(folder), *weight_files(folder), update_file(folder))
    return [path for path in files if path and path.is_file()]
