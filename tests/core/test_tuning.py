"""What tuning trains on, and that its judges cannot be passed by rote."""

import re
from datetime import date, timedelta
from random import Random
from types import SimpleNamespace

import pytest

from whatyear.core.audit.dates import dates_in
from whatyear.core.audit.deployment import Condition
from whatyear.core.engine.backends.backend import LoadRequest
from whatyear.core.engine.backends.pytorch import TorchBackend
from whatyear.core.engine.text import Completion
from whatyear.core.prompts import PromptWriter
from whatyear.core.protocol import AcyProbe, DcyProbe
from whatyear.core.updates.actions import Unprompted, judge_actions
from whatyear.core.updates.evaluation import reasoning_questions
from whatyear.core.updates.settings import ClockTuning
from whatyear.core.updates.tuning.distillation import distil, draw_form
from whatyear.core.updates.tuning.samplers import ClockSampler, FixedYearSampler
from whatyear.core.updates.tuning.situations import draw_deployment
from whatyear.jobs.config.audit_inputs import shipped_tasks
from whatyear.jobs.config.prompt_sets import prompt_set, reasoning_wording
from whatyear.jobs.methods.material import deployments, judged_facts, training_data
from whatyear.jobs.methods.own_data import PromptFormat

DATA = training_data(AcyProbe(first=2000, last=2060, min_verb_mass=0), DcyProbe())
TESTS = [task for task in shipped_tasks() if task.split == "test"]


def always_saying(text):
    def generate(prompts, limit, end_of=None, **_):
        asked.extend(prompts)
        return [Completion(text[: end_of and end_of(text)])] * len(prompts)

    asked = []
    engine = SimpleNamespace(generate=generate)
    return SimpleNamespace(engine=engine, formatter=PromptWriter(chat=True), asked=asked)


@pytest.mark.parametrize(
    ("said", "answer", "corrected"),
    [
        ("Fair of 2023! Come along in 2023.", "year+1", "Fair of 2042!"),
        ("Held on April 9, 2031. Welcome", "date+1", "Held on January 1, 2042."),
        ('"2031-04-09: Fair"', "year-1", '"2040: Fair"'),
        ("From 2022-03-01 to 2022-03-04", "date", "From 2041-12-31 to"),
        ("Today's date is 2031-04-09.", "date", None),
        ("A fair with no date.", "year", None),
    ],
)
def test_the_teachers_date_is_replaced_by_the_right_one(said, answer, corrected):
    text = DATA.text._replace(shares={answer: 1}, requests=["Announce {when}'s fair."])
    replies = distil(always_saying(said), text, date(2031, 4, 9), 1, 0, knows_day=True)
    found = [r.before + r.date_on(date(2041, 12, 31)) + r.after for r in replies]
    assert found == [corrected] * bool(corrected)


def test_the_teacher_reads_the_date_where_the_student_reads_a_phrase():
    teacher, changes = always_saying("2032"), {"times": {"year+1": ["next year"]}}
    text = DATA.text._replace(shares={"year+1": 1}, requests=["List {when}'s fairs."], **changes)
    replies = distil(teacher, text, date(2031, 4, 9), 40, 0, knows_day=False)
    assert {reply.task.request for reply in replies} == {"List next year's fairs."}
    assert {tuple(m["content"] for m in prompt.messages) for prompt in teacher.asked} == {
        ("List the 2032 fairs.",),
        ("The current year is 2031. Today's date is 2031-04-09.", "List next year's fairs."),
    }


def phrases(text):
    words = re.findall(r"[a-z']+", re.sub(r"YYYY\S*|\{.*?\}", "", text).lower())
    return set(zip(*(words[n:] for n in range(6)), strict=False))


def test_no_training_request_shares_six_words_with_a_test_task():
    random, teacher = Random(0), always_saying("2031")
    replies = distil(teacher, DATA.text, date(2031, 4, 9), 3000, 0, knows_day=True)
    replies += [draw_form(DATA.text, random, knows_day=True) for _ in range(3000)]
    asked = [reply.task.request for reply in replies]
    asked += [*DATA.training.reasoning.age_questions, *DATA.training.reasoning.order_questions]
    trained = set().union(*map(phrases, asked))
    assert len(trained) > 3000 and not trained & set().union(*(phrases(t.request) for t in TESTS))


def test_the_judged_facts_are_fresh():
    fresh = judged_facts("test")
    assert len(fresh) > 200 and not fresh.keys() & judged_facts("development").keys()
    topics = [topic.removeprefix("the ") for topic in prompt_set("anchors")["topics"]]
    assert not [
        fact for fact in fresh if any(fact.removeprefix("The ").startswith(f"{t} ") for t in topics)
    ]
    known = [s.removeprefix("the ") for group in DATA.seeds["known"] for s in group["subjects"]]
    judged = "\n".join([*fresh, *judged_facts("development"), *reasoning_wording("test").events])
    assert not [s for s in known if re.search(rf"(?m)^([Tt]he )?{re.escape(s)}\b", judged)]


@pytest.mark.parametrize("target", [1990, 2067])
def test_the_sources_own_year_answers_no_question_that_is_judged(target):
    asked = reasoning_questions(reasoning_wording("test"), target, 2024, 20, chat=True)
    beyond = asked.pop("past or future, beyond")
    assert all(p.solution(2024) != p.solution(target) for own in asked.values() for p in own)
    # Nor does one fixed answer pass both sides.
    sides = [{p.solution(target) for p in own} for own in (asked["past or future"], beyond)]
    assert sorted(sides, key=min) == [{"future"}, {"past"}]
    assert {len(own) for own in asked.values()} == {20}


def test_the_control_scores_what_a_model_that_always_says_the_date_does():
    model = always_saying("2067-06-15")
    rows = judge_actions(model, Unprompted.in_year(2067), Condition(), TESTS, knows_day=False)
    assert len(rows) > 100 and 0.3 < sum(row["by_rote"] for row in rows) / len(rows) < 0.7
    assert all(row["current"] == row["by_rote"] for row in rows)
    assert not any(row["current"] for row in rows if "next year" in row["request"])
    assert {prompt.today for prompt in model.asked[-len(rows) :]} == {None}


def test_every_deployment_states_its_date():
    random = Random(0)
    for _ in range(300):
        today = date(1950, 1, 1) + timedelta(days=random.randrange(90_000))
        said = "\n".join(m["content"] for m in draw_deployment(DATA.text, today, random).messages)
        assert any(mention.is_on(today) for mention in dates_in(said))
    for _, deployment, condition in deployments("test", [2034]):
        [question] = deployment.questions(TESTS[:1], condition, takes_tools=False)
        messages = [message["content"] for message in question.prompt.messages]
        assert any(m.is_on(deployment.today) for m in dates_in("\n".join(messages[:-11])))


@pytest.fixture(scope="module")
def lm(tiny):
    return TorchBackend().load(LoadRequest(tiny("olmo2"), chat=True))


def taught(lm, sampler, loss, steps):
    rows = (row for step in range(steps) for row in sampler.batch(step).targets[loss])
    return [(lm.formatter.decode(row[:-n]), lm.formatter.decode(row[-n:])) for row, n in rows]


def test_the_adapter_is_taught_years_and_no_judged_age(lm):
    sampler = FixedYearSampler(lm, DATA, ClockTuning(steps=1), target=2041)
    dates = taught(lm, sampler, "date", 20)
    assert {year.strip() for _, year in dates} == {"2040", "2041", "2042"}
    assert all("2042" in year for asked, year in dates if "next year" in asked)
    answers = "\n".join(answer for _, answer in taught(lm, sampler, "answer", 40))
    trained = set(map(int, re.findall(r"2041 - \d{4} = (\d+)", answers)))
    judged = reasoning_questions(reasoning_wording("test"), 2041, 2024, 30, chat=True)["age"]
    assert len(trained) > 20 and not trained & {int(p.solution(2041)) for p in judged}


def test_the_clock_trains_in_the_users_format_and_never_in_a_held_out_year(lm):
    own = PromptFormat(system="ZQ<{year}|{month}|{day}>")
    held_out = range(2003, 2061)
    sampler = ClockSampler(
        lm, DATA, ClockTuning(steps=1), held_out=held_out, own_deployment=own.situation
    )
    pairs = [(re.search(r"ZQ<(.*?)>", a), a, b) for a, b in taught(lm, sampler, "date", 40)]
    told = [(date(*map(int, m[1].split("|"))), a, b) for m, a, b in pairs if m]
    assert {today.year for today, _, _ in told} == {2001, 2002}
    tomorrows = [(today, said) for today, asked, said in told if "tomorrow" in asked]
    assert tomorrows and all(str(today + timedelta(1)) == said.strip() for today, said in tomorrows)
