"""User-supplied fine-tuning data: their own chats, and their own system prompt and tools."""

from collections.abc import Sequence
from datetime import date
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self

from whatyear.core.audit.deployment import Condition, Deployment, filled
from whatyear.core.audit.fixing import WORDINGS
from whatyear.core.corpus.records import chat_of
from whatyear.core.errors import InputError
from whatyear.core.prompts import Prompt
from whatyear.core.protocol import DATE_PARTS, YEAR
from whatyear.core.updates.tuning.situations import Situation
from whatyear.jobs.config.audit_inputs import read_deployment, shipped_tasks
from whatyear.jobs.io.documents import Settings, read_text
from whatyear.jobs.sources.data import DataFile, read_all

MOST_CHAT_CHARACTERS = 2000
_READ_CHATS, _JUDGED_CHATS = 1000, 32
# An arbitrary date, filled into the user's prompt template to validate it.
_SAMPLE_DAY = date(2031, 9, 28)


class OwnChats(NamedTuple):
    preserved: list[Prompt]
    judged: list[Prompt]


def read_own_chats(files: Sequence[DataFile]) -> OwnChats:
    """Cut each chat after its last user turn; split the chats for the KL loss and evaluation."""
    distinct = {}
    for chat in islice(read_all(files, chat_of), _READ_CHATS):
        ends = [index + 1 for index, turn in enumerate(chat) if turn["role"] == "user"]
        asked = chat[: max(ends, default=0)]
        if 0 < sum(len(turn["content"]) for turn in asked) <= MOST_CHAT_CHARACTERS:
            distinct[repr(asked)] = Prompt(messages=asked)
    prompts = list(distinct.values())
    if files and len(prompts) < 2:
        raise InputError(
            "own_chats must hold two different chats, each with a user's turn and at most "
            f"{MOST_CHAT_CHARACTERS:,} characters before the last reply"
        )
    split = 2 * _JUDGED_CHATS
    return OwnChats(prompts[:split:2] + prompts[split:], prompts[1:split:2])


class PromptFormat(Settings):
    """An application's chat setup: a system prompt with date placeholders, turns and tools."""

    system: str
    turns: tuple[dict[str, Any], ...] = ()
    tools: tuple[dict[str, Any], ...] = ()

    @classmethod
    def read(
        cls,
        system: str | None,
        system_file: str | None,
        conversation: str | None,
        tools: str | None,
    ) -> Self | None:
        if not (system or system_file or conversation or tools):
            return None
        if system and system_file:
            raise InputError("give the system prompt as text or as a file, not both")
        text = read_text(Path(system_file).expanduser()).rstrip("\n") if system_file else system
        if not text or YEAR not in text:
            raise InputError(
                f"{system_file or 'the system prompt'} must have {YEAR} where your application "
                f"writes the year, and may have {', '.join(DATE_PARTS)}"
            )
        sample = read_deployment(
            _SAMPLE_DAY, system_prompt=text, conversation=conversation, tools=tools
        )
        return cls(system=text, turns=sample.messages[1:], tools=sample.tools)

    def on(self, today: date) -> Deployment:
        system = {"role": "system", "content": filled(self.system, today)}
        return Deployment(today, (system, *self.turns), self.tools)

    @property
    def tells_the_day(self) -> bool:
        return "{day}" in self.system

    def situation(self, today: date) -> Situation:
        deployment = self.on(today)
        return Situation(today, self.tells_the_day, None, deployment.messages, deployment.tools)

    def longest_prompt(self) -> Prompt:
        """This chat setup with the longest test request and date line, to check context length."""
        longest = max(shipped_tasks(), key=lambda task: len(task.request))
        condition = Condition(max(WORDINGS, key=len))
        asked = self.on(_SAMPLE_DAY).questions([longest], condition, takes_tools=bool(self.tools))
        return asked[0].prompt
