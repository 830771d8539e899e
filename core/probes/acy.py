"""The associative current year: where the tense after "In {year} there" flips."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from math import inf, log
from statistics import fmean
from typing import Literal, NamedTuple

from whatyear.core.engine.text import TextEngine, TextModel
from whatyear.core.errors import InputError
from whatyear.core.probes.tense import score_tenses
from whatyear.core.prompts import Prompt, PromptWriter, dated
from whatyear.core.protocol import DEFAULT_FRAMING, AcyProbe, with_month

Status = Literal["crossed", "already_non_past", "never_crossed", "low_verb_mass", "unsettled"]

# With early stopping: how many years are scored per batch, summed over all system prompts.
_ROUND_YEARS = 240
# The fewest years scored per system prompt in one batch, and roughly the tokens that they cost,
# including a share of that prompt's prefix.
_STRIDE, _TOKENS_PER_ROUND_AND_SCAN = 10, 23
_MASS_INTERVAL = 10
# If the tense verbs are improbable, report this many top next tokens, for about this year.
_LISTED_WORDS, _TYPICAL_YEAR = 5, 2000
# How far a tense's probability may be from the published one, which used bf16 and top-k tokens.
_PUBLISHED_TOLERANCE = 0.1


class TensePoint(NamedTuple):
    year: int
    margin: float  # log non-past - log past
    # The tenses' probabilities; None if the softmax over the vocabulary was skipped.
    past: float | None
    non_past: float | None
    # From 1 to 12, if the probe sentence names a month.
    month: int | None = None


@dataclass(frozen=True)
class Acy:
    year: int | None
    status: Status
    hold: float | None
    verb_mass: float
    # Bounds on `year`. Equal to it, unless the engine is noisy or gives only bounds on its scores.
    earliest: int | None
    latest: int | None
    curve: list[TensePoint]
    # The month in which the tense flips to non-past, if the probe sentence names a month.
    month: int | None = None
    # If the tense verbs are improbable: the model's top next tokens, with their probabilities.
    next_words: Sequence[tuple[str, float]] = ()


@dataclass
class _Scan:
    opening: Prompt
    points: list[TensePoint] = field(default_factory=list)

    def first_above(self, level: float, limit: int) -> int | None:
        """The index of the first year with non-past log-odds above `level`, if below `limit`."""
        above = (index for index, point in enumerate(self.points[:limit]) if point.margin > level)
        return next(above, None)


def measure_acy(
    engine: TextEngine,
    formatter: PromptWriter,
    systems: Sequence[str | None],
    probe: AcyProbe,
    *,
    framing: str = DEFAULT_FRAMING,
    stop_early: bool = False,
    with_mass: bool = True,
) -> list[Acy]:
    """One ACY per system prompt. Stopping early shortens the curves and changes no year.

    With `stop_early`, or without `with_mass`, only every tenth year or month gets a full softmax.
    """
    scans = [_Scan(formatter.framed(system, probe.framing(framing))) for system in systems]
    scanner = _Scanner(engine, formatter, probe, stop_early, with_mass and not stop_early)
    engine.roughly(lambda: scanner.extend(scans))
    scanner.settle(scans)
    return [scanner.conclude(scan) for scan in scans]


def check_published(lm: TextModel, curve: Mapping[int, tuple[float, float]]) -> None:
    """Refuse a model whose past and non-past probabilities are not those published for it."""
    probe = AcyProbe()
    prompts = dated(probe.frame, curve)
    tenses = score_tenses(lm.engine, lm.formatter, prompts, probe, [True] * len(curve))
    for (year, theirs), (_, *ours) in zip(curve.items(), tenses, strict=True):
        if any(abs((a or 0) - b) > _PUBLISHED_TOLERANCE for a, b in zip(ours, theirs, strict=True)):
            raise InputError(
                f"its past and non-past probabilities for {year} are {ours[0]:.3f} and "
                f"{ours[1]:.3f}, but {theirs[0]} and {theirs[1]} are published"
            )


def _verb_mass(points: Sequence[TensePoint]) -> float:
    return fmean(
        p.past + p.non_past for p in points if p.past is not None and p.non_past is not None
    )


class _Scanner:
    def __init__(
        self,
        engine: TextEngine,
        formatter: PromptWriter,
        probe: AcyProbe,
        stop_early: bool,
        all_masses: bool,
    ) -> None:
        self._engine, self._formatter = engine, formatter
        self._probe, self._stop_early, self._all_masses = probe, stop_early, all_masses
        # In years or months: the range scored, and the window after a tense flip that is checked.
        self._span, self._window = probe.steps, probe.hold_years * probe.steps_per_year
        self._noise, self._has_bounds = engine.noise, engine.gives_bounds

    def extend(self, scans: Sequence[_Scan]) -> None:
        """Score later years for each prompt, to the end or, with early stopping, a tense flip."""
        # Take only as many system prompts as fill a pass, so that they stay in the KV cache.
        at_once = max(1, self._engine.batch_tokens // _TOKENS_PER_ROUND_AND_SCAN)
        waiting = (scan for scan in scans if len(scan.points) < self._length(scan))
        active: list[_Scan] = []
        while active := [*active, *islice(waiting, at_once - len(active))]:
            stride = max(_STRIDE, _ROUND_YEARS // len(active)) if self._stop_early else self._span
            wanted = [
                (scan, index)
                for scan in active
                for index in range(len(scan.points), self._length(scan))[:stride]
            ]
            for (scan, _), point in zip(wanted, self._score(wanted), strict=True):
                scan.points.append(point)
            active = [scan for scan in active if len(scan.points) < self._length(scan)]

    def settle(self, scans: Sequence[_Scan]) -> None:
        """After an fp16 pass, rescore exactly any near-tie in tense or against `min_verb_mass`."""
        floor = self._probe.min_verb_mass

        def rescore(places: Sequence[tuple[_Scan, int]]) -> list[float]:
            for (scan, index), point in zip(places, self._score(places), strict=True):
                scan.points[index] = point
            return [scan.points[index].margin for scan, index in places]

        def weighed(scan: _Scan) -> range:
            return range(0, min(self._decisive_length(scan), self._span), _MASS_INTERVAL)

        def mass_lead(scan: _Scan) -> float:
            mass = _verb_mass([scan.points[index] for index in weighed(scan)])
            return log(mass / floor) if mass and floor else inf

        def reweigh(chosen: list[int]) -> list[float]:
            rescore([(scans[n], index) for n in chosen for index in weighed(scans[n])])
            return [mass_lead(scans[n]) for n in chosen]

        places = [(scan, index) for scan in scans for index in range(len(scan.points))]
        margins = [scan.points[index].margin for scan, index in places]
        self._engine.settle(margins, lambda chosen: rescore([places[n] for n in chosen]))
        # Rescoring may have moved the tense flip later, so score any years that are now missing.
        self.extend(scans)
        self._engine.settle(list(map(mass_lead, scans)), reweigh, audit=False)

    def conclude(self, scan: _Scan) -> Acy:
        crossing, earliest, latest = (
            scan.first_above(level, self._span) for level in (0.0, -self._noise, self._noise)
        )
        end = self._span if crossing is None else crossing + 1 + self._window
        decisive = scan.points[: min(end, self._span)]
        curve = decisive if self._stop_early else scan.points[: self._span]
        before = scan.points[: self._span if crossing is None else crossing]
        if self._has_bounds and any(point.margin == 0 for point in before):
            first_open = next(n for n, point in enumerate(before) if point.margin == 0)
            bounds = self._year(first_open), self._year(crossing)
            return Acy(None, "unsettled", None, _verb_mass(curve), *bounds, curve)
        # Use only the years that always get a full softmax, so early stopping changes no status.
        if _verb_mass(decisive[::_MASS_INTERVAL]) < self._probe.min_verb_mass:
            words = self._next_words(scan)
            return Acy(
                None, "low_verb_mass", None, _verb_mass(curve), None, None, curve, None, words
            )
        after = scan.points[crossing + 1 : end] if crossing else []
        if self._has_bounds:  # Skip years whose tense the server's top k leaves undecided.
            after = [point for point in after if point.margin != 0]
        no_crossing: Status = "never_crossed" if crossing is None else "already_non_past"
        return Acy(
            year=self._year(crossing),
            status="crossed" if crossing else no_crossing,
            hold=fmean(point.margin > 0 for point in after) if after else None,
            verb_mass=_verb_mass(curve),
            earliest=self._year(earliest),
            latest=self._year(latest),
            curve=curve,
            month=scan.points[crossing].month if crossing else None,
        )

    def _next_words(self, scan: _Scan) -> list[tuple[str, float]]:
        year = min(max(self._probe.first, _TYPICAL_YEAR), self._probe.last)
        prompt = scan.opening.then(with_month(self._probe.frame, year, 1))
        return self._engine.likeliest(prompt, _LISTED_WORDS)

    def _date(self, step: int) -> tuple[int, int]:
        years, months = divmod(step, self._probe.steps_per_year)
        return self._probe.first + years, months + 1

    def _year(self, crossing: int | None) -> int | None:
        """The year of the tense flip at index `crossing`; None if absent or before the range."""
        return self._date(crossing)[0] if crossing else None

    def _decisive_length(self, scan: _Scan) -> int:
        """How many points to score to find the tense flip and check that it lasts `hold_years`."""
        certain = scan.first_above(self._noise, self._span)
        if certain is not None:
            return certain + 1 + self._window
        tail = scan.points[max(0, self._span - self._window) : self._span]
        may_cross_late = any(point.margin > -self._noise for point in tail)
        return self._span + (self._window if may_cross_late else 0)

    def _length(self, scan: _Scan) -> int:
        return max(self._decisive_length(scan), 0 if self._stop_early else self._span)

    def _score(self, wanted: Sequence[tuple[_Scan, int]]) -> list[TensePoint]:
        probe, dates = self._probe, [self._date(step) for _, step in wanted]
        prompts = [
            scan.opening.then(with_month(probe.frame, *date))
            for (scan, _), date in zip(wanted, dates, strict=True)
        ]
        whole = [self._all_masses or step % _MASS_INTERVAL == 0 for _, step in wanted]
        tenses = score_tenses(self._engine, self._formatter, prompts, probe, whole)
        return [
            TensePoint(year, *tense, month if probe.steps_per_year > 1 else None)
            for (year, month), tense in zip(dates, tenses, strict=True)
        ]
