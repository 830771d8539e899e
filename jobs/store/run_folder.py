"""The run folder. It is the only record of a run, and needs no more than a shared file system."""

import json
import logging
import os
import shutil
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from pydantic import ValidationError

from whatyear.core.errors import InputError
from whatyear.jobs.io.documents import Settings
from whatyear.jobs.io.files import link_or_copy, publish, visible
from whatyear.jobs.sources.models import PinnedModel
from whatyear.jobs.store.format_1 import check_unsealed_artifacts, migrated_model, migrated_plan
from whatyear.jobs.store.plan import FORMAT, Plan
from whatyear.jobs.store.seal import Damaged, check_artifacts, check_unit
from whatyear.jobs.tasks.experiment import Sweep

Event = dict[str, Any]
_RESULTS = ("units", "artifacts", "events")

log = logging.getLogger(__name__)


class Failure(Settings):
    cause: str
    traceback: str = ""


class Store:
    def __init__(self, root: str | Path) -> None:
        self.root = Path(root).expanduser().absolute()
        self.tables = self.root / "tables"
        self.report = self.root / "report.html"
        self.logs = self.root / "logs"
        self.wandb = self.root / "wandb"
        self.wandb_log = self.logs / "wandb.log"
        self.lease = self.root / ".lease"
        # A marker file, present while the most recent run in this folder is a smoke test.
        self.smoke_mark = self.root / "smoke" / "latest"
        self.profile = self.root / "profile.yaml"
        self._plan = self.root / "run.json"
        self._units = self.root / "units"
        self._failures = self.root / "failures"
        self._events = self.root / "events"
        self._redo = self.root / "redo" / "command.json"
        # Holds a subfolder for each work unit that is being recomputed, with its new files so far.
        self._successors = self.root / "redo" / "artifacts"
        self._attempt = f"{time.strftime('%Y%m%dT%H%M%S')}-{uuid4().hex[:8]}"

    def create(self) -> None:
        try:
            if self.root.is_dir() and not self._units.is_dir() and any(self.root.iterdir()):
                raise InputError(f"{self.root} holds other files: choose an empty or a run folder")
            publish(self._units / ".writable", b"")
            self._events.mkdir(exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot write to {self.root}: {error.strerror}") from error

    def earlier_plan(self) -> Plan | None:
        return self.plan() if os.path.isfile(self._plan) else None  # noqa: PTH113 (never raises)

    def plan(self) -> Plan:
        try:
            document = json.loads(self._plan.read_bytes())
            if document["format"] > FORMAT:
                raise InputError(f"{self.root} was written by a newer whatyear; upgrade to open it")
            return Plan.model_validate(migrated_plan(document))
        except OSError as error:
            raise InputError(f"{self.root} is no run folder: run.json: {error.strerror}") from error
        except (ValueError, KeyError, TypeError, ValidationError) as error:
            raise InputError(f"{self._plan} is damaged; delete it and run again") from error

    def model_of(self, key: str) -> PinnedModel:
        """The model that a work unit ran on, with file hashes upgraded to the current format."""
        plan = self.plan()
        return migrated_model(plan.model_named[plan.unit_keyed[key].model], plan.format)

    def plan_continued_by(self, sweep: Sweep) -> Plan | None:
        """The folder's saved plan, if any. Raises if it holds other experiments' results."""
        if earlier := self.earlier_plan():
            theirs = {part["experiment"] for part in earlier.parts.values()}
            ours = {part.experiment for part in sweep.parts().values()}
            if not theirs & ours and self.stored() & earlier.unit_keyed.keys():
                raise InputError(
                    f"{self.root} holds the results of {', '.join(sorted(theirs))}: "
                    "give this config a folder of its own"
                )
        return earlier

    def save_plan(self, plan: Plan, replaced: Collection[str] = ()) -> None:
        """Write run.json. If finished units leave the plan or are to be `replaced`, the current
        results are first archived under `earlier/`."""
        if earlier := self.earlier_plan():
            leaving = (earlier.unit_keyed.keys() - plan.unit_keyed.keys()).union(replaced)
            if leaving & self.stored():
                self._archive(earlier)
        publish(self._plan, plan.model_dump_json(indent=1).encode())

    def _archive(self, plan: Plan) -> None:
        """Archive the current results as a run folder under `earlier/`. Its files are hard links,
        which take no space and keep their content when this folder's files are replaced."""
        for older in map(Store, visible(self.root / "earlier", "*")):
            # An earlier release symlinked whole folders here, so a rerun's files would show
            # through. Replace each such symlink with hard links.
            for folder in filter(Path.is_symlink, (older.root / name for name in _RESULTS)):
                self._link(folder.name, older.plan(), draft := older.root / f".{self._attempt}")
                folder.unlink()
                draft.rename(folder)
        archive = Store(self.root / "earlier" / f".{self._attempt}")
        archive.save_plan(plan)
        for name in _RESULTS:
            self._link(name, plan, archive.root / name)
        if self.tables.exists():
            shutil.copytree(self.tables, archive.tables)
        if self.report.exists():
            shutil.copyfile(self.report, archive.report)
        log.info(
            "The earlier results are kept in %s",
            archive.root.rename(archive.root.with_name(self._attempt)),
        )

    def _link(self, name: str, plan: Plan, to: Path) -> None:
        """Hard-link into `to` the files of the plan's finished units in the subfolder `name`."""
        to.mkdir()
        keys = self.stored() & plan.unit_keyed.keys()
        for path in visible(self.root / name, "*"):
            if path.is_dir() and path.name in keys:
                shutil.copytree(path, to / path.name, copy_function=link_or_copy)
            elif path.stem in keys or name == "events":
                link_or_copy(path, to / path.name)

    def smoke_store(self) -> "Store":
        """The smoke test's subfolder: it shares the run's results, but not its plan or failures."""
        return Store(self.root / "smoke")

    def begin_smoke_run(self, plan: Plan) -> None:
        shutil.rmtree((smoke := self.smoke_store()).root, ignore_errors=True)
        (self.root / "artifacts").mkdir(exist_ok=True)
        smoke.save_plan(plan)
        for shared in (*_RESULTS, "redo"):
            (smoke.root / shared).symlink_to(Path("..", shared))
        publish(self.smoke_mark, b"")

    def unit_path(self, key: str) -> Path:
        return self._units / f"{key}.parquet"

    def artifact(self, key: str) -> Path:
        """A work unit's output folder: resumable state while it runs, then its final files."""
        return self.root / "artifacts" / key

    def work_folder(self, key: str) -> Path:
        """Where a running unit writes its files: under `redo/` if it replaces an earlier result."""
        return successor if (successor := self._successors / key).is_dir() else self.artifact(key)

    def publish_unit(self, plan: Plan, key: str, content: bytes) -> None:
        """Store a unit's rows. A recomputed unit counts as done only once its folder has moved out
        of `redo/`, so it runs again if this is interrupted."""
        if self._successors.is_dir():
            # Delete dependent results, which used the old one; they are archived in `earlier/`.
            for child in filter(self.is_outdated, plan.descendants(key)):
                self.unit_path(child).unlink(missing_ok=True)
        publish(self.unit_path(key), content)
        if self.is_outdated(key):
            shutil.rmtree(self.artifact(key), ignore_errors=True)
            self.artifact(key).parent.mkdir(exist_ok=True)
            files = self._successors / key
            files.rename(self.artifact(key)) if any(files.iterdir()) else files.rmdir()

    def downloads(self) -> Path:
        """The scratch folder for checkpoints that this job downloads, uses and then deletes."""
        return self.root / "downloads" / os.environ.get("SLURM_JOB_ID", "local")

    def stored(self) -> set[str]:
        """The keys of the units that have rows, outdated ones included."""
        return {path.stem for path in visible(self._units, "*.parquet")}

    def outdated(self) -> set[str]:
        """The keys of the units to be recomputed. Their old rows stay until then."""
        return {path.name for path in visible(self._successors, "*")}

    def is_outdated(self, key: str) -> bool:
        return (self._successors / key).is_dir()

    def done(self) -> set[str]:
        # List outdated units first, so that one replaced in between never counts as done early.
        outdated = self.outdated()
        return self.stored() - outdated

    def damage(
        self, plan: Plan, *, artifacts: bool = True, thorough: bool = False
    ) -> dict[str, str]:
        """By key, what is wrong with each damaged unit. Artifacts are checked by hash if
        `thorough`, and otherwise by size."""
        causes, by_digest = {}, defaultdict(list)
        done = self.done()
        for key in sorted(self.stored() & plan.unit_keyed.keys()):
            try:
                seal = check_unit(self.unit_path(key))
                if seal and not seal.key:
                    by_digest[seal.digest].append(key)
                if artifacts and key in done:
                    self.check_artifacts(plan, key, thorough=thorough)
            except Damaged as damage:
                causes[key] = str(damage)
            except FileNotFoundError:  # The unit was discarded after the listing.
                pass
        # Old result files do not name their work unit. If two are identical, either may be a copy.
        for key in (key for keys in by_digest.values() if len(keys) > 1 for key in keys):
            causes[key] = f"{self.unit_path(key)} is the same file as another unit's"
        return causes

    def check_artifacts(self, plan: Plan, key: str, *, thorough: bool) -> None:
        """Raise `Damaged` if any of a finished unit's files is missing or changed."""
        if seal := check_unit(self.unit_path(key)):
            check_artifacts(self.artifact(key), seal.manifest, thorough=thorough)
        else:
            unit = plan.unit_keyed[key]
            check_unsealed_artifacts(
                self.artifact(key), plan.parts[unit.part]["experiment"], unit.parameters
            )

    def start_over(self, key: str, *, outdated: bool) -> None:
        """Delete a unit's checkpoint. If `outdated`, its finished rows and files stay for now."""
        if outdated or self.is_outdated(key):
            (successor := self._successors / key).mkdir(parents=True, exist_ok=True)
            for path in successor.iterdir():  # Keep the folder, which marks the unit as outdated.
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        elif self.artifact(key).exists():
            shutil.rmtree(self.artifact(key))

    def record_redo(self, patterns: Collection[str], keys: Collection[str]) -> None:
        """Record a `--redo`, so that repeating it after an interruption resumes it."""
        if patterns:
            publish(self._redo, json.dumps([sorted(set(patterns)), sorted(keys)]).encode())
        elif not self.outdated():
            shutil.rmtree(self._redo.parent, ignore_errors=True)

    def interrupted_redo(self, patterns: Collection[str]) -> set[str]:
        """The units of the last `--redo`, if it had the same patterns and was interrupted."""
        with suppress(OSError, ValueError, TypeError):
            recorded, keys = json.loads(self._redo.read_bytes())
            untried = self.outdated().intersection(keys) - self.failures().keys()
            if untried and set(recorded) == set(patterns):
                return set(keys)
        return set()

    def discard(self, keys: Iterable[str]) -> None:
        """Delete these units' results and failures."""
        for key in keys:
            self.unit_path(key).unlink(missing_ok=True)
            self.failure_path(key).unlink(missing_ok=True)

    def save_failure(self, key: str, failure: Failure) -> None:
        publish(self.failure_path(key), failure.model_dump_json(indent=1).encode())

    def failure_path(self, key: str) -> Path:
        return self._failures / f"{key}.json"

    def failures(self) -> dict[str, Failure]:
        return {path.stem: _read_failure(path) for path in visible(self._failures, "*.json")}

    def log_event(self, event: str, **facts: Any) -> None:
        """Append an event to a log file that no other process writes."""
        line = json.dumps({"time": time.time(), "event": event, **facts})
        with (self._events / f"{self._attempt}.jsonl").open("a") as file:
            file.write(line + "\n")

    def events(self) -> list[Event]:
        return sorted(self._read_events(), key=lambda event: event["time"])

    def _read_events(self) -> Iterator[Event]:
        for path in visible(self._events, "*.jsonl"):
            # Skip an unfinished last line, and the NUL bytes that a crash can leave. Events only
            # record timing, so losing one is harmless.
            for line in path.read_bytes().split(b"\n")[:-1]:
                with suppress(ValueError):
                    event = json.loads(line.rpartition(b"\0")[2])
                    if isinstance(event, dict) and {"time", "event"} <= event.keys():
                        yield {"attempt": path.stem, **event}


def _read_failure(path: Path) -> Failure:
    try:
        return Failure.model_validate_json(path.read_bytes())
    except ValidationError:
        return Failure(cause="the unit failed, and the record of why is damaged")
