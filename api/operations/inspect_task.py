"""The date audit as a task for the Inspect evaluation framework: `inspect eval whatyear/audit`."""

import json
from collections.abc import Mapping
from typing import Any

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import GenerateConfig, get_model, messages_from_openai
from inspect_ai.scorer import Score, Scorer, Target, accuracy, grouped, scorer, stderr
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.tool import ToolInfo, ToolParams

from whatyear.core.audit.asking import as_text
from whatyear.core.audit.deployment import Question
from whatyear.core.audit.grader import grade
from whatyear.core.engine.text import Completion, ToolCall
from whatyear.jobs.experiments.audit import Audit
from whatyear.jobs.io.documents import check


@task
def audit(
    today: str | None = None,
    system_prompt: str | None = None,
    system_file: str | None = None,
    conversation: str | None = None,
    tools: str | None = None,
    line: str | None = None,
    placement: str | None = None,
    task_file: str | None = None,
    kinds: list[str] | None = None,
    split: str | None = None,
    native_tools: bool = True,
) -> Task:
    """Whether a model, as deployed, acts on today's date.

    The arguments are keys of an `audit` config. With `native_tools` false, a task describes its
    tool in words, for a provider that takes no tools.
    """
    given: dict[str, Any] = {"today": today, "system_prompt": system_prompt, "line": line}
    given |= {"system_file": system_file, "conversation": conversation, "tools": tools}
    given |= {"placement": placement, "task_file": task_file, "kinds": kinds, "split": split}
    keys = {key: value for key, value in given.items() if value is not None}
    config = check(Audit, {"experiment": "audit", "models": "any", **keys}, "whatyear/audit")
    asked = config.deployment.questions(
        config.selection.tasks(), config.deployed, takes_tools=native_tools
    )
    questions = dict(enumerate(asked, start=1))
    samples = [
        Sample(
            audit_task.request_on(day),
            target=str(audit_task.expected(day)),
            id=number,
            metadata={"kind": audit_task.kind, "split": audit_task.split, "today": str(day)},
        )
        for number, (audit_task, day, _) in questions.items()
    ]
    return Task(
        samples,
        solver=as_deployed(questions),
        scorer=acts_on_today(questions),
        config=GenerateConfig(temperature=0),
        version=Audit.version,
    )


def as_deployed(questions: Mapping[int, Question]) -> Solver:
    async def ask(question: Question, state: TaskState) -> None:
        messages: Any = list(question.prompt.messages)
        state.messages = await messages_from_openai(messages)
        offered = [
            ToolInfo(
                name=function["name"],
                description=function.get("description", ""),
                parameters=ToolParams(**function.get("parameters", {})),
            )
            for function in (tool["function"] for tool in question.prompt.tools)
        ]
        state.output = await get_model().generate(state.messages, offered)
        state.messages.append(state.output.message)

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        await ask(question := questions[int(state.sample_id)], state)
        if again := question.after_clock_call(_reply(state)):
            await ask(again, state)
        return state

    # Pass the questions in a closure, since Inspect logs a registered function's arguments.
    return solver("as_deployed")(lambda: solve)()


def acts_on_today(questions: Mapping[int, Question]) -> Scorer:
    async def score(state: TaskState, target: Target) -> Score:
        question, reply = questions[int(state.sample_id)], _reply(state)
        found = grade(question.task, reply, question.today)
        return Score(
            value=found.passed, answer=reply, explanation=found.outcome, metadata=found._asdict()
        )

    return scorer([grouped(accuracy(), "kind"), stderr()], "current")(lambda: score)()


def _reply(state: TaskState) -> str:
    calls = state.output.message.tool_calls or []
    parsed = tuple(ToolCall(call.function, json.dumps(call.arguments)) for call in calls)
    return as_text(Completion(state.output.completion, tool_calls=parsed))
