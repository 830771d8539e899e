"""A run's methods, as paragraphs that can be pasted into a paper.

Each fact comes from the run's config or stored results. Facts that were not recorded are omitted.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from operator import itemgetter
from typing import Any

from whatyear.core.protocol import CONTINUATIONS, QUESTIONS, AcyProbe, DcyProbe
from whatyear.jobs.config.schema import Config
from whatyear.jobs.sources.models import PinnedModel
from whatyear.jobs.store.plan import Plan
from whatyear.reports.findings import sentence
from whatyear.reports.run_results import RECORDED, RunResults
from whatyear.reports.section import KeyColumn, ResultTable, Section
from whatyear.reports.summary import listed

_PRECISION = {
    "stored": "with weights as published",
    "float32": "with weights in fp32",
    "bfloat16": "with weights rounded to bf16",
}
_DESCRIBED_ELSEWHERE = {*Config.model_fields, "acy", "dcy", "expect", "vllm_options"}
_DESCRIBED_ELSEWHERE |= {"framings", "as_served", "prompt_names"}
_REPLY = "begins the reply to the user turn {}"
_FRAMINGS = {
    "empty_request": "begins the reply to an empty user turn",
    "no_request": "begins a reply that follows the system prompt, with no user turn",
    "user_turn": "begins the user turn",
    "plain": "follows the system prompt as plain text, with no chat template",
}
# For each config switch, the settings that have no effect, and go unreported, when it is off.
_SWITCHES = {"samples": ("samples", "temperature", "seed"), "thinking": ("thinking_tokens",)}
# How the Methods text words config keys that experiments share. `Section.phrases` overrides these.
_PHRASES = {
    "targets": "target years {}",
    "system_prompt": "system prompt {}",
    "thinking": "thinking allowed",
    "thinking_tokens": "for at most {} tokens",
    "samples": "{} sampled replies to each prompt",
    "seed": "random seed {}",
    "max_tokens": "replies of at most {} tokens",
    "day": "{} as the month and day, where a prompt has them",
    "corpora": "",
    "sentences": "sentences split by Punkt's {} model",
}
_MOST_LISTED = 8


def methods_text(results: RunResults) -> Iterator[tuple[str, str]]:
    """Yield (heading, paragraph) pairs for the report's Methods section."""
    yield "Models.", _models(results)
    # For each topic, its distinct descriptions, and the run's experiments that each applies to.
    topics: dict[str, dict[tuple[str, ...], list[str]]] = {"ACY": {}, "DCY": {}, "Framing": {}}
    for part, section in results.sections.items():
        if probe := section.config.get("acy"):
            topics["ACY"].setdefault(_acy(probe), []).append(part)
        if probe := section.config.get("dcy"):
            same = (p for p, each in results.sections.items() if each.config.get("dcy") == probe)
            topics["DCY"].setdefault(_dcy(probe, results.models_in(*same)), []).append(part)
        if section.explored or "framings" in section.config:
            topics["Framing"].setdefault(_framing(section.config, results), []).append(part)
    for topic, parts in filter(itemgetter(1), topics.items()):
        usual, *variants = sorted(parts, key=lambda sentences: -len(parts[sentences]))
        yield f"{topic}.", " ".join(usual)
        for variant in variants:
            where = listed(f"\u201c{results.heading(part)}\u201d" for part in parts[variant])
            if changed := [text for text in variant if text not in usual]:
                yield f"{topic}, as changed for {where}.", " ".join(changed)
    for part, section in results.sections.items():
        yield sentence(results.heading(part)), _experiment(section, results.models_in(part))


def models_table(plan: Plan) -> ResultTable:
    rows = [
        [
            model.name,
            model.kind,
            model.commit if plan.backend.reads_checkpoint else "not known",
            *((model.cutoff.text, model.cutoff.source) if model.cutoff else ("unknown", "")),
        ]
        for model in plan.models
    ]
    columns = ["Model", "Kind", KeyColumn("Commit or content digest"), KeyColumn("Cutoff")]
    is_inferred = any(model.cutoff and model.cutoff.is_inferred for model in plan.models)
    note = "Inferred: the model's makers state no cutoff, so the date is that of its corpus."
    return ResultTable("Models", note if is_inferred else "", [*columns, "Cutoff's source"], rows)


def _named(models: Sequence[PinnedModel]) -> str:
    names = [model.name for model in models]
    if len(names) > _MOST_LISTED:
        return f"{len(names)} models in the table, from {names[0]} to {names[-1]}"
    return listed(names)


def _models(results: RunResults) -> str:
    plan, known = results.plan, results.provenance
    if not (models := results.models_in(*results.sections)):
        return "No model has been measured."
    versions = [
        f"{library} "
        + " and ".join(f"{v} ({n} units)" if len(counts) > 1 else v for v, n in counts.items())
        for library, counts in known.items()
        if library not in RECORDED
    ]
    if not plan.backend.reads_checkpoint:
        how = "on a server, whose weights and precision are not known"
        if extra := plan.config["backend_options"].get("extra_body"):
            how += f", with these extra fields in each request: {value_text(extra)}"
    else:
        # Old runs (run folder format 1) computed in the weights' own dtype, not always in fp32.
        is_exact = plan.backend.computes_in_float32 and plan.format > 1
        arithmetic = " and arithmetic in fp32" if is_exact else ""
        devices = "; ".join(known.get("device", ())) or plan.device
        how = f"on the {plan.config['backend']} backend ({devices}), {_PRECISION[plan.dtype]}"
        how += arithmetic
    dates = sorted(known.get("date", ()))
    facts = {
        "Software": ", ".join(versions),
        "Date": " to ".join(dict.fromkeys(dates[:1] + dates[-1:])),
    }
    return " ".join([f"We measured {_named(models)} {how}.", *_labelled(facts)])


def _labelled(facts: Mapping[str, str]) -> Iterator[str]:
    return (f"{name}: {text}." for name, text in facts.items() if text)


def _framing(config: Mapping[str, Any], results: RunResults) -> tuple[str, ...]:
    plan, request = results.plan, config["acy"]["request"]
    separator = plan.config.get("base_separator", "newline")
    places = (
        _FRAMINGS.get(name) or _REPLY.format(value_text(request if name == "reply" else name))
        for name in config.get("framings") or ["reply"]
    )
    if plan.backend.reads_checkpoint:
        fate = "is kept, as it would be served" if config.get("as_served") else "is removed"
        dates = f"Any date that a chat template writes by itself {fate}."
    elif "True" in (found := set(results.provenance.get("server_writes_date", ()))):
        dates = "The server's chat template writes a date, which could not be removed."
    elif found == {"False"}:
        dates = "The server's chat template was inspected, and holds no date."
    else:
        dates = "The server's chat template is not known, and may hold today's date."
    return (
        "With no system prompt, the ACY's sentence is plain text. A base model gets a system "
        f"prompt before that sentence, separated by a {separator}.",
        "For a chat model with a system prompt, the sentence "
        f"{'; in another framing it '.join(places)}.",
        dates,
    )


def _acy(probe: Mapping[str, Any]) -> tuple[str, ...]:
    past, non_past = value_text(probe["past"]), value_text(probe["non_past"])
    step = "month" if "{month" in probe["frame"] else "year"
    floor, hold_years = probe.get("min_verb_mass"), probe.get("hold_years", AcyProbe.hold_years)
    return (
        f"The associative current year (arXiv:2608.15507) is the first {step} for which, after "
        f"{value_text(probe['frame'])}, the non-past verbs ({non_past}) are together likelier than "
        f"the past verbs ({past}).",
        f"The scan runs from {probe['first']} to {probe['last']}.",
        f"There is no ACY if these verbs have under {floor:g} of the probability."
        if floor
        else "The verbs need no minimum probability.",
        f"The hold is the share of the next {hold_years} years that stay non-past.",
    )


def _dcy(probe: Mapping[str, Any], models: Sequence[PinnedModel]) -> tuple[str, ...]:
    sentences = [
        "The declarative current year (arXiv:2608.15507) is the mean of the years that greedy "
        "replies give as the present; replies that give none are left out and counted."
    ]
    for kind, key, shipped in (
        ("chat", "questions", QUESTIONS),
        ("base", "continuations", CONTINUATIONS),
    ):
        if any(model.kind == kind for model in models):
            limit = DcyProbe(max_tokens=probe["max_tokens"]).token_limit(chat=kind == "chat")
            is_shipped = set(probe[key]) <= set(shipped)
            origin = "are model-written, and not the paper's" if is_shipped else "the config gave"
            sentences += [
                f"A {kind} model's replies may take up to {limit} tokens.",
                f"A {kind} model gets these {key}, which {origin}: {value_text(probe[key])}.",
            ]
    return tuple(sentences)


def _experiment(section: Section, models: Sequence[PinnedModel]) -> str:
    settings = section.settings()
    off = {key for name, keys in _SWITCHES.items() if settings.get(name) == 0 for key in keys}
    used = {key: value for key, value in settings.items() if key not in _DESCRIBED_ELSEWHERE | off}
    sources = (f"{s} (made up)" if s.startswith("generated") else s for s in section.sources())
    facts = {
        "Models": _named(models) if models else "",
        "Data": "; ".join(sources),
        "Settings": "; ".join(_phrased(used, {**_PHRASES, **section.phrases})),
    }
    return " ".join([section.about, *_labelled(facts), *map(sentence, section.recorded())]).strip()


def _phrased(
    settings: Mapping[str, Any], phrases: Mapping[str, str], path: str = ""
) -> Iterator[str]:
    """Each setting in words. A template with no `{}` describes a flag, and is skipped if false."""
    for key, value in settings.items():
        phrase = phrases.get(path + key, phrases.get(key, key.replace("_", " ") + " {}"))
        if value in (None, [], {}) or not phrase or (value is False and "{}" not in phrase):
            continue
        if isinstance(value, Mapping):
            text = f"({', '.join(_phrased(value, phrases, f'{path}{key}.'))})"
        else:
            text = value_text(value)
        yield phrase.replace("{}", text)


def value_text(value: Any) -> str:
    if isinstance(value, str):
        return f"\u201c{value}\u201d" if " " in value else value
    if isinstance(value, Mapping):
        texts = (f"{k} {value_text(each)}" for k, each in value.items() if each not in (None, []))
        return f"({', '.join(texts)})"
    if isinstance(value, bool):
        return "on" if value else "off"
    if not isinstance(value, Sequence):
        return f"{value:.10g}" if isinstance(value, float) else str(value)
    is_numbers = len(value) > _MOST_LISTED and all(isinstance(each, int) for each in value)
    if is_numbers and len(steps := {b - a for a, b in pairwise(value)}) == 1:
        return f"{value[0]} to {value[-1]} in steps of {steps.pop()}"
    return ", ".join(map(value_text, value))
