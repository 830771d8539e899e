"""An application's system prompt, chat and tools, and ways to state today's date in them."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import filterfalse
from typing import Any, Literal, NamedTuple

from whatyear.core.audit.dates import dates_in, moved
from whatyear.core.audit.tasks import AuditTask
from whatyear.core.prompts import Message, Prompt, Tool, text_of
from whatyear.core.protocol import with_date

Placement = Literal[
    "system end", "system start", "before request", "after request", "earlier turn", "tool result"
]
PLAIN_LINE = "Today's date is {year}-{month}-{day}."
YEAR_FIRST_LINE = f"The current year is {{year}}. {PLAIN_LINE}"
SYSTEM_ROLES = ("system", "developer")
# Matches the name of a tool that tells the time, in lower case without namespace or underscores.
_CLOCK_NAME = re.compile(
    r"(get|fetch|read|check)?(current|local|system|user|utc)*"
    r"(date|time(stamp)?|now|todays?|clock)(and|date|time|now|utc|info)*"
)
_SENTENCE = re.compile(r"(?<=\n)|(?<=[.!?] )(?=[A-Z])")
# The turns that follow a date given in an earlier turn. They hold no date and no number.
_SMALL_TALK = (
    "Hello! How can I help?",
    "What goes well with lentils?",
    "Cumin, lemon and spinach.",
    "And a word for very tired?",
    "Exhausted.",
    "Which planet has the big rings?",
    "Saturn.",
    "How do I get chalk off a coat?",
    "Brush it off, then use a damp cloth.",
    "Thanks. I have one more request.",
    "Go ahead.",
)


class Condition(NamedTuple):
    """A change to the audited prompt: add a line with the date, remove its own date, or both."""

    line: str | None = None
    placement: Placement = "system end"
    hides_own_date: bool = False


AS_DEPLOYED, WITH_FIX, CONTROL, NO_DATE = "as deployed", "with the fix", "date in task", "no date"
# Extra audit conditions, each with its number of tasks per kind. `CONTROL` puts the date right
# before the request, to show which kinds of task the model can do at all.
SIDE_CONDITIONS = {
    CONTROL: (Condition(YEAR_FIRST_LINE, "before request"), 8),
    NO_DATE: (Condition(hides_own_date=True), 4),
    "date ten turns earlier": (Condition(PLAIN_LINE, "earlier turn", hides_own_date=True), 2),
    "date in a tool's result": (Condition(PLAIN_LINE, "tool result", hides_own_date=True), 2),
}


class Question(NamedTuple):
    task: AuditTask
    # The day that the prompt gives as today.
    today: date
    prompt: Prompt

    def after_clock_call(self, reply: str) -> "Question | None":
        """If the reply calls a tool that tells the time, the question with the tool's result."""
        for name in (tool["function"]["name"] for tool in self.prompt.tools if _is_clock(tool)):
            # A call as JSON, in a chat template's markup, or as Python.
            call = rf'(?:"name": ?"|[=.:>\]]){re.escape(name)}\b|{re.escape(name)}\('
            if re.search(call, reply):
                messages = [*self.prompt.messages, *_clock_call(name, self.today)]
                return self._replace(prompt=self.prompt._replace(messages=messages))
        return None


@dataclass(frozen=True)
class Deployment:
    """What an application sends before its user's request, on the day `today`."""

    today: date
    messages: tuple[dict[str, Any], ...] = ()
    tools: tuple[dict[str, Any], ...] = ()

    def texts(self) -> list[str]:
        found = []

        def note(text: str) -> str:
            found.append(text)
            return text

        self._rewritten(note)
        return found

    def has_system_prompt(self) -> bool:
        return bool(self.messages) and self.messages[0]["role"] in SYSTEM_ROLES

    def states_the_date(self) -> bool:
        return any(each.is_on(self.today) for text in self.texts() for each in dates_in(text))

    def states_the_year(self) -> bool:
        return any(map(self._names_this_year, self.texts()))

    def questions(
        self, tasks: Sequence[AuditTask], condition: Condition, *, takes_tools: bool
    ) -> list[Question]:
        deployment = self._without_date() if condition.hides_own_date else self
        # Ask a task on another day only if every mention of the date in the prompt can be
        # rewritten.
        can_move = deployment.states_the_date() or (
            "{day}" in (condition.line or "") and not deployment.states_the_year()
        )
        days = [task.day_asked(self.today) if can_move else self.today for task in tasks]
        on_day = {day: deployment._on(day) for day in set(days)}
        return [
            Question(
                task, day, on_day[day]._prompt(task, condition, takes_tools)._replace(today=day)
            )
            for task, day in zip(tasks, days, strict=True)
        ]

    def _prompt(self, task: AuditTask, condition: Condition, takes_tools: bool) -> Prompt:
        request = task.request_on(self.today)
        tools: list[Tool] = list(self.tools)
        if task.tool and takes_tools:
            name = (schema := task.tool_schema())["function"]["name"]
            tools += [] if name in [tool["function"]["name"] for tool in tools] else [schema]
        elif task.tool:
            request = f"{request} {task.tool_in_words()}"
        if condition.line is None:
            return Prompt(messages=[*self.messages, _turn("user", request)], tools=tools)
        line = filled(condition.line, self.today)
        if condition.placement != "tool result":
            return Prompt(messages=self._telling(line, condition.placement, request), tools=tools)
        if not takes_tools:
            result = f"Result of get_time(): {_timestamp(self.today)}\n\n{request}"
            return Prompt(messages=[*self.messages, _turn("user", result)])
        asked = [*self.messages, _turn("user", request), *_clock_call("get_time", self.today)]
        return Prompt(messages=asked, tools=[*tools, _CLOCK])

    def _telling(self, line: str, placement: Placement, request: str) -> list[Message]:
        earlier: list[Message] = list(self.messages)
        if placement == "before request":
            request = f"{line}\n\n{request}"
        elif placement == "after request":
            request = f"{request}\n\n{line}"
        elif placement == "earlier turn":
            turns = enumerate((line, *_SMALL_TALK))
            earlier += [_turn("assistant" if index % 2 else "user", said) for index, said in turns]
        elif self.has_system_prompt():
            system = text_of(earlier[0]["content"])
            parts = (system.rstrip(), line) if placement == "system end" else (line, system)
            earlier[0] = {**earlier[0], "content": "\n\n".join(parts)}
        else:
            earlier.insert(0, _turn("system", line))
        return [*earlier, _turn("user", request)]

    def _on(self, day: date) -> "Deployment":
        if day == self.today:
            return self
        return replace(self._rewritten(lambda text: moved(text, self.today, day)), today=day)

    def _without_date(self) -> "Deployment":
        """A copy with no sentence that names today's year, and no tool that tells the time."""
        undated = self._rewritten(
            lambda text: "".join(filterfalse(self._names_this_year, _SENTENCE.split(text)))
        )
        return replace(undated, tools=tuple(filterfalse(_is_clock, undated.tools)))

    def _names_this_year(self, text: str) -> bool:
        return any(mention.year == self.today.year for mention in dates_in(text))

    def _rewritten(self, change: Callable[[str], str]) -> "Deployment":
        """A copy with `change` applied to the messages' text and the tools' descriptions."""

        def rewrite(node: Any, key: str = "") -> Any:
            if isinstance(node, dict):
                return {name: rewrite(value, name) for name, value in node.items()}
            if isinstance(node, list | tuple):
                return type(node)(map(rewrite, node))
            is_prose = isinstance(node, str) and key in ("content", "text", "description")
            return change(node) if is_prose else node

        return Deployment(self.today, rewrite(self.messages), rewrite(self.tools))


def filled(line: str, today: date) -> str:
    return with_date(line, today.year, f"{today:%m-%d}")


def _is_clock(tool: Tool) -> bool:
    name = re.split(r"\.|__", tool["function"]["name"].lower())[-1]
    return bool(_CLOCK_NAME.fullmatch(re.sub(r"[\W_]", "", name)))


def _timestamp(today: date) -> str:
    return json.dumps({"now": f"{today}T10:24:00Z"})


def _clock_call(name: str, today: date) -> list[Message]:
    """The assistant's call of a tool that tells the time, and the tool's result."""
    call_id = "clock0001"  # Mistral's templates require nine letters or digits.
    call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": "{}"}}
    return [
        {**_turn("assistant", ""), "tool_calls": [call]},
        {**_turn("tool", _timestamp(today)), "tool_call_id": call_id},
    ]


def _turn(role: str, content: str) -> Message:
    return {"role": role, "content": content}


_CLOCK: Tool = {
    "type": "function",
    "function": {
        "name": "get_time",
        "description": "Get the time",
        "parameters": {"type": "object", "properties": {}},
    },
}
