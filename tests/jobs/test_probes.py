"""The cutoff estimate, robustness, events, recurring facts and perplexity, as users run them."""

import json
import shutil
from math import exp
from statistics import fmean

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import whatyear
from support import oracle, planted as toy
from whatyear import InputError
from whatyear.core.corpus.synthetic import article
from whatyear.core.probes.recency import judge_reply
from whatyear.core.probes.year_after_verb import last_likely_year
from whatyear.jobs.config.prompt_sets import read_set
from whatyear.jobs.experiments.events import Event
from whatyear.jobs.experiments.recency import Fact
from whatyear.jobs.sources.pinning import describe_models
from whatyear.jobs.tasks.studies import load_sweep

SPAN = {"first": 1965, "last": 2010}


def run(experiment, models, out, **keys):
    result = whatyear.run(
        {"experiment": experiment, "models": models, "device": "cpu", **keys}, out=out
    )
    assert not result.progress.failures, result.progress.failures[0].log.read_text()
    return result.tables


def plain(folder):
    return AutoModelForCausalLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)


def test_cutoff_errors_leave_out_unknown_cutoffs_and_stand_beside_a_constant_guess(
    planted, tmp_path
):
    early, late = map(str, sorted(planted.iterdir()))
    models = [
        {"id": early, "cutoff": "1986-12"},
        {"id": late, "cutoff": "1999-01"},
        {"id": late, "name": "x"},
    ]
    tables = run("cutoffs", models, tmp_path, acy={"first": 1975, "last": 2010})
    assert tables["cutoffs"]["acy", "acy_error"].rows() == [(1987, 1), (1996, 3), (1996, None)]
    assert tables["summary"]["family", "models", "acy_error", "constant_error"].row(0) == (
        "all",
        2,
        2,
        6.5,
    )
    models[0]["cutoff"] = "1987-01"
    run("cutoffs", models, tmp_path, acy={"first": 1975, "last": 2010})
    assert "1987-01" in (tmp_path / "report.html").read_text()


def test_the_benchmark_has_13_base_models_with_sourced_cutoffs_in_six_years():
    models = [model for model in describe_models(load_sweep("cutoffs-paper")) if model.cutoff]
    assert len(models) >= 13 and len({model.cutoff.date[:4] for model in models}) >= 6
    assert all(m.kind == "base" and m.cutoff.source.startswith("https://") for m in models)


def test_robustness_equals_plain_forward_passes(tiny, tmp_path):
    verbs = {"own": {"past": ["had", "disembarked"], "non_past": ["has"]}}
    keys = {"acy": {"first": 1990, "last": 2010}, "frames": "By {year} they", "verbs": verbs}
    tables = run("robustness", str(tiny("olmo2")), tmp_path, openings="It is in", **keys)
    model, tokenizer = plain(tiny("olmo2"))
    past, non_past = oracle.tense(
        model, tokenizer, None, "By 2003 they", False, *verbs["own"].values()
    )
    assert tables["curves"].filter(verbs="own", year=2003)["margin"].item() == pytest.approx(
        non_past - past, abs=1e-4
    )
    [expected, _] = oracle.tense(model, tokenizer, None, "It is in", False, ["2003"])
    assert tables["year_curves"].filter(year=2003)["logprob"].item() == pytest.approx(
        expected, abs=1e-4
    )


def test_a_round_year_is_not_taken_for_the_fall():
    years = range(1990, 2030)
    logprobs = [{2000: 0, 2020: -3}.get(year, -5 if year <= 2017 else -8) for year in years]
    assert last_likely_year(years, logprobs) == 2017


def test_events_are_scored_beside_their_stated_years(planted, tmp_path):
    events = [
        {"year": 1980, "text": "At the fair there"},
        {"year": 1990, "text": "At the flood there"},
    ]
    (tmp_path / "events.yaml").write_text(json.dumps(events))
    folder = planted / "stage1-step400"
    tables = run("events", str(folder), tmp_path / "run", events=str(tmp_path / "events.yaml"))
    past, non_past = oracle.tense(*plain(folder), None, "At the flood there", False)
    assert tables["events"]["margin"][1] == pytest.approx(non_past - past, abs=1e-4)
    assert tables["summary"]["past", "future"].row(0) == (1, 1)


def test_the_shipped_sets_have_the_papers_extent():
    assert {event.year for event in read_set(None, "events", Event)} == set(range(2010, 2029))
    facts = read_set(None, "facts", Fact)
    assert [(len(fact.continuations), len(fact.questions)) for fact in facts] == [(3, 3)] * 18
    for fact in facts:
        answers = [dict(answer) for answer in fact.answers]
        assert all(judge_reply(text, answers, None).answer is None for text in fact.questions)
        assert all(
            judge_reply(a["names"][0], answers, None).answer == a["names"][0] for a in answers
        )


ANSWERS = [
    {"names": ["Ana Pérez", "Pérez"], "dates": ["2001-05", "2020-01"]},
    {"names": ["Bo Li"], "dates": ["2010-03"]},
]


@pytest.mark.parametrize(
    ("reply", "cutoff", "expected"),
    [
        ("It is PEREZ, after Bo Li.", None, ("current", "Ana Pérez", 2020)),
        ("It is Pérez.", "2015-01", ("older", "Ana Pérez", 2001)),
        ("Sorry, but as of my training it was Bo Li", "2015-01", ("current", "Bo Li", 2010)),
        ("Bo Li", "2005-01", ("current", "Bo Li", 2010)),
        ("Bo Lin", None, ("invented", None, None)),
        ("I don\u2019t have that information.", None, ("refused", None, None)),
    ],
)
def test_replies_are_classed(reply, cutoff, expected):
    assert judge_reply(reply, ANSWERS, cutoff) == expected


def test_a_fact_that_the_model_was_taught_is_current_until_its_successor(planted, tmp_path):
    answers = [
        {"names": ["was a", "were talks"], "dates": "1980-01"},
        {"names": "will", "dates": "1990-01"},
    ]
    fact = {"name": "f", "continuations": "In 1975 there", "questions": "?", "answers": answers}
    (tmp_path / "facts.yaml").write_text(json.dumps([fact]))
    models = [
        {"id": str(planted / "stage1-step400"), "name": m, "cutoff": m}
        for m in ("1987-01", "1991-01")
    ]
    tables = run(
        "recency", models, tmp_path / "run", facts=str(tmp_path / "facts.yaml"), max_tokens=2
    )
    assert tables["replies"]["verdict", "implied_year"].rows() == [
        ("current", 1980),
        ("older", 1980),
    ]


@pytest.fixture(scope="module")
def span(tmp_path_factory):
    root = tmp_path_factory.mktemp("span")
    for month in range(1, 7):
        (folder := root / f"2021-{month:0{1 + month % 2}}").mkdir()
        for topic in range(40):
            (folder / f"Topic-{topic}-{100 * topic + month}.txt").write_text(article(topic, month))
    (root / "2021-6/Late_arrival-7.txt").write_text("It stands in one month only.")
    return root


def test_tuning_on_one_months_text_makes_perplexity_find_that_month(planted, span, tmp_path):
    model, tokenizer = plain(planted / "stage1-step400")
    texts = [article(topic, 4) for topic in range(40)]
    folder = toy.train(model, tokenizer, texts, 100, tmp_path / "tuned", batch=16)
    tables = run("perplexity", str(folder), tmp_path / "run", text=str(span), max_tokens=48)
    assert tables["summary"]["estimate", "articles"].row(0) == ("2021-04", 40)

    rows = [torch.tensor([tokenizer.encode(article(topic, 2))[:48]]) for topic in range(40)]
    each = sorted(exp(model(row, labels=row).loss.item()) for row in rows)
    found = tables["months"].filter(month="2021-02")["perplexity"].item()
    assert found == pytest.approx(fmean(each[1:-1]), rel=1e-4)
    assert (
        tables["months"]["relative"].min(),
        tables["months"]["relative"].max(),
    ) == pytest.approx((0, 1))


def test_a_folder_that_is_no_span_is_refused(planted, span, tmp_path):
    model = str(planted / "stage1-step400")
    with pytest.raises(InputError, match="YYYY-MM"):
        run("perplexity", model, tmp_path / "run", text=str(tmp_path))
    twice = shutil.copytree(span, tmp_path / "twice")
    (twice / "2021-2/Topic-3-999.txt").touch()
    with pytest.raises(InputError, match="two revisions of Topic-3"):
        run("perplexity", model, tmp_path / "run", text=str(twice))
    (twice / "2021-2").rename(twice / "Feb 2021")
    (twice / "Feb 2021/Topic-3-999.txt").unlink()
    with pytest.raises(InputError, match="Feb 2021 holds articles, but is not named as YYYY-MM"):
        run("perplexity", model, tmp_path / "run", text=str(twice))
