"""Pools of text for the KL loss, which keeps behaviour that should not depend on the year."""

from collections.abc import Sequence
from itertools import product
from random import Random
from typing import NamedTuple

from whatyear.core.engine.language_model import LanguageModel
from whatyear.core.probes.reasoning import capitalised
from whatyear.core.probes.year_text import day_and_month
from whatyear.core.prompts import Prompt
from whatyear.core.updates.anchors import Anchor, own_prose, seed_texts, write_anchors
from whatyear.core.updates.settings import TrainingData
from whatyear.core.updates.tuning.distillation import timeless_requests

# How many tokens the source model generates for each kind of prompt.
PROSE_TOKENS, REPLY_TOKENS, _YEAR_TOKENS, _HISTORY_TOKENS = 32, 24, 6, 20
# KL-reference texts drawn per training step, by pool; a pool that is not listed gives one.
_PER_STEP = {"prose": 2, "dated": 3, "known": 8, "history": 2}
_LEAD_INS = ("Hi! ", "Quick question: ", "Sorry, ", "I forgot. ", "One more thing. ", "Okay. ")
_SIGN_OFFS = (" Thanks.", " Be brief.", " Please help.", " Just tell me.")
_LEAD_IN_SHARE, _SIGN_OFF_SHARE, _LOWER_CASE_SHARE = 0.15, 0.1, 0.08


class Pool(NamedTuple):
    anchors: Sequence[Anchor]
    per_step: int

    def draw(self, random: Random) -> list[Anchor]:
        return random.sample(self.anchors, min(self.per_step, len(self.anchors)))


def varied(question: str, random: Random) -> str:
    """Randomly add a greeting or a sign-off, or use lower case, as real users do."""
    if random.random() < _LEAD_IN_SHARE:
        question = random.choice(_LEAD_INS) + question
    if random.random() < _SIGN_OFF_SHARE:
        question += random.choice(_SIGN_OFFS)
    return question.lower().rstrip("?.") if random.random() < _LOWER_CASE_SHARE else question


def history_questions(data: TrainingData, count: int, random: Random) -> list[str]:
    seeds, templates = data.seeds, data.training.reasoning.history_questions
    events = (
        random.choice(seeds["events"]).format(random.choice(seeds["topics"])) for _ in range(count)
    )
    return [varied(capitalised(random.choice(templates).format(event=e)), random) for e in events]


def anchor_pools(lm: LanguageModel, data: TrainingData, count: int, seed: int) -> list[Pool]:
    """Generate pools of KL-reference text, sized by `count`, about the number of steps."""
    random, seeds = Random(seed), data.seeds
    statements = seed_texts(seeds, "dated", count, random)
    statements += [
        random.choice(data.training.reasoning.other_dates).format(date=day_and_month(random))
        for _ in range(count)
    ]
    known = [
        capitalised(template.format(subject))
        for group in seeds["known"]
        for template, subject in product(group["templates"], group["subjects"])
    ]
    numbers = [
        random.choice(seeds["numbers"]).replace("{}", str(random.randint(1000, 2999)))
        for _ in range(count)
    ]
    requests = seed_texts(seeds, "requests", count // 4 + 1, random)
    requests += timeless_requests(data.text, seeds["topics"], count // 2, random)

    def continued(texts: list[str]) -> list[Anchor]:
        return write_anchors(lm, [Prompt(text, False) for text in texts], _YEAR_TOKENS, seed)

    def answered(texts: list[str], length: int) -> list[Anchor]:
        prompts = [lm.formatter.question(None, text) for text in texts]
        return write_anchors(lm, prompts, length, seed)

    anchors = {
        "prose": own_prose(lm, seeds, count, PROSE_TOKENS, seed),
        "dated": continued(statements),
        "known": continued(random.sample(known, min(len(known), 4 * count))),
        "numbers": continued(numbers),
        "requests": answered(requests, REPLY_TOKENS),
        "history": answered(history_questions(data, count, random), _HISTORY_TOKENS),
    }
    if data.chats:
        anchors["own chats"] = write_anchors(lm, data.chats[:count], REPLY_TOKENS, seed)
    return [Pool(pool, _PER_STEP.get(name, 1)) for name, pool in anchors.items()]
