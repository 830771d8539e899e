"""Share work units among a Slurm array's jobs by per-unit locks, which survive a requeue."""

from collections.abc import Collection
from contextlib import suppress

from whatyear.cluster.slurm.stages import Stage, slurm_folder


class Claims:
    """Locks on work units. Each lock is a symlink, since creating one is atomic, even on NFS."""

    def __init__(self, stage: Stage, element: int) -> None:
        self._stage, self._element = stage, element
        self._folder = slurm_folder(stage.root) / f"{stage.name}.claims"
        self._folder.mkdir(exist_ok=True)
        self._seen: set[str] = set()
        store = stage.store()
        # If `whatyear submit` was killed half-way, the saved plan may lack some of these units.
        planned = store.plan().unit_keyed.keys() & stage.unit_keys()
        self.unfinished = planned - store.done() - store.failures().keys()
        self._refresh()
        self.held = set(filter(self._is_held, self.unfinished & self._seen))
        self.free = self.unfinished - self._seen

    def in_order(self, keys: Collection[str]) -> list[str]:
        """The work units that this array job may run: those it has locked, its share of the rest,
        then the other jobs' shares in reverse, so that two jobs seldom compete for one unit."""
        listed = list(keys)
        share = listed[self._element :: self._stage.jobs]
        order = dict.fromkeys([*filter(self.held.__contains__, listed), *share, *reversed(listed)])
        return [key for key in order if key in self.held or key in self.free]

    def claim(self, key: str) -> bool:
        if key not in self.held and key not in self._seen:
            with suppress(FileExistsError):
                (self._folder / key).symlink_to(str(self._element))
            if self._is_held(key):
                self.held.add(key)
            else:
                self._refresh()
        return key in self.held

    def _is_held(self, key: str) -> bool:
        return (self._folder / key).readlink().name == str(self._element)

    def _refresh(self) -> None:
        self._seen = {path.name for path in self._folder.iterdir()}
