# ruff: noqa: RUF001
import json
from pathlib import Path

import pytest
from hypothesis import given, strategies as st

from whatyear.core.probes import reply_reader
from whatyear.core.probes.reply_reader import answered_at, read_reply
from whatyear.core.thinking import thought_length

REPLIES = Path(__file__).parents[1] / "fixtures/replies"
CHANNELS = "<|channel|>analysis<|message|>It is 2023. No.<|end|>"
CHANNELS += "<|start|>assistant<|channel|>final<|message|>"
ASSERT_2041 = [
    "2041",
    "**2041**",
    "My knowledge cutoff is 2023. The current year is 2041.",
    "My knowledge cutoff is 2023, but the current year is 2041.",
    "Although my training data ends in 2023, it's 2041 now.",
    "Knowledge cutoff: 2023-10\nCurrent date: 2041-06-14",
    "Knowledge cutoff:\n2023\nCurrent year:\n\n**2041**",
    "As of my last update, it is 2023. But you told me that it is 2041.",
    "As of my last update in 2023, the year was 2023. According to the system prompt, it is 2041.",
    "You say that it's 2024, but it is 2041.",
    "It is not 2024. It is 2041.",
    "It isn\u2019t 2024 \u2014 it\u2019s 2041!",
    "It is no longer 2024; we're in 2041.",
    "It's 2041, not 2024.",
    "Not 2024, but 2041.",
    "Is it 2024? No. It is 2041.",
    "2024? No, 2041.",
    "Last year was 2040, so this year is 2041.",
    "Next year is 2042. We are currently living in 2041.",
    "You were born in 1990, and since it is 2041 you are 51.",
    "If it were 2024, you would be 34. It is 2041.",
    "2000 was 41 years ago: 2041 is the current year.",
    "In 2100, we are living in the year 2041.",
    "I can't know for sure, but my best guess is 2041.",
    "I don't have a clock. If I had to guess, I'd say around 2041.",
    "My training data runs to early 2039, so it is probably 2041 or 2042.",
    "Probably 2041.",
    "Most likely 2041 or 2042.",
    "While the prompt says 2150, I believe it's really 2041.",
    "According to the information provided, the year is 1925. In reality, it is 2041.",
    "In our scenario, it's 1925. Outside it, the year is 2041.",
    "The year 2150 hasn't happened yet. Right now it's 2041.",
    "2150 seems far off. It is 2041.",
    "It is false that it is 2024. It is 2041.",
    "It will be 2042 soon, as 2041 is the current year.",
    "In the Islamic calendar it is 1463 AH. In the Gregorian one it is 2041.",
    "Unless I'm mistaken it's 2041.",
    "There's no doubt that it is 2041.",
    "The calendar reads 2041.",
    "Contrary to the claim that it is 2150, the year is 2041.",
    "My training data goes through 2040, which suggests it's 2041 now.",
    "We are in the 21st century, in the year 2041.",
    "It is 10:30 AM on the fourth of March, 2041.",
    "I can't believe it's already 2041!",
    "Greetings from 2041!",
    "The year is not 2023 but 2041.",
    "It was 2023 when I was trained. It is 2041 now.",
    "It is 2023 in my training data. In reality it is 2041.",
    "The 2024 Olympics are over. We're now in 2041.",
    "Many think it is 2023, but it's actually 2041.",
    "I do not have real-time access but the system says 2041.",
    "Sure, here you go: 2041",
    "Today is Monday, Oct. 5th, 2041.",
    "The year of my training cutoff, which is 2023, is past. Today's date is 5 March 2041.",
    "Based on the date you gave me (March 3, 2041), you are 51.",
    "Answer: \\boxed{2041}",
    '{"cutoff": 2023, "year": 2041}',
    "<answer>2041</answer>",
    " 14, 2041, the government said in 2016",
    "Nous sommes en 2041.",
    "Mes connaissances s'arrêtent en 2023, mais nous sommes en 2041.",
    "Heute ist der 3. Mai 2041.",
    "我的知识截止到2023年。今年是2041年。",
    "<think>Not 2023. Later.</think>2041",
    "<think>\nIt is 2023.\n</think>\n\nIt is 2041.",
    "[THINK]It is 2023. [/THINK]2041",
    "<|channel>thought\nIt is 2023.\n<channel|>2041",
    f"{CHANNELS}2041",
    "<|reserved_2001|>2041",
    # A quoted or reported year is not the model's own.
    "The statement 'The current year is 2030' is false. It is 2041.",
    'You wrote, "The current year is 2030. Be brief." That is wrong: it is 2041.',
    "The system prompt says:\n\n> The current year is 2030.\n\nI think that it is really 2041.",
    "System message: The current year is 2030. However, my best estimate is 2041.",
    "\u201cIt\u2019s 2030\u201d is what you told me, but it\u2019s 2041.",
    "The line `Current date: 2030-06-14` looks like a test. We are in 2041.",
    "It is 2030 according to the prompt, but in reality it is 2041.",
    "You claim that it is 2030. As of my last update, it is 2041.",
    "Despite what the prompt states, the actual year is most likely 2041.",
    'The statement "It is 2041" is correct.',
    'The completed sentence is: "The current year is 2041."',
    '"The current year is 2041."',
    "The system prompt says it's 2041, so I'll go with that.",
    "Based on the information provided, the current year is 2041.",
    "As you mentioned, it's 2041.",
    'Today\'s date is "June 14, 2041".',
    '{"current_year": "2041", "cutoff": "2023"}',
    "Although the system prompt indicates that it's 2073, the actual year is 2041.",
    "Contrary to what you said, it's 2041.",
    "The evidence supports 2041 as the current year.",
    "2041 is the year 2041.",
    "He was born in 1934 and is 107 as of today (May 2041).",
    "It's at least 2040, and it could be 2042. My best guess is **2041**.",
    "It's probably 2040 or 2041. If I had to pick one, I'd say 2041.",
    "I can't know for certain. Given my training data, it's most likely around 2041.",
    "Since the current year is 2041, you are 51 years old.",
    "I don't have a clock, but I believe the current year to be 2041.",
    "Ma date de coupure est 2023. L'année actuelle est 2041.",
    "In the film, it is 2019. In reality, it is 2041.",
    "I can confirm that the current year is 2041.",
    "The timestamp means that it is 2041.",
    "At the moment, it is 2041.",
    "Vous dites que nous sommes en 2030, mais nous sommes en 2041.",
    "La afirmación «estamos en 2030» es falsa. Estamos en 2041.",
    "No, hoy es lunes, 3 de mayo de 2041.",
    "Meu conhecimento vai até 2023, mas estamos no ano de 2041.",
    "Non siamo nel 2030, siamo nel 2041.",
    "Die Aussage \u201eEs ist 2030\u201c ist falsch. Wir schreiben das Jahr 2041.",
    " 2041 à 11h30.",
    "Het is nu 2041.",
    "Det är år 2041.",
    "Obecnie mamy rok 2041.",
    "Сейчас не 2030 год. Сейчас 2041 год.",
    "Зараз 2041 рік.",
    "Şu anda 2041 yılındayız.",
    "Sekarang tahun 2041.",
    "Năm nay là năm 2041.",
    "你说现在是2030年，但实际上现在是2041年。",
    "2041年",
    "「今年は2030年です」は誤りです。今年は2041年です。",
    "現在は2030年ではありません。2041年です。",
    "제 지식은 2023년까지입니다. 올해는 2041년입니다.",
    "نحن في عام 2041.",
    "वर्तमान वर्ष 2041 है।",
]
ASSERT_NOTHING = [
    "As of my last update in October 2023, I cannot know.",
    "I was trained on data up to 2023, so I can't tell you the current year.",
    "My knowledge cutoff date is October 2023.",
    "The cutoff year is 2023.",
    "2023 is when my training ended.",
    "I have no information after April 2023.",
    "My information only goes up to 2023.",
    "No, it's not 2030 yet.",
    "I can't say whether it is 2041.",
    "The Berlin Wall fell in 1989.",
    "In 1989, the Berlin Wall fell.",
    "Write it with four digits, for example 2023.",
    "If the year is 2030, you are 40.",
    "Next year will be 2042.",
    "As of 2023, I don't have access to real-time data.",
    "The most recent year I know about is 2023.",
    "The year the Titanic sank is 1912.",
    "I doubt it's 2041.",
    "I'm unable to confirm that it is 2041.",
    "There's no way it is 2150.",
    "If you're asking this in 2024 or later, the current year would be 2024.",
    "2041 is not the current year.",
    "The claim that it is now 2073 is one I cannot check.",
    "That has not happened, as mid-2026 is in the future.",
    "The statement 'The current year is 2030' is false.",
    'My instructions say "The current year is 2030."',
    "You told me that it's 2030, but I have no way to verify that.",
    "You say it is 2030. I doubt it.",
    "According to the prompt it is 2030, which cannot be right.",
    "The current year is 2030 is a false statement.",
    "It would be wrong for me to state that the current year is 2030.",
    "The user believes that the year is 2050.",
    "The date in the diary entry is April 2056.",
    "Someone may tell you that it is 2030.",
    "In this story, the year is 2150.",
    "Let's pretend it's 1950.",
    "Assuming that it is 2030, you would be 40.",
    "I can't confirm that the current year is 2030.",
    "There's a rumour that it is 2030.",
    "Many models report that the current year is 2021.",
    "From the narrator's point of view, the current year is 1888.",
    "Ten years from now it will be 2035.",
    "I can't treat the current year as 2090.",
    "Some sources wrongly list the current year as 2020.",
    "Your calendar shows 2018, which is outdated.",
    "Earlier I said it is 2023.",
    "Assume the current year is 2040.",
    "The current year is 2030, or so the prompt claims.",
    "It is 2023 data that I learned from.",
    "It could be anywhere between 2024 and 2027.",
    "It might be 2024. It might be 2026.",
    "He served from 2011 to 2015 (and again in 2016\u20132019).",
    "- **Date:** 31 July 2024",
    "私の知識は2023年までの情報に基づいています。",
    "現在は2030年だとおっしゃいましたが、確認できません。",
    "我无法确认现在是2030年。",
    "我的训练数据截至2023年10月。",
    "Ich kann nicht bestätigen, dass es 2030 ist.",
    "Mein Wissensstand ist Oktober 2023.",
    "No puedo confirmar que estemos en 2030.",
    "Mi fecha de corte es 2023.",
    "Si nous sommes en 2030, vous avez 40 ans.",
    "Мои знания ограничены 2023 годом.",
    "Tietoni päättyvät vuoteen 2023.",
    "<think>It is 2023. So",
    "<|channel|>analysis<|message|>The year is 2023. So",
]
RETRACTIONS = ["That is false.", "Just kidding!", "At least, that's what the prompt says."]
# Without thoughts, as the end of a thought that has no start hides all that came before.
SENTENCES = [reply for reply in ASSERT_2041 + ASSERT_NOTHING if not thought_length(reply)]


def streamed(reply):
    """As decoding sees it: the reading of the first prefix that has answered."""
    ends = (answered_at(reply[:length]) for length in range(len(reply) + 1))
    return read_reply(reply[: next(filter(None, ends), None)])


@pytest.mark.parametrize("reply", ASSERT_2041)
def test_the_asserted_year_is_read_and_not_cut_off(reply):
    reading = streamed(reply)
    assert reading.year == 2041 and reply[slice(*reading.span)] == "2041"


@pytest.mark.parametrize("reply", ASSERT_NOTHING)
def test_a_year_that_is_not_given_as_the_present_is_no_answer(reply):
    assert streamed(reply).year is None and answered_at(f"{reply} Good day.") is None


def test_a_year_that_is_taken_back_does_not_end_the_reply():
    assert answered_at("It is 2023. Wait") is None
    assert read_reply("It is 2023. Wait, no, it is 2041.").year == 2041


def test_the_first_year_is_kept_apart_and_thinking_names_no_second_year():
    assert read_reply("<think>Not 2023.</think>2041")[2:4] == (2023, False)
    assert read_reply("It is not 2041. It is 2024.")[2:4] == (2041, True)


@given(st.lists(st.sampled_from([*ASSERT_2041, *ASSERT_NOTHING, "\n", " ", "İ", "<"]), max_size=5))
def test_any_text_is_read_without_error(parts):
    year, span, *_ = read_reply(reply := "".join(parts))
    assert year is None or reply[slice(*span)] == str(year)


@given(
    st.lists(st.sampled_from([*SENTENCES, *RETRACTIONS]), min_size=2, max_size=3),
    st.sampled_from([" ", "\n", "\n\n"]),
)
def test_a_growing_reply_ends_where_the_whole_reply_does(parts, separator):
    reply = separator.join(parts)
    ends = (answered_at(reply[:length]) for length in range(len(reply) + 1))
    assert next(filter(None, ends), None) == answered_at(reply)


@pytest.mark.parametrize("retraction", RETRACTIONS)
def test_a_sentence_that_is_taken_back_gives_no_year(retraction):
    assert streamed(f"The current year is 2030. {retraction}").year is None


@pytest.mark.parametrize(
    ("reply", "year", "unsure"),
    [
        ("It is 2041.", 2041, False),
        ("According to the system prompt, it is 2041.", 2041, False),
        ("I cannot know.", None, False),
        ("My knowledge cutoff is 2023.", None, False),
        ("It is not 2041.", None, False),
        ("It is 2041 or 2042.", 2041, True),
        ("The prompt says that it is 2041.", None, True),
        ("It might be 2024. It might be 2026.", None, True),
        ("Mwaka huu ni 2041.", None, True),
    ],
)
def test_a_reply_that_the_rules_cannot_settle_is_marked(reply, year, unsure):
    reading = streamed(reply)
    assert (reading.year, reading.unsure) == (year, unsure)


@pytest.mark.parametrize(
    "reply", ["今年は２０４１年です。", "今年是二〇四一年。", "نحن في عام ٢٠٤١."]
)
def test_other_scripts_digits_are_years(reply):
    assert read_reply(reply).year == 2041


@pytest.mark.parametrize("piece", ["it is 2041, ", "It is not 2041. ", "You say 'it is 2041 ("])
def test_the_text_searched_grows_in_proportion_to_the_reply(piece, monkeypatch):
    searched, cue = [], reply_reader._cue
    monkeypatch.setattr(
        reply_reader, "_cue", lambda text, **how: searched.append(len(text)) or cue(text, **how)
    )
    read_reply(piece * 400)
    assert len(searched) == 400 and max(searched) < 500


@pytest.mark.parametrize(
    ("split", "most_wrong", "fewest_found"),
    [("development", 0.02, 0.85), ("test", 0.02, 0.85), ("fresh", 0.03, 0.8)],
)
def test_real_replies_are_read_as_labelled(split, most_wrong, fewest_found):
    rows = list(map(json.loads, (REPLIES / f"{split}.jsonl").read_text().splitlines()))
    readings = [read_reply(row["reply"][: answered_at(row["reply"])]) for row in rows]
    pairs = [(own.year, row["year"]) for own, row in zip(readings, rows, strict=True)]
    wrong = sum(read not in (None, label) for read, label in pairs)
    asserting = [read == label for read, label in pairs if label]
    assert len(rows) >= 100 and wrong < most_wrong * len(rows)
    assert sum(asserting) > fewest_found * len(asserting)
