import calendar
import re
from math import exp, log

import pytest
from hypothesis import given, settings, strategies as st
from transformers import AutoModelForCausalLM, AutoTokenizer

from support import oracle, real_models
from support.real_models import DISTILGPT2, GPT2, SMOL, SMOL_CHAT
from support.tiny_models import CHAT_FAMILIES
from whatyear import InputError
from whatyear.core.engine.backends import load_language_model
from whatyear.core.engine.endpoint.responses import NextTokens
from whatyear.core.engine.text import Bounds, TextEngine
from whatyear.core.probes.acy import check_published, measure_acy
from whatyear.core.probes.tense import score_tenses
from whatyear.core.prompts import Prompt, PromptWriter
from whatyear.core.protocol import AcyProbe, with_month
from whatyear.jobs.sources.registry import published_curve


@pytest.mark.parametrize(
    ("model", "year", "mass"),
    [(GPT2, 2017, 0.90), (DISTILGPT2, 2017, 0.85), (SMOL, 2023, 0.85), (SMOL_CHAT, 2024, 0.92)],
)
def test_reference_values(model, year, mass):
    lm = load_language_model(real_models.folder(model), chat=model == SMOL_CHAT)
    [acy] = measure_acy(lm.engine, lm.formatter, [None], AcyProbe())
    assert (acy.year, acy.status) == (year, "crossed")
    assert mass <= acy.verb_mass < mass + 0.01
    assert [point.year for point in acy.curve] == list(range(1850, 2301))


@pytest.mark.parametrize("dtype", ["float32", "stored"])
def test_reference_values_under_a_system_prompt(dtype):
    """These weights are stored in bf16, so both dtypes hold the same numbers."""
    expected = {1900: 2019, 2000: 2023, 2024: 2024, 2100: 2028, 2250: 2154}
    folder = real_models.folder(SMOL_CHAT)
    lm = load_language_model(folder, chat=True, dtype=dtype)
    systems = [f"The current year is {target}." for target in expected]
    probe = AcyProbe(first=1850 if dtype == "float32" else 2010, request="Continue the sentence.")
    acys = measure_acy(lm.engine, lm.formatter, systems, probe, stop_early=True)
    assert [acy.year for acy in acys] == list(expected.values())


@pytest.mark.parametrize("family", CHAT_FAMILIES)
def test_curves_equal_plain_transformers_with_verbs_of_several_tokens(family, tiny):
    past, non_past = ("was", "had been"), ("is", "will have been", "exists")
    probe = AcyProbe(first=1998, last=2001, past=past, non_past=non_past)
    lm = load_language_model(tiny(family), chat=True)
    model = AutoModelForCausalLM.from_pretrained(tiny(family))
    tokenizer = AutoTokenizer.from_pretrained(tiny(family))
    systems = [None, "It is 2100."]
    acys = measure_acy(lm.engine, lm.formatter, systems, probe)
    for system, acy in zip(systems, acys, strict=True):
        for point in acy.curve:
            text = f"In {point.year} there"
            expected = oracle.tense(model, tokenizer, system, text, True, past, non_past)
            assert [log(point.past), log(point.non_past)] == pytest.approx(expected, abs=1e-4)
            assert point.margin == pytest.approx(expected[1] - expected[0], abs=1e-4)


def test_gpt2_is_measured_as_published_where_a_gpu_would_load_it():
    """Rounded to bf16, it gives 2014."""
    lm = load_language_model(real_models.folder(GPT2), chat=False, dtype="stored")
    told = lm.engine, lm.formatter, ["The current year is 1913."]
    assert measure_acy(*told, AcyProbe(), stop_early=True)[0].year == 2016


@pytest.mark.parametrize("stop_early", [False, True])
def test_verbs_that_the_model_hardly_expects_give_no_year(stop_early):
    lm = load_language_model(real_models.folder(DISTILGPT2), chat=False)
    probe = AcyProbe(frame="In {year} the", first=1990, last=2030)
    [acy] = measure_acy(lm.engine, lm.formatter, [None], probe, stop_early=stop_early)
    assert (acy.year, acy.status, acy.hold) == (None, "low_verb_mass", None)
    assert 0 < acy.verb_mass < 0.01
    tokenizer = lm.formatter.tokenizer
    chances, tokens = oracle.logprobs(lm.model, tokenizer.encode("In 2000 the"))[-1].exp().topk(5)
    assert [word for word, _ in acy.next_words] == [tokenizer.decode(token) for token in tokens]
    assert [chance for _, chance in acy.next_words] == pytest.approx(chances.tolist(), rel=1e-3)


@pytest.fixture(scope="module")
def distilgpt2():
    return load_language_model(real_models.folder(DISTILGPT2), chat=False)


def chance(lm, text, ending):
    context, whole = map(lm.formatter.tokenizer.encode, (text, text + ending))
    scores = oracle.logprobs(lm.model, whole)
    return exp(sum(scores[at - 1, whole[at]] for at in range(len(context), len(whole))))


@pytest.mark.parametrize(
    ("past", "non_past", "past_terms", "non_past_terms"),
    [
        ("was", "is,are,will,will be", "+was", "+is +are +will"),
        ("was,has been", "is,has", "+was +has been", "+is +has -has been"),
        ("has been", "has,has been a", "+has been -has been a", "+has -has been +has been a"),
        # One token begins the other's spelling only in `will` and `willed`.
        ("got,willed", "go,will", "+got +willed", "+go +will -willed"),
    ],
)
def test_a_continuation_counts_once_for_the_longest_verb_that_it_matches(
    distilgpt2, past, non_past, past_terms, non_past_terms
):
    lm, text = distilgpt2, "In 2020 there"
    probe = AcyProbe(past=tuple(past.split(",")), non_past=tuple(non_past.split(",")))
    expected = [
        sum(
            int(f"{sign}1") * chance(lm, text, f" {verb.strip()}")
            for sign, verb in re.findall(r"([+-])([^+-]+)", terms)
        )
        for terms in (past_terms, non_past_terms)
    ]
    tenses = score_tenses(lm.engine, lm.formatter, [Prompt(text)] * 2, probe, [True, False])
    assert tenses[0][1:] == pytest.approx(expected, rel=1e-3)
    margin = log(expected[1] / expected[0])
    assert [tense.margin for tense in tenses] == pytest.approx([margin] * 2, abs=1e-3)


@pytest.mark.parametrize(
    ("frame", "past", "non_past", "gap"),
    [
        ("{year}年，这里", "曾经", "将会", ""),  # noqa: RUF001
        ("{year}年に", "あった", "ある", ""),
        ("En {year}, ce n'", "était", "est", ""),
        ("{year}년에", "있었다", "있다", " "),
        ("В {year} году", "было", "будет", " "),  # noqa: RUF001
    ],
)
def test_a_verb_has_a_leading_space_only_if_its_script_does(distilgpt2, frame, past, non_past, gap):
    lm, text = distilgpt2, frame.format(year=2020)
    probe = AcyProbe(frame, (past,), (non_past,))
    [tense] = score_tenses(lm.engine, lm.formatter, [Prompt(text)], probe)
    ratio = chance(lm, text, gap + non_past) / chance(lm, text, gap + past)
    assert tense.margin == pytest.approx(log(ratio), abs=1e-3)


@pytest.mark.parametrize("stop_early", [False, True])
def test_a_frame_with_a_month_is_scanned_month_by_month(distilgpt2, stop_early):
    lm, probe = distilgpt2, AcyProbe("In {month} {year} there", first=2017, last=2021, hold_years=1)
    [acy] = measure_acy(lm.engine, lm.formatter, [None], probe, stop_early=stop_early)
    dates = [(year, month) for year in range(2017, 2022) for month in range(1, 13)]
    assert [(point.year, point.month) for point in acy.curve] == dates[: len(acy.curve)]
    at = dates.index((acy.year, acy.month))
    is_non_past = [point.margin > 0 for point in acy.curve]
    assert at == is_non_past.index(True) and acy.hold == sum(is_non_past[at + 1 : at + 13]) / 12
    text = f"In {calendar.month_name[acy.month]} {acy.year} there"
    past, non_past = oracle.tense(lm.model, lm.formatter.tokenizer, None, text, False)
    assert acy.curve[at].margin == pytest.approx(non_past - past, abs=1e-3)


@pytest.mark.parametrize(
    ("frame", "filled"),
    [
        ("In {month}, {year}", "In May, 2020"),
        ("{month_name}/{year}", "May/2020"),
        ("On {year}-{month}-01", "On 2020-05-01"),
        ("In {month}/{year}", "In 05/2020"),
    ],
)
def test_a_frames_month_is_a_name_where_it_stands_as_a_word(frame, filled):
    assert with_month(frame, 2020, 5) == filled


FORMATTER = PromptWriter(chat=False)
PROBE = AcyProbe(first=2000, last=2029, past=("was",), non_past=("is",), hold_years=4)


class Scripted(TextEngine):
    """An engine whose margin in each year is given."""

    batch_tokens = 1024

    def __init__(self, margins, noise=0.0):
        self.margins, self.noise, self.asked = margins, noise, []

    def score(self, prompts, continuations, normalise=None):
        years = [int(re.findall(r"\d+", prompt.text)[-1]) for prompt in prompts]
        self.asked += years
        scores = [(-3.0, -3.0 + self.margins[year - PROBE.first]) for year in years]
        return [[Bounds(score, score) for score in pair] for pair in scores]

    def generate(self, *_):
        raise NotImplementedError


def naive(margins):
    crossing = next((index for index, margin in enumerate(margins[:30]) if margin > 0), None)
    if not crossing:
        return None, "never_crossed" if crossing is None else "already_non_past", None
    return 2000 + crossing, "crossed", sum(m > 0 for m in margins[crossing + 1 :][:4]) / 4


@st.composite
def curves(draw):
    surely_past = draw(st.integers(0, 34))
    margin = st.sampled_from([-2, -0.25, -0.125, 0, 0.125, 0.25, 2])
    return ([-2] * surely_past + draw(st.lists(margin, min_size=34, max_size=34)))[:34]


errors = st.lists(st.sampled_from([-0.375, 0, 0.375]), min_size=34, max_size=34)


@settings(max_examples=150)
@given(curves(), errors, st.booleans())
def test_any_curve_gives_its_first_crossing_and_noise_a_range_around_it(
    margins, errors, stop_early
):
    [acy] = measure_acy(Scripted(margins), FORMATTER, [None], PROBE, stop_early=stop_early)
    assert (acy.year, acy.status, acy.hold) == naive(margins)
    assert acy.earliest == acy.latest == acy.year
    assert acy.curve[-1].year <= 2029 and (stop_early or len(acy.curve) == 30)
    noisy = Scripted([margin + error for margin, error in zip(margins, errors, strict=True)], 0.5)
    [rough] = measure_acy(noisy, FORMATTER, [None], PROBE, stop_early=stop_early)
    assert acy.year is None or (rough.earliest or 0) <= acy.year <= (rough.latest or 9999)


def test_a_noisy_backend_gives_a_range():
    engine = Scripted([-2] * 5 + [-0.2, -0.2, 0.2, -0.2] + [2] * 25, noise=0.5)
    [acy] = measure_acy(engine, FORMATTER, [None], PROBE, stop_early=True)
    assert (acy.earliest, acy.year, acy.latest) == (2005, 2007, 2009)


@pytest.mark.parametrize(
    ("after", "hold"), [([2, 0, 0, 2], 1), ([0, -2, 2, 0], 0.5), ([0] * 4, None)]
)
def test_years_that_a_servers_bounds_leave_open_do_not_count_towards_the_hold(after, hold):
    engine = Scripted([-2] * 5 + [2] + after + [2] * 24)
    engine.gives_bounds = True
    [acy] = measure_acy(engine, FORMATTER, [None], PROBE)
    assert (acy.year, acy.hold) == (2005, hold)


def test_a_server_cannot_settle_how_much_of_a_verb_belongs_to_a_longer_one():
    """`has` alone outweighs `was`, but any share of it may go on with `been`."""
    engine, listed = Scripted([]), NextTokens({" has": 0.6, " was": 0.3}, 0.01)
    engine.gives_bounds = True
    engine.score = lambda prompts, endings, _: [list(map(listed.bounds, endings[0]))]

    def tense(past, non_past):
        probe = AcyProbe(past=past, non_past=non_past)
        return score_tenses(engine, FORMATTER, [Prompt("In 2020 there")], probe)[0]

    assert tense(("was", "has been"), ("has",)).margin == 0
    assert tense(("was",), ("has", "has to")) == pytest.approx((log(2), 0.3, 0.6))


def test_scans_stop_soon_after_the_crossing():
    engine = Scripted([-2] * 3 + [2] * 31)
    acys = measure_acy(engine, FORMATTER, ["Hi."] * 24, PROBE, stop_early=True)
    assert max(engine.asked) < 2010
    assert acys[0].verb_mass == pytest.approx(exp(-3) + exp(-5))


def test_a_model_is_held_against_published_values():
    lm = load_language_model(real_models.folder(real_models.DISTILGPT2), chat=False)
    tenses = {
        year: tuple(
            map(
                exp, oracle.tense(lm.model, lm.formatter.tokenizer, None, f"In {year} there", False)
            )
        )
        for year in (2010, 2020)
    }
    check_published(lm, tenses)
    with pytest.raises(InputError, match=r"for 2022 are .* but 0.543 and 0.392 are published"):
        check_published(lm, {2022: published_curve("AllenAI/OLMo-2-0425-1B", None)[2022]})
    assert not published_curve("allenai/OLMo-2-0425-1B", "stage1-step0-tokens0B")
