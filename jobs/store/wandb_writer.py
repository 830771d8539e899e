"""Start the wandb writer: a separate process, so that a wandb outage cannot slow the run."""

import netrc
import os
import subprocess
import sys
from collections.abc import Iterator
from configparser import ConfigParser, Error as ConfigError
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlparse
from uuid import uuid4

from whatyear.core.errors import InputError
from whatyear.jobs.config.schema import WandbSettings
from whatyear.jobs.io.documents import Settings, read_record
from whatyear.jobs.io.files import publish
from whatyear.jobs.store.run_folder import Store

_SHUTDOWN_SECONDS = 15
_LONGEST_PROJECT = 128
_NEEDING_NO_KEY = ("offline", "dryrun", "disabled")


class Destination(Settings):
    """A run folder's wandb project and run, and how much has been uploaded."""

    settings: WandbSettings
    run_id: str
    step: int = 0
    # Per event file, how many of its lines have been sent.
    position: dict[str, int] = {}

    def save(self, store: Store) -> None:
        publish(store.wandb / "destination.json", self.model_dump_json(indent=1).encode())


def load_destination(store: Store) -> Destination | None:
    path = store.wandb / "destination.json"
    return read_record(Destination, path) if path.exists() else None


def set_destination(store: Store, settings: WandbSettings | None) -> None:
    """Set the wandb project. A run folder keeps its wandb run id while the project is the same."""
    earlier = load_destination(store)
    if settings and not (earlier and earlier.settings == settings):
        Destination(settings=settings, run_id=uuid4().hex[:12]).save(store)


def set_written_from_jobs(store: Store, wanted: bool) -> None:
    mark = store.wandb / "from-jobs"
    publish(mark, b"") if wanted else mark.unlink(missing_ok=True)


def is_written_from_jobs(store: Store) -> bool:
    return (store.wandb / "from-jobs").exists()


def check_destination(settings: WandbSettings) -> None:
    """Check the project name and login now, since errors in the background writer go unseen."""
    entity, slash, project = settings.project.rpartition("/")
    if set(settings.project) & set("/\\#?%:") or len(settings.project) > _LONGEST_PROJECT:
        hint = f"; give `entity: {entity}` and `project: {project}`" if slash else ""
        raise InputError(
            f"wandb.project takes up to {_LONGEST_PROJECT} characters, none of them /\\#?%:{hint}"
        )
    found = _wandb_settings()
    if found.get("api_key") or found.get("identity_token_file") or found["mode"] in _NEEDING_NO_KEY:
        return
    host = urlparse(found["base_url"]).netloc
    with suppress(OSError, netrc.NetrcParseError):
        if netrc.netrc(Path(os.environ.get("NETRC", "~/.netrc")).expanduser()).authenticators(host):
            return
    raise InputError(f"there is no wandb key for {host}: run `wandb login` or set WANDB_API_KEY")


def _wandb_settings() -> dict[str, str]:
    """wandb's effective settings, from the files that `wandb login` writes and from WANDB_
    variables. Calling `wandb.login` to find out would change the caller's session."""
    home = Path(os.environ.get("WANDB_CONFIG_DIR") or "~/.config/wandb").expanduser()
    files = ConfigParser(interpolation=None)
    files["default"] = {"mode": "online", "base_url": "https://api.wandb.ai"}
    with suppress(ConfigError):
        files.read([home / "settings", "wandb/settings", ".wandb/settings"])
    variables = {name: value for name, value in os.environ.items() if name.startswith("WANDB_")}
    return {**files["default"], **{name[6:].lower(): value for name, value in variables.items()}}


def start_writer(store: Store, *, detached: bool) -> subprocess.Popen[bytes]:
    store.logs.mkdir(exist_ok=True)
    with store.wandb_log.open("ab") as log:
        return subprocess.Popen(
            [sys.executable, "-m", "whatyear.cli", "sync", "--follow", "--", str(store.root)],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=detached,
        )


@contextmanager
def writing_from_job(store: Store) -> Iterator[None]:
    """Upload to wandb during a Slurm job. A lock lets only one job's uploader run at a time."""
    if not is_written_from_jobs(store):
        yield
        return
    writer = start_writer(store, detached=False)
    try:
        yield
    finally:
        # Wait only briefly, since the job holds GPUs. The report job uploads whatever is left.
        writer.terminate()
        with suppress(subprocess.TimeoutExpired):
            writer.wait(_SHUTDOWN_SECONDS)
        writer.kill()
