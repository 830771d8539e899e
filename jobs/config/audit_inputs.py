"""Read a date audit's inputs: a system prompt, a conversation, tools and test requests."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any

from whatyear.core.audit.dates import dates_in, plain_typography
from whatyear.core.audit.deployment import SYSTEM_ROLES, Deployment, filled
from whatyear.core.audit.tasks import AuditTask
from whatyear.core.errors import InputError
from whatyear.core.prompts import text_of
from whatyear.core.protocol import DATE_PARTS, YEAR
from whatyear.jobs.config.prompt_sets import prompt_set
from whatyear.jobs.io.documents import Settings, check, read_text, read_yaml, suggestion
from whatyear.jobs.io.yaml_text import MAX_DOCUMENT_BYTES

_ROLES = (*SYSTEM_ROLES, "user", "assistant", "tool")
# An application's own placeholder for the date, such as {{current_date}}, ${TODAY} or {now:%F}.
_DATE_PLACEHOLDER = re.compile(
    r"\{+ *(?:(?:cur|current|todays?|local)_?(?:date_?time|date|year)|today|now|date_?time)"
    r"\b[^{}\n]{0,40}\}+|(?:today|current date)[^{}\n.]{0,20}\{+ *date *\}+",
    re.IGNORECASE,
)
# What precedes today's date, in prose, Markdown, XML or JSON.
_ANNOUNCES_TODAY = re.compile(
    r"(?:^|[.!?:>{,] ?|- )[\s#*<\"]*(?:the )?"
    r"(?:today(?:'s)?(?:[ _]date)?|current[ _]?(?:date|time)(?:(?: and | ?[/&] ?)?time)?)"
    r"(?: \(\w+\))?[*\"]*(?: is:?| ?[:=>])[\s*\"]*(?:\w+day,? |\w{3},? )?$",
    re.IGNORECASE,
)


class _TaskEntry(Settings):
    task: AuditTask


@cache
def shipped_tasks() -> tuple[AuditTask, ...]:
    return tuple(_tasks_in(prompt_set("audit"), "audit.yaml"))


def read_tasks(path: str) -> list[AuditTask]:
    # YAML reads most JSON, but not tab indents, nor an emoji written as two escapes.
    is_json = path.lower().endswith(".json")
    entries = _read_json(path) if is_json else read_yaml(Path(path).expanduser())
    tasks = list(_tasks_in(entries, path))
    if not tasks:
        raise InputError(f"{path} holds no tasks")
    [(name, count)] = Counter(task.name for task in (*shipped_tasks(), *tasks)).most_common(1)
    if count > 1:
        raise InputError(f"{path}: the request {name!r} is listed twice, or is a shipped one")
    return tasks


def _tasks_in(entries: Any, origin: str) -> Iterator[AuditTask]:
    """An entry is a task, or a group whose other keys apply to each of its `tasks`."""
    if not isinstance(entries, list):
        raise InputError(f"{origin} must hold a list of tasks, each with kind, request and answer")
    for number, entry in enumerate(entries, start=1):
        shared = dict(entry) if isinstance(entry, dict) else {}
        members = shared.pop("tasks", [{}]) if shared else [entry] * (entry is not None)
        if not (isinstance(members, list) and all(isinstance(each, dict) for each in members)):
            raise InputError(f"{origin}, entry {number}: a task must have `key: value` lines")
        for own in members:
            fields = shared | own
            fields |= {"answer": str(fields["answer"]).lower()} if "answer" in fields else {}
            try:
                yield check(_TaskEntry, {"task": fields}, "").task
            except InputError as error:
                cause = re.sub(r"^: task(?:: |\.)", "", str(error))
                raise InputError(f"{origin}, entry {number}: {cause}") from None


def read_deployment(
    today: date,
    *,
    system_prompt: str | None = None,
    system_file: str | None = None,
    conversation: str | None = None,
    tools: str | None = None,
) -> Deployment:
    """Read the chat setup to audit. `conversation` and `tools` name JSON files, each with a list or
    a whole chat completions request."""
    if system_file and system_prompt is not None:
        raise InputError("give the system prompt as text or as a file, not both")
    system = _read_prompt(system_file) if system_file else system_prompt
    request = _read_request(conversation, "messages") if conversation else {}
    messages = _checked_messages(request["messages"], conversation) if conversation else []
    if system and messages and messages[0]["role"] in SYSTEM_ROLES:
        raise InputError(f"{conversation} has a system message, so give no other system prompt")
    messages = [{"role": "system", "content": system}, *messages] if system else messages
    if messages and messages[0]["role"] in SYSTEM_ROLES:
        text = filled(text_of(messages[0]["content"]), today)
        _check_date(text, today, system_file or ("the system prompt" if system else conversation))
        messages[0] = messages[0] | {"content": text}
    offered = _read_request(tools, "tools")["tools"] if tools else request.get("tools") or []
    return Deployment(today, tuple(messages), tuple(_checked_tools(offered, tools or conversation)))


def _read_limited(name: str) -> str:
    if (path := Path(name).expanduser()).is_file() and path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise InputError(f"{name} is over the limit of {MAX_DOCUMENT_BYTES // 2**20} MiB")
    if "\0" in (text := read_text(path)):
        raise InputError(f"{name} is not text in UTF-8")
    return text


def _read_prompt(name: str) -> str:
    """The file's text, without the line break that editors add at the end."""
    if not (text := _read_limited(name)).strip():
        raise InputError(f"{name} is empty")
    return text.rstrip("\n")


def _read_json(name: str) -> Any:
    try:
        return json.loads(_read_limited(name))
    except json.JSONDecodeError as error:
        raise InputError(f"{name}, line {error.lineno}: not JSON: {error.msg}") from None
    except RecursionError:
        raise InputError(f"{name} nests too deeply") from None


def _read_request(name: str, key: str) -> dict[str, Any]:
    document = _read_json(name)
    request = document if isinstance(document, dict) else {key: document}
    if not (isinstance(request.get(key), list) and request[key]):
        raise InputError(f'{name} must hold a list of {key}, or an object with "{key}"')
    return request


def _check_date(system: str, today: date, origin: str | None) -> None:
    """Refuse a system prompt with an unfilled date placeholder, or a date other than `today`."""
    if found := _DATE_PLACEHOLDER.search(system):
        raise InputError(
            f"{origin}: nothing would fill in {found[0]!r}. Write the date as your application "
            f"does, as in {today}, or with {YEAR}, {', '.join(DATE_PARTS)}"
        )
    if any(mention.is_on(today) for mention in dates_in(system)):
        return
    for line in plain_typography(system).splitlines():
        for *_, day, found in dates_in(line):
            if day and _ANNOUNCES_TODAY.search(line[max(0, found.start() - 60) : found.start()]):
                raise InputError(
                    f"{origin} gives today's date as {found[0]}, but the audit's is {today}: "
                    "set `today` (--today) to the prompt's date"
                )


def _checked_messages(messages: list[Any], origin: str) -> list[dict[str, Any]]:
    called: set[str] = set()
    for number, message in enumerate(messages, start=1):
        if cause := _fault_of(message, called, is_first=number == 1):
            raise InputError(f"{origin}, message {number}: {cause}")
        called |= {call["id"] for call in message.get("tool_calls") or ()}
    if messages[-1]["role"] in ("user", "tool") or messages[-1].get("tool_calls"):
        raise InputError(
            f"{origin} must end with the assistant's answer: each task is the user's next turn"
        )
    return messages


def _fault_of(message: Any, called: set[str], *, is_first: bool) -> str | None:
    match message:
        case {"role": str(role)} if role not in _ROLES:
            return f"the role {role!r} is unknown; {suggestion(role, _ROLES)}"
        case {"role": "system" | "developer"} if not is_first:
            return "a system message must come first"
        case {"role": "tool"} if str(message.get("tool_call_id")) not in called:
            return "its tool_call_id is that of no earlier call"
        case {"role": "assistant", "tool_calls": calls} if calls:
            is_valid = isinstance(calls, list) and all(map(_is_call, calls))
            return (
                None if is_valid else "a call needs an id, a name, and arguments as a JSON string"
            )
        case {"role": str(), "content": str()}:
            return None
        case {"role": str(), "content": list(parts)}:
            is_text = all(isinstance(p, dict) and isinstance(p.get("text"), str) for p in parts)
            return None if is_text else "only text can be audited, not images or audio"
    return "it needs a role, and text as its content"


def _is_call(call: Any) -> bool:
    match call:
        case {"id": str(), "function": {"name": str(), "arguments": str(arguments)}}:
            try:
                return isinstance(json.loads(arguments), dict)
            except ValueError:
                return False
    return False


def _checked_tools(tools: Any, origin: str | None) -> Iterator[dict[str, Any]]:
    names = set()
    for number, tool in enumerate(tools if isinstance(tools, list) else [tools], start=1):
        match tool:
            case {"type": "function", "function": {"name": str(name), **rest}}:
                if name in names or not re.fullmatch(r"[\w.-]{1,64}", name):
                    cause = f"the name {name!r} is listed twice, or is not one word"
                elif not isinstance(rest.get("parameters", {}), dict):
                    cause = "its parameters must be a JSON Schema object"
                else:
                    names.add(name)
                    yield tool
                    continue
            case _:
                cause = 'it must be {"type": "function", "function": {"name": ...}}'
        raise InputError(f"{origin}, tool {number}: {cause}")
