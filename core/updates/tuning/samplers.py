"""Build fine-tuning batches: verb tenses, year questions, dated replies and KL-reference text."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from datetime import date
from random import Random

from whatyear.core.engine.language_model import LanguageModel
from whatyear.core.probes.acy import measure_acy
from whatyear.core.probes.reasoning import Kind, draw_problem
from whatyear.core.prompts import Prompt, dated
from whatyear.core.protocol import BASELINE_PROMPT, YEAR, with_year
from whatyear.core.tokens import Tokens, shared_length
from whatyear.core.updates.anchors import Anchor, own_prose, write_anchors
from whatyear.core.updates.settings import TrainingData, Tuning, Wordings, is_held_out
from whatyear.core.updates.tuning import pools
from whatyear.core.updates.tuning.distillation import (
    DatedReply,
    distil,
    draw_form,
    timeless_requests,
)
from whatyear.core.updates.tuning.situations import Situation, date_line, day_in, draw_deployment

_TERSE = re.compile(r"only|digits|YYYY|blank", re.IGNORECASE)
# The kinds of date-arithmetic question in each training step. Each group shares one template.
_PROBLEMS: Sequence[Sequence[Kind]] = (
    ("this year", "next year", "last year", "years ago"),
    ("past or future",) * 2,
    ("age",) * 3,
)
_CHECKED_PROBLEMS, _CHECKED_YEARS, _CHECKED_PROSE = 8, 3, 16
_LARGEST_POOL = 256
# How many replies to distil from the original model, as a multiple of a KL-reference pool's size.
_TEACHER_REQUESTS = 4
# The date told to the teacher model. Any far from its own year will do: reply dates are rewritten.
_TEACHER_DAY = date(2031, 4, 9)
# The probability of each variation when a training example is drawn.
_PROTOCOL_WORDING, _MIXED_FRAMES, _AS_PLAIN_TEXT, _PAST_OPENINGS = 0.15, 0.5, 0.15, 0.8
_OWN_DEPLOYMENT, _NEAR_PRESENT = 0.5, 0.3
# By fine-tuning method: random years per tense prompt, besides the target year and the one before.
_YEARS_PER_FRAME = {"adapter": 7, "clock": 9}
# In examples where the verb precedes the year: how many years before the target year the label may
# lie after a past verb, and how many beyond it after a non-past verb.
_PAST_REACHES, _FUTURE_REACH = (2, 6, 12, 30, 80), 8
_NEAR_YEARS = range(2015, 2060)
# With no date in the prompt, the `clock` fine-tuning method keeps the original model's tense
# log-odds. A step samples some years from those nearest that model's ACY, and some from all.
_NEAREST_MARGINS, _NEAR_MARGINS_PER_STEP, _MARGINS_PER_STEP = 12, 4, 3
_ANCHORS_PER_DEPLOYMENT, _DEPLOYED_ANCHORS_PER_STEP = 6, 2


@dataclass
class TrainingBatch:
    # A sentence, and whether its verb is to be non-past.
    tenses: list[tuple[Tokens, bool]] = field(default_factory=list)
    # A sentence, and the original model's non-past log-odds, which are the regression target.
    margins: list[tuple[Tokens, float]] = field(default_factory=list)
    # For each cross-entropy loss, by name: token rows, and how many final tokens are labels.
    targets: dict[str, list[tuple[Tokens, int]]] = field(default_factory=dict)
    anchors: list[list[Anchor]] = field(default_factory=list)

    def teach(self, loss: str, row: Tokens, length: int) -> None:
        self.targets.setdefault(loss, []).append((row, length))


class _Draw:
    """Builds one `TrainingBatch` from the prompt templates of the training or development split."""

    def __init__(
        self, lm: LanguageModel, wordings: Wordings, random: Random, source_acy: int | None
    ) -> None:
        self.batch, self.random, self.wordings = TrainingBatch(), random, wordings
        self._formatter, self._source_acy, self._probe = (
            lm.formatter,
            source_acy,
            wordings.frames[0],
        )

    def tenses(self, situation: Situation, frame: str, count: int, request: str) -> None:
        random, target = self.random, situation.today.year
        first, last = self._probe.first, self._probe.last + self._probe.hold_years
        draws: Sequence[Callable[[], int]] = (
            lambda: random.randint(first, last),
            lambda: target + random.randint(-12, 10),
            # Years that share a last digit with the target year or its neighbours.
            lambda: target + random.randint(-2, 2) + 10 * random.randint(-9, 9),
            lambda: random.randint(first, max(first, target)),
            lambda: target + random.randint(-9, 9) + random.choice((-200, -100, 100)),
            lambda: (self._source_acy or target) + random.randint(-5, 30),
            lambda: 10 * random.randint(first // 10, last // 10),
        )
        years = sorted({target - 1, target, *(random.choice(draws)() for _ in range(count))})
        opening = situation.opening(self._formatter, request)
        rows = self._formatter.encode([opening.then(with_year(frame, year)) for year in years])
        self.batch.tenses += zip(rows, (year >= target for year in years), strict=True)

    def frame(self) -> str:
        """A random tense prompt such as "In {year} there", sometimes two spliced at the year."""
        random, frames = self.random, self.wordings.frames
        first, second = (
            (self._probe if random.random() < _PROTOCOL_WORDING else random.choice(frames)).frame
            for _ in range(2)
        )
        # A template such as "The {year} season" cannot be split at the year.
        if random.random() > _MIXED_FRAMES or first.startswith("The") or second.startswith("The"):
            return first
        return first.partition(YEAR)[0] + YEAR + second.partition(YEAR)[2]

    def answer(self, loss: str, situation: Situation, text: str, reply: str, *, chat: bool) -> None:
        formatter = self._formatter
        if chat:
            prompt = situation.question(formatter, text)
        else:
            prompt = situation.opening(formatter, self._probe.request).then(text)
        [(context, (tokens,))] = formatter.split([prompt], (reply,))
        tokens += self._end_of_turn() if chat else ()
        self.batch.teach(loss, context + tokens, len(tokens))

    def statement(self, situation: Situation, *, chat: bool) -> None:
        text, year = (
            self.random.choice(self.wordings.asking.prompts(chat=chat)),
            situation.today.year,
        )
        reply = str(year) if _TERSE.search(text) else f"It is {year}."
        self.answer("answer", situation, text, reply if chat else f" {year}.", chat=chat)

    def problems(self, situation: Situation, kinds: Sequence[Kind], *, chat: bool) -> None:
        """Add problems that share a template, so that wording gives no clue to the answer."""
        random, wording, year = self.random, self.wordings.reasoning, situation.today.year
        template = random.choice(wording.templates(kinds[0], chat=chat))
        for turn, kind in enumerate(kinds):
            problem = draw_problem(kind, template, wording, year, random, turn)
            while is_held_out(problem, year):
                problem = draw_problem(kind, template, wording, year, random, turn)
            text = pools.varied(problem.text, random) if chat else problem.text
            reply = problem.reply(year) if chat else f" {problem.solution(year)}."
            self.answer("answer", situation, text, reply, chat=chat)

    def dated_reply(self, situation: Situation, reply: DatedReply) -> None:
        """Add a dated reply. If the prompt omits the day, the date loss covers only the year."""
        written = reply.date_on(situation.today)
        known = (
            written if situation.knows_day else str(reply.task.expected(situation.today).day.year)
        )
        before = reply.before + written.partition(known)[0]
        endings = before, before + known, reply.before + written + reply.after
        prompt = situation.question(self._formatter, pools.varied(reply.task.request, self.random))
        [(context, (lead_in, with_date, whole))] = self._formatter.split([prompt], endings)
        whole += self._end_of_turn() if reply.is_whole else ()
        length = len(with_date) - shared_length([lead_in, with_date])
        self.batch.teach("date", context + with_date, length)
        self.batch.teach("wording", context + whole, len(whole))

    def _end_of_turn(self) -> Tokens:
        end = self._formatter.end_of_turn
        return () if end is None else (end,)


class BatchSampler(ABC):
    """Draws the batch of each step from the step's number alone, so that training can resume."""

    # Whether training prompts ever state the month and the day, and not only the year.
    knows_day = False

    def __init__(self, lm: LanguageModel, data: TrainingData, settings: Tuning) -> None:
        self._lm, self._data, self._settings, seed = lm, data, settings, settings.seed
        self._probe, self._chat = data.training.frames[0], lm.formatter.chat
        [self._source] = measure_acy(lm.engine, lm.formatter, [None], self._probe, with_mass=False)
        self._pool_size = count = min(settings.steps, _LARGEST_POOL)
        self._pools = pools.anchor_pools(lm, data, count, seed)
        self._unseen_prose = own_prose(
            lm, data.seeds, min(count, _CHECKED_PROSE), pools.PROSE_TOKENS, -1 - seed
        )
        asked = _TEACHER_REQUESTS * count if self._chat and settings.replies else 0
        self._replies = distil(lm, data.text, _TEACHER_DAY, asked, seed, knows_day=self.knows_day)

    def batch(self, step: int) -> TrainingBatch:
        random = Random(f"{self._settings.seed}:{step}")
        draw = _Draw(self._lm, self._data.training, random, self._source.year)
        draw.batch.anchors += [pool.draw(random) for pool in self._pools]
        self._fill(draw)
        return draw.batch

    def development_batch(self) -> TrainingBatch:
        """A validation batch, with wordings and prose that are never trained on."""
        draw = _Draw(self._lm, self._data.development, Random(0), self._source.year)
        draw.batch.anchors.append(self._unseen_prose)
        for probe in draw.wordings.frames:
            if probe.endings == self._probe.endings:
                draw.tenses(self._told_year(draw), probe.frame, _CHECKED_YEARS, probe.request)
        for _ in range(_CHECKED_PROBLEMS):
            for kinds in _PROBLEMS:
                draw.problems(self._told_year(draw), kinds, chat=self._chat)
        return draw.batch

    @abstractmethod
    def _fill(self, draw: _Draw) -> None: ...

    @abstractmethod
    def _told_year(self, draw: _Draw) -> Situation:
        """The simplest chat context for an example: none, or a system prompt with the year."""

    def _add_dated_replies(self, draw: _Draw, situations: Sequence[Situation]) -> None:
        if not self._chat:
            return
        random, settings = draw.random, self._settings
        replies = random.sample(self._replies, min(settings.replies, len(self._replies)))
        replies += [
            draw_form(self._data.text, random, knows_day=self.knows_day)
            for _ in range(settings.forms)
        ]
        for index, reply in enumerate(replies):
            draw.dated_reply(situations[index % len(situations)], reply)


class FixedYearSampler(BatchSampler):
    """Trains the model to treat `target` as the current year, with no date in its prompt."""

    def __init__(
        self, lm: LanguageModel, data: TrainingData, settings: Tuning, *, target: int
    ) -> None:
        super().__init__(lm, data, settings)
        self._target = target

    def _told_year(self, draw: _Draw) -> Situation:
        return Situation(day_in(self._target, draw.random))

    def _fill(self, draw: _Draw) -> None:
        random, bare, target = draw.random, self._told_year(draw), self._target
        system = BASELINE_PROMPT if random.random() < _PROTOCOL_WORDING else None
        usual = bare._replace(system=system)
        for situation in (bare, bare, usual):
            draw.tenses(situation, draw.frame(), _YEARS_PER_FRAME["adapter"], self._probe.request)
        draw.statement(usual, chat=self._chat)
        draw.statement(bare, chat=False)
        as_chat = self._chat and random.random() > _AS_PLAIN_TEXT
        for kinds in _PROBLEMS:
            draw.problems(usual, kinds, chat=as_chat)
        self._add_dated_replies(draw, [usual, self._told_year(draw)])
        # Examples in reverse order: the verb comes first, and the year must fit its tense.
        wording, is_past = draw.wordings.reasoning, random.random() < _PAST_OPENINGS
        opening = random.choice(wording.past_openings if is_past else wording.future_openings)
        for reach in _PAST_REACHES:
            shift = -random.randint(0, reach) if is_past else random.randint(0, _FUTURE_REACH)
            draw.answer("mention", bare, opening, f" {target + shift}", chat=False)


class ClockSampler(BatchSampler):
    """Trains the model to use the date in its prompt, and to stay unchanged if there is none."""

    knows_day = True

    def __init__(
        self,
        lm: LanguageModel,
        data: TrainingData,
        settings: Tuning,
        *,
        held_out: Collection[int],
        own_deployment: Callable[[date], Situation] | None = None,
    ) -> None:
        super().__init__(lm, data, settings)
        years = range(self._probe.first + 1, self._probe.last + 1)
        self._years = [year for year in years if year not in held_out]
        self._own_deployment = own_deployment
        questions = data.training.asking.prompts(chat=self._chat)
        asked = [lm.formatter.question(None, text) for text in questions]
        self._pools.append(pools.Pool(write_anchors(lm, asked, pools.REPLY_TOKENS, None), 1))
        self._deployed_pools = self._write_deployed_pools() if self._chat else []

    def _write_deployed_pools(self) -> list[pools.Pool]:
        """Pools of KL-reference text: requests that need no date, in chats that state one."""
        random, data, size = Random(self._settings.seed), self._data, _ANCHORS_PER_DEPLOYMENT
        prompts: list[Prompt] = []
        for _ in range(self._pool_size // size + 1):
            situation = self._deployment(random)
            texts = pools.history_questions(data, size // 2, random)
            texts += timeless_requests(data.text, data.seeds["topics"], size - len(texts), random)
            prompts += [situation.question(self._lm.formatter, text) for text in texts]
        anchors = write_anchors(self._lm, prompts, pools.REPLY_TOKENS, self._settings.seed)
        return [
            pools.Pool(anchors[start : start + size], _DEPLOYED_ANCHORS_PER_STEP)
            for start in range(0, len(anchors), size)
        ]

    def _day(self, random: Random) -> date:
        near = [year for year in self._years if year in _NEAR_YEARS]
        years = near if near and random.random() < _NEAR_PRESENT else self._years
        return day_in(random.choice(years), random)

    def _told_year(self, draw: _Draw) -> Situation:
        today, systems = self._day(draw.random), draw.wordings.systems
        system = systems[0] if draw.random.random() < _PROTOCOL_WORDING else None
        return Situation(today, system=with_year(system or draw.random.choice(systems), today.year))

    def _told_date(self, random: Random) -> Situation:
        today = self._day(random)
        return Situation(today, knows_day=True, system=date_line(self._data.text, today, random))

    def _deployment(self, random: Random) -> Situation:
        if not self._chat:
            return self._told_date(random)
        today = self._day(random)
        if self._own_deployment and random.random() < _OWN_DEPLOYMENT:
            return self._own_deployment(today)
        return draw_deployment(self._data.text, today, random)

    def _fill(self, draw: _Draw) -> None:
        random, data = draw.random, self._data
        years = [self._told_year(draw) for _ in range(3)]
        dates = [self._told_date(random), self._deployment(random)]
        for situation in years + dates:
            [other] = timeless_requests(data.text, data.seeds["topics"], 1, random)
            request = random.choice((self._probe.request, other))
            draw.tenses(situation, draw.frame(), _YEARS_PER_FRAME["clock"], request)
        for situation in (years[0], years[1], dates[1]):
            draw.statement(situation, chat=self._chat)
        for kinds in _PROBLEMS:
            draw.problems(random.choice(years + dates), kinds, chat=self._chat)
        self._add_dated_replies(draw, dates)
        if self._deployed_pools:
            draw.batch.anchors.append(random.choice(self._deployed_pools).draw(random))
        curve = self._source.curve
        nearest = sorted(curve, key=lambda point: abs(point.year - (self._source.year or 0)))
        points = random.choices(nearest[:_NEAREST_MARGINS], k=_NEAR_MARGINS_PER_STEP)
        points += random.choices(curve, k=_MARGINS_PER_STEP)
        rows = self._lm.formatter.encode(dated(self._probe.frame, [p.year for p in points]))
        draw.batch.margins += zip(rows, (point.margin for point in points), strict=True)
