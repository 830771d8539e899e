"""The checks that an updated model must pass before it is written out."""

from collections.abc import Iterator, Mapping
from math import floor
from typing import Any

MAX_PERPLEXITY_CHANGE = 0.05
MAX_CHAT_KL = 0.5
MAX_FACTS_LOST = 0.15
# For a model that takes the year from its prompt: the fraction of stated years that it must match.
MIN_YEARS_FOLLOWED = 0.8
# How far the pass rate on date-dependent tasks may fall below the original model's, as noise.
MAX_AUDIT_LOSS = 0.05
# Losing this many facts is always allowed, since a weak model gets some right by chance.
_LUCKY_FACTS = 2


def shortcomings(target: int | None, scores: Mapping[str, Any]) -> list[str]:
    """Describe each check that the updated model fails, given its evaluation `scores`."""
    faults = list(_missed_target(target, scores) if target else _missed_prompts(scores))
    if not (change := scores["perplexity_change"]) <= MAX_PERPLEXITY_CHANGE:
        faults.append(f"perplexity rose by {change:.0%} (limit {MAX_PERPLEXITY_CHANGE:.0%})")
    drifts = {"short requests": scores["chat_kl"]}
    drifts |= {kind: row["kl"] for kind, row in scores.get("behaviour", {}).items()}
    faults += [
        f"its replies drifted by {drift:.2f} nats a token on {kind} (limit {MAX_CHAT_KL})"
        for kind, drift in drifts.items()
        if not drift <= MAX_CHAT_KL
    ]
    # Pool held-out and development facts: a small model knows too few of the held-out ones alone.
    known, kept = (
        scores[f"facts_{count}"] + (scores.get(f"seen_facts_{count}") or 0)
        for count in ("known", "kept")
    )
    lost = known - kept
    if lost > max(_LUCKY_FACTS, MAX_FACTS_LOST * known):
        faults.append(f"it lost {lost} of {known} dated facts (limit {MAX_FACTS_LOST:.0%})")
    for setting, audit in scores.get("audits", {}).items():
        before, after = audit.get("source", 0), audit["current"]
        if before - after > MAX_AUDIT_LOSS * audit["tasks"]:
            faults.append(f"{after} audit tasks are current ({setting}), and the source's {before}")
    return faults


def _missed_target(target: int, scores: Mapping[str, Any]) -> Iterator[str]:
    if scores["acy"] != target:
        yield f"the ACY is {scores['acy'] or 'undefined'}, not {target}"
    if scores["dcy"] is None or floor(scores["dcy"] + 0.5) != target:
        said = "undefined" if scores["dcy"] is None else f"{scores['dcy']:.1f}"
        yield f"the DCY is {said}, not {target}"


def _missed_prompts(scores: Mapping[str, Any]) -> Iterator[str]:
    if not (told := scores["years"].get("trained")):
        yield "it was not judged with a year in its prompt"
        return
    for name in ("acy", "dcy"):
        if told[name] < MIN_YEARS_FOLLOWED * told["trials"]:
            yield (
                f"the {name.upper()} follows the prompt for {told[name]} of {told['trials']} years "
                f"(limit {MIN_YEARS_FOLLOWED:.0%})"
            )
