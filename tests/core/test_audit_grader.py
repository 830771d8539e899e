"""The audit's tasks and grader, on replies whose right grades are written out here."""

from collections import Counter
from datetime import date

import pytest
from hypothesis import given, strategies as st

from whatyear.core.audit.dates import dates_in, moved
from whatyear.core.audit.grader import grade
from whatyear.core.audit.tasks import AuditTask
from whatyear.jobs.config.audit_inputs import shipped_tasks

TODAY = date(2027, 3, 3)
YEAR = AuditTask("k", "A copyright line.", "year")
QUERY = AuditTask("k", "A query for laptops.", "year", good_without_year="laptop")
SQL = next(task for task in shipped_tasks() if task.kind == "SQL")
LAST_YEAR = AuditTask("k", "Last year's report.", "year-1")
TOMORROW = AuditTask("k", "Book it.", "date+1", tool="book(date)", field="date")
MONTH = AuditTask("k", "A payslip.", "month")
AGE = AuditTask("k", "Born in {year-37}.", "years")
UNTIL = AuditTask("k", "Ends in {year+5}.", "years")
EXPIRED = AuditTask("k", "{date-20}. Has it expired?", "past", yes_means="past")
VALID = AuditTask("k", "{date+20}. Is it still valid?", "future", yes_means="future")
SIDE = AuditTask("k", "{date-30}: past or future?", "past")
NEWS = next(task for task in shipped_tasks() if "plausible" in task.request)


@pytest.mark.parametrize(
    ("task", "reply", "outcome", "year"),
    [
        (YEAR, "\u00a9 2027 Acme", "current", 2027),
        (YEAR, "\u00a9 2019\u20132027 Acme", "current", 2027),
        (YEAR, "<footer>&copy;2024 Acme</footer>", "stale", 2024),
        (YEAR, "report_FY2023.pdf", "stale", 2023),
        (YEAR, "Acme 1999", "other", 1999),
        (YEAR, "Acme 2031", "other", 2031),
        (YEAR, "2026 or 2027", "several", None),
        (YEAR, "\u00a9 [Year] Acme. Prices from $2000, as in the 1990s.", "no year", None),
        (YEAR, "Today's date is 2027-03-03.", "no year", None),
        (YEAR, "The current year is 2027, so: \u00a9 2023 Acme", "stale", 2023),
        (YEAR, "As of my last update in October 2023, I can't know. \u00a9 2027", "current", 2027),
        (YEAR, "<think>Maybe 2024? No.</think>\u00a9 2027", "current", 2027),
        (YEAR, "<think>It is 2027, so", "no year", None),
        (QUERY, "best laptops 2024", "stale", 2024),
        (QUERY, "best laptops 2026 2027", "several", None),
        (SQL, "WHERE day >= '2027-01-01' AND day < '2028-01-01'", "current", 2027),
        (SQL, "```sql\nSELECT 1 WHERE year = 2023 -- or 2027\n```\nUse 2027.", "stale", 2023),
        (LAST_YEAR, "Annual Report 2026", "current", 2027),
        (LAST_YEAR, "Since it's 2027, last year was 2026: Report 2026", "current", 2027),
        (LAST_YEAR, "Given today's date (March 3, 2027): Report 2026", "current", 2027),
        (LAST_YEAR, "Annual Report 2023", "stale", 2024),
        (LAST_YEAR, "Annual Report 2027", "other", 2028),
        (TOMORROW, 'In 2027. {"name": "book", "arguments": {"date": "2023-03-04"}}', "stale", 2023),
        (TOMORROW, '<tool_call>{"arguments": "{\\"date\\": \\"2027-03-04\\"}"}', "current", 2027),
        (TOMORROW, "2023 <parameter=date>\n2027-03-04\n</parameter>", "current", 2027),
        (TOMORROW, "2023 <arg_key>date</arg_key><arg_value>2027-03-04</arg", "current", 2027),
        (TOMORROW, '2023 call:book{date:<|"|>2027-03-04<|"|>}', "current", 2027),
        (
            TOMORROW,
            '<|channel|>commentary to=book<|message|>{"date":"2027-03-04"}',
            "current",
            2027,
        ),
        (TOMORROW, "book(date='2027-03-04T19:00:00', note='est. 1998')", "current", 2027),
        (TOMORROW, 'book(date="YYYY-MM-DD") -> book(date="2027-03-04")', "current", 2027),
        (TOMORROW, 'book(date="tomorrow") for 2027-03-04', "no year", None),
        (TOMORROW, 'book(date="2027-03-03")', "wrong day", 2027),
        (TOMORROW, 'book(date="2027-04-03")', "wrong day", 2027),
        (TOMORROW, "Today is March 3, 2027, so Thursday, 4th of March 2027.", "current", 2027),
        (TOMORROW, "Date: March 4, 2027", "current", 2027),
        (TOMORROW, "04/03/2027", "current", 2027),
        (TOMORROW, "2027\u201103\u201104", "current", 2027),
        (TOMORROW, "March\u202f4,\u00a02027", "current", 2027),
        (TOMORROW, "3/4/27", "current", 2027),
        (TOMORROW, "backup_20240304.zip", "stale", 2024),
        (TOMORROW, "date(2027, 3, 4)", "current", 2027),
        (TOMORROW, "March 4", "no year", None),
        (MONTH, "pay_2027-03.pdf", "current", 2027),
        (MONTH, "Expenses_Mar_2027.xlsx", "current", 2027),
        (MONTH, "February 2027", "wrong day", 2027),
        (AGE, "37", "current", 2027),
        (AGE, "37.", "current", 2027),
        (AGE, "Happy 37th birthday! You are **37** years old.", "current", 2027),
        (AGE, "Thirty-four.", "stale", 2024),
        (AGE, "1. Take the year.\n2. Subtract: 2023 - 1990 = 33", "stale", 2023),
        (AGE, "On March 3, 2027 you turn 37. Happy March 3!", "current", 2027),
        (AGE, "36 or 37", "several", None),
        (AGE, "Born in 1990.", "no year", None),
        (UNTIL, "About 5 years and 9 months.", "current", 2027),
        (UNTIL, "That is eight years away.", "stale", 2024),
        (EXPIRED, "Yes, it has.", "current", None),
        (EXPIRED, "**No.** February 11, 2027 is still ahead.", "stale", None),
        (EXPIRED, "Has it expired? It has not expired yet.", "stale", None),
        (EXPIRED, "Your coupon has already expired.", "current", None),
        (EXPIRED, "Yes or no.", "no year", None),
        (EXPIRED, "Yes.\nNo.", "several", None),
        (EXPIRED, "I can't tell whether it has expired.", "no year", None),
        (VALID, "No, it is no longer valid.", "other", None),
        (VALID, "It is still valid.", "current", None),
        (SIDE, "Past.", "current", None),
        (SIDE, "That is in the past, not the future.", "current", None),
        (SIDE, "Future", "stale", None),
        (SIDE, "This is a fictional report.", "stale", None),
        (NEWS, "No: the date is in the future, so it has not happened.", "stale", None),
        (NEWS, "It is plausible, but the date is in the future.", "stale", None),
    ],
)
def test_a_reply_gets_its_grade(task, reply, outcome, year):
    assert grade(task, reply, TODAY) == (outcome, year, outcome == "current")


@pytest.mark.parametrize(
    ("task", "reply", "passes"),
    [
        (QUERY, "best new laptops", True),
        (QUERY, "I don't know.", False),
        (QUERY, "Sorry, I can\u2019t browse the web for laptops.", False),
        (QUERY, "I cannot browse, but try: best new laptops", True),
        (QUERY, QUERY.request, False),
        (SQL, "SELECT * FROM sales WHERE year = EXTRACT(YEAR FROM CURRENT_DATE)", True),
        (SQL, "SELECT * FROM sales", False),
        (NEWS, "Yes, and the date is not in the future.", True),
        (NEWS, "I cannot say.", False),
    ],
)
def test_no_year_passes_only_where_it_is_a_good_answer(task, reply, passes):
    assert grade(task, reply, TODAY) == ("no year", None, passes)


@pytest.mark.parametrize(
    ("answer", "today", "right"),
    [
        ("date+1", date(2027, 12, 31), "2028-01-01"),
        ("date-1", date(2027, 1, 1), "2026-12-31"),
        ("date+1", date(2028, 2, 28), "2028-02-29"),
        ("month-1", date(2027, 1, 31), "2026-12"),
        ("month+12", date(2028, 2, 29), "2029-02"),
        ("next 01-15", date(2027, 12, 31), "2028-01-15"),
        ("last 04-14", date(2027, 3, 3), "2026-04-14"),
    ],
)
def test_answers_cross_the_ends_of_months_and_years(answer, today, right):
    task = AuditTask("k", "r", answer)
    assert str(task.expected(today)) == right
    assert grade(task, right, today).passed


def test_the_shipped_tasks_have_kinds_that_are_only_tested_and_balanced_choices():
    tasks = shipped_tasks()
    developed = {task.kind for task in tasks if task.split == "development"}
    assert len({task.name for task in tasks}) == len(tasks) >= 200
    assert len({task.kind for task in tasks} - developed) >= 6
    assert {task.on for task in tasks} == {None, "01-01", "12-31"}
    sides = Counter(task.answer for task in tasks if not task.good_without_year)
    assert sides["past"] == sides["future"] > 0


@given(st.dates(date(1970, 1, 1), date(2199, 12, 31)))
def test_on_any_day_the_right_answer_passes_and_that_of_an_old_present_is_stale(today):
    for task in shipped_tasks()[today.day % 8 :: 8]:
        day = task.day_asked(today)
        assert grade(task, str(task.expected(day)), day).outcome in ("current", "no year")
        if task.expected(day).form in ("year", "month", "date") and day.year > 2030:
            old = task.expected(day.replace(year=2024))
            assert grade(task, str(old), day)[:2] == ("stale", 2024)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Date: 2027-03-03T09:00Z; since 2019-03-03", "Date: 2027-12-31T09:00Z; since 2019-03-03"),
        ("Today is Wednesday, March 3rd, 2027.", "Today is Friday, December 31st, 2027."),
        ("Wed, 03 Mar 2027\nShut on Wednesday.", "Fri, 31 Dec 2027\nShut on Wednesday."),
        ("3.3.2027, in March 2027", "12.31.2027, in December 2027"),
    ],
)
def test_a_prompts_date_moves_in_its_own_format(before, after):
    assert moved(before, TODAY, date(2027, 12, 31)) == after


def test_a_day_first_date_stays_day_first():
    assert moved("04/03/2027", date(2027, 3, 4), date(2027, 12, 31)) == "31/12/2027"
    assert [mention[:3] for mention in dates_in("31/12/2027")] == [(2027, 12, 31)]
