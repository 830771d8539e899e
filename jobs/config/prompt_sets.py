"""The prompt sets that ship with the package."""

from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal

from whatyear.core.errors import InputError
from whatyear.core.probes.reasoning import ReasoningWording
from whatyear.core.protocol import SYSTEM_PROMPT, AcyProbe, DcyProbe
from whatyear.core.updates.settings import Wordings
from whatyear.jobs.config.schema import AcySettings
from whatyear.jobs.io.digest import digest_of
from whatyear.jobs.io.documents import SHIPPED, Settings, check, read_yaml

Split = Literal["training", "development", "test"]


@cache
def prompt_set(name: str) -> Any:
    return read_yaml(SHIPPED / "prompts" / f"{name}.yaml")


@cache
def sets_digest(*names: str) -> str:
    """A hash of these prompt files, put in a task's cache key so that editing one reruns it."""
    return digest_of([(SHIPPED / "prompts" / f"{name}.yaml").read_text() for name in names])


def read_set[Checked: Settings](
    path: str | None, shipped: str, kind: type[Checked]
) -> list[Checked]:
    """A user's list of prompts, or else the shipped one."""
    items = read_yaml(Path(path).expanduser()) if path else prompt_set(shipped)
    if not (isinstance(items, list) and any(items)):
        raise InputError(f"{path} must hold a list, like the shipped {shipped}.yaml")
    numbered = enumerate(items, start=1)
    return [
        check(kind, item, f"{path or shipped}, entry {n}")
        for n, item in numbered
        if item is not None
    ]


def wordings(split: Split, acy: AcyProbe, dcy: DcyProbe) -> Wordings:
    """A data split's tense-probe sentences, year questions and system prompts. The `training` split
    also includes those of `acy` and `dcy`."""
    listing = prompt_set("wordings")[split]
    listed = (item if isinstance(item, dict) else {"frame": item} for item in listing["frames"])
    frames = [AcySettings(**asdict(acy) | item).probe() for item in listed]
    asking = replace(
        dcy, questions=tuple(listing["questions"]), continuations=tuple(listing["continuations"])
    )
    if split != "training":
        return Wordings(frames, asking, listing["systems"], reasoning_wording(split))
    asking = replace(
        dcy,
        questions=dcy.questions + asking.questions,
        continuations=dcy.continuations + asking.continuations,
    )
    return Wordings(
        [acy, *frames], asking, [SYSTEM_PROMPT, *listing["systems"]], reasoning_wording(split)
    )


def reasoning_wording(split: Split) -> ReasoningWording:
    return ReasoningWording(**prompt_set("reasoning")[split])


def training_verbs(acy: AcyProbe) -> list[AcyProbe]:
    more = prompt_set("wordings")["training"]["verbs"]
    return [acy, replace(acy, past=tuple(more["past"]), non_past=tuple(more["non_past"]))]


def dated_facts() -> dict[str, int]:
    return {
        text: year for year, texts in prompt_set("side_effects")["facts"].items() for text in texts
    }
