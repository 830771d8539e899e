"""Data files: on disk, on the hub, or generated. Each is hashed, so that a change is noticed."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from glob import glob
from io import BufferedReader, BytesIO
from pathlib import Path, PurePath
from typing import IO, Any

import orjson

from whatyear.core.corpus import synthetic
from whatyear.core.corpus.records import Bad, read_records
from whatyear.core.errors import InputError, first_line
from whatyear.jobs.io.digest import digest_of, file_digest, file_stamp
from whatyear.jobs.io.documents import Settings
from whatyear.jobs.sources.data_folders import (
    data_files_in,
    has_data_name,
    is_auxiliary,
    is_data,
    is_hidden,
)

_HUB = "hf://"
_GENERATED = re.compile(r"generated:(news|chats)-([12]\d{3})")
_LOG_HASHING_BYTES = 2**33

log = logging.getLogger(__name__)


class DataFile(Settings):
    location: str
    size: int
    # A local file's size, times and inode, so that a worker notices a change without rehashing.
    stamp: str
    # The content hash. Empty for a local file until `pin_data` runs, so that a dry run hashes none.
    digest: str


def is_generated(location: str) -> bool:
    return location.startswith("generated:")


def is_remote(file: DataFile) -> bool:
    return file.location.startswith(_HUB)


def find_files(patterns: Sequence[str]) -> list[DataFile]:
    """The data files that the patterns match, without duplicates from overlaps or symlinks."""
    files: dict[str, DataFile] = {}
    for pattern in patterns:
        if is_generated(pattern):
            text = _generated(pattern).decode()
            found = {
                pattern: DataFile(
                    location=pattern, size=len(text), stamp="", digest=digest_of(text)
                )
            }
        elif pattern.startswith(_HUB):
            found = {file.location: file for file in _on_hub(pattern)}
        else:
            found = {str(path.resolve()): _local(path) for path in _on_disk(pattern)}
        if not found:
            raise InputError(f"{pattern} matches no JSON Lines or parquet file")
        if empty := [file.location for file in found.values() if not file.size]:
            raise InputError(f"{empty[0]} is empty")
        files |= found
    return sorted(files.values(), key=lambda file: file.location)


def pin_data(parameters: Sequence[Any]) -> None:
    """Fill in, in place, the digest of each local data file in these task parameters."""
    files = [file for file in _files_in(parameters) if not file["digest"]]
    locations = list({file["location"] for file in files})
    if (size := sum(Path(location).stat().st_size for location in locations)) > _LOG_HASHING_BYTES:
        log.info("Hashing %.0f GiB of data; files hashed before are skipped", size / 2**30)
    with ThreadPoolExecutor() as pool:
        digests = dict(zip(locations, pool.map(_digest, locations), strict=True))
    for file in files:
        file["digest"] = digests[file["location"]]


def by_content(parameters: Any) -> Any:
    """Replace each data file by its hash, so that cache keys do not depend on file paths."""
    if isinstance(parameters, Mapping):
        if _is_file(parameters):
            return parameters["digest"]
        return {name: by_content(value) for name, value in parameters.items()}
    return list(map(by_content, parameters)) if isinstance(parameters, list | tuple) else parameters


def _is_file(value: Mapping[str, Any]) -> bool:
    return "location" in value and "digest" in value


def _files_in(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping) and _is_file(value):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from _files_in(inner)


def _digest(location: str) -> str:
    try:
        return file_digest(Path(location))
    except OSError as error:
        raise InputError(f"cannot read {location}: {error.strerror}") from error


def _local(path: Path) -> DataFile:
    """Symlinks are not resolved: in the hub's cache, only the link's name shows the format."""
    location = str(path.parent.resolve() / path.name)
    return DataFile(location=location, size=path.stat().st_size, stamp=file_stamp(path), digest="")


def _on_disk(pattern: str) -> Iterator[Path]:
    if (path := Path(pattern).expanduser()).is_file():
        yield path
        return
    for match in [path] if path.exists() else sorted(map(Path, glob(str(path), recursive=True))):  # noqa: PTH207
        if match.is_dir():
            yield from data_files_in(match)
        elif is_data(match):
            yield match


@cache
def _on_hub(pattern: str) -> list[DataFile]:
    from whatyear.jobs.sources.hub import with_retries

    return with_retries(_list_on_hub)(pattern)


def _list_on_hub(pattern: str) -> list[DataFile]:
    from huggingface_hub import HfApi, HfFileSystem

    try:
        hub = HfFileSystem(skip_instance_cache=True)  # A cached instance keeps failures.
        place: Any = hub.resolve_path(pattern)
        commit = (
            HfApi().repo_info(place.repo_id, revision=place.revision, repo_type=place.repo_type).sha
        )
        root = f"{place.repo_type}s/{place.repo_id}@{commit}".removeprefix("models/")
        listed: Any = hub.glob(wanted := f"{root}/{place.path_in_repo}".rstrip("/"), detail=True)
        for name in [name for name in listed if listed[name]["type"] == "directory"]:
            inside: Any = hub.find(name, detail=True)
            listed |= {path: inside[path] for path in inside if has_data_name(PurePath(path))}
    except Exception as error:  # The hub's client lets its HTTP library's errors through.
        raise InputError(f"{pattern} cannot be listed: {first_line(error)}") from error
    return [
        DataFile(location=_HUB + name, size=facts["size"], stamp="", digest=facts["blob_id"])
        for name, facts in listed.items()
        if facts["type"] == "file" and (name == wanted or _may_be_data(PurePath(name)))
    ]


def _may_be_data(path: PurePath) -> bool:
    return not (is_auxiliary(path) or any(map(is_hidden, path.parts)))


@cache
def _generated(location: str) -> bytes:
    if not (parts := _GENERATED.fullmatch(location)):
        raise InputError(f"{location} is neither generated:news-YEAR nor generated:chats-YEAR")
    records = (synthetic.news if parts[1] == "news" else synthetic.chats)(int(parts[2]))
    return b"".join(orjson.dumps(record) + b"\n" for record in records)


@contextmanager
def opened(file: DataFile, *, cached: bool = False) -> Iterator[IO[bytes]]:
    """Open a data file. Hub files are streamed or, if `cached`, downloaded for offline nodes."""
    location = file.location
    if is_generated(location):
        yield BytesIO(_generated(location))
    elif is_remote(file):
        with _from_hub(file, cached) as stream:
            yield stream
    else:
        try:
            with Path(location).open("rb", buffering=2**20) as local:
                yield local
            is_touched = file_stamp(Path(location)) != file.stamp
            if is_touched and file.digest not in ("", _digest(location)):
                raise InputError(f"{location} has changed since the run was planned")
        except OSError as error:
            raise InputError(f"cannot read {location}: {error.strerror}") from error


def _from_hub(file: DataFile, cached: bool) -> IO[bytes]:
    from huggingface_hub import hf_hub_download, hf_hub_url

    from whatyear.jobs.sources.hub import with_retries
    from whatyear.jobs.sources.streaming import RemoteFile

    location = file.location
    repository, _, rest = location.removeprefix(_HUB).partition("@")
    commit, _, path = rest.partition("/")
    kind = "dataset" if repository.startswith("datasets/") else "model"
    name = repository.removeprefix("datasets/")
    if not cached:
        url = hf_hub_url(name, path, repo_type=kind, revision=commit)
        return BufferedReader(RemoteFile(url, file.size), 2**20)
    try:
        kept = with_retries(hf_hub_download)(name, path, repo_type=kind, revision=commit)
        return Path(str(kept)).open("rb")
    except OSError as error:
        raise InputError(f"cannot fetch {location}: {first_line(error)}") from error


def read_all[Item](files: Sequence[DataFile], parse: Callable[[Any], Item | Bad]) -> Iterator[Item]:
    """Parse every record of training or evaluation data. One bad record is an error."""
    for file in files:
        with opened(file, cached=True) as stream:
            for line, record in enumerate(read_records(stream, file.location), start=1):
                if record is None:
                    continue
                if isinstance(item := parse(record), Bad):
                    raise InputError(f"{file.location}, line {line}: {item.cause}")
                yield item
