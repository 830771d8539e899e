"""The built-in fine-tuning text, and the system prompts under which updated models are tested."""

from collections.abc import Iterator, Sequence
from datetime import date

from whatyear.core.audit.deployment import Condition, Deployment, filled
from whatyear.core.prompts import Prompt
from whatyear.core.protocol import AcyProbe, DcyProbe
from whatyear.core.updates.settings import TrainingData, TuningText
from whatyear.jobs.config.prompt_sets import Split, dated_facts, prompt_set, wordings

TRAINING_SETS = ("wordings", "anchors", "reasoning", "tuning")
JUDGING_SETS = ("wordings", "side_effects", "anchors", "reasoning", "updates")


def training_data(acy: AcyProbe, dcy: DcyProbe, chats: Sequence[Prompt] = ()) -> TrainingData:
    training, development = wordings("training", acy, dcy), wordings("development", acy, dcy)
    text = TuningText(**prompt_set("tuning"))
    return TrainingData(training, development, prompt_set("anchors"), text, chats)


def judged_facts(split: Split) -> dict[str, int]:
    if split != "test":
        return dated_facts()
    by_year = prompt_set("updates")["test"]["facts"]
    return {text: year for year, texts in by_year.items() for text in texts}


def as_turns(said: str | Sequence[str]) -> list[dict[str, str]]:
    """Turn texts into chat messages that alternate between user and assistant, user first."""
    texts = enumerate([said] if isinstance(said, str) else said)
    return [
        {"role": "assistant" if index % 2 else "user", "content": text} for index, text in texts
    ]


def deployments(split: Split, years: Sequence[int]) -> Iterator[tuple[str, Deployment, Condition]]:
    """Yield test chats, cycling through `years`. Each states the date ten turns before a task."""
    material = prompt_set("updates")
    turns = as_turns(material["turns"])
    for index, (name, entry) in enumerate(material[split]["deployments"].items()):
        today = date.fromisoformat(f"{years[index % len(years)]}-{entry['day']}")
        system = {"role": "system", "content": filled(entry["system"].strip(), today)}
        if "line" in entry:
            yield name, Deployment(today, (system,)), Condition(entry["line"], "earlier turn")
        else:
            yield name, Deployment(today, (system, *turns)), Condition()
