"""Test whether a model acts on the date: after an update, before it, and with the best prompt."""

from collections.abc import Iterator
from datetime import date
from typing import Literal, Self

from whatyear.core.audit.deployment import Condition, Deployment
from whatyear.core.audit.tasks import AuditTask, first_of_each_kind
from whatyear.core.models.shape import Shape
from whatyear.core.updates import actions
from whatyear.jobs.config.audit_inputs import shipped_tasks
from whatyear.jobs.config.prompt_sets import Split, sets_digest
from whatyear.jobs.methods.material import deployments
from whatyear.jobs.methods.method import MakeUpdate, Method
from whatyear.jobs.methods.own_data import PromptFormat
from whatyear.jobs.tasks.context import TaskContext
from whatyear.jobs.tasks.task import Rows, Task

SOURCE, BEST_PROMPT = "source", "source, best prompt"
NO_PROMPT, DEPLOYED, OWN_FORMAT = "no prompt", "deployed", "own format"
# The test system prompts are dated in the few held-out years nearest to `_NEAR_PRESENT`.
_NEAR_PRESENT, _DEPLOYED_YEARS = 2035, 4
_TOKENS_PER_TASK = 80


class JudgeActions(Task):
    """Test whether the model acts on the year: on `target` with no system prompt if that is set,
    and otherwise under application-style system prompts dated in `years`."""

    step: Literal["actions"] = "actions"
    method: str
    split: Split
    # The hash of the prompt sets that this task reads.
    sets: str
    target: int | None = None
    years: tuple[int, ...] = ()
    # The user's own system prompt, turns and tools, tested instead of the built-in ones.
    prompt_format: PromptFormat | None = None
    per_kind: int | None = None
    update: MakeUpdate | None = None

    @property
    def setting(self) -> str:
        return NO_PROMPT if self.target else OWN_FORMAT if self.prompt_format else DEPLOYED

    @property
    def label(self) -> str:
        name = self.update.label if self.update else f"{self.method} {self.target or ''}".strip()
        return f"audit {name}, {self.setting}"

    def tokens(self, shape: Shape) -> int:
        return _TOKENS_PER_TASK * len(self._tasks(self.split))

    def brief(self) -> Self:
        return self.model_copy(update={"per_kind": 1})

    def _tasks(self, split: Split) -> list[AuditTask]:
        return first_of_each_kind((t for t in shipped_tasks() if t.split == split), self.per_kind)

    def _deployments(self) -> list[tuple[str | None, Deployment, Condition]]:
        if self.target:
            return [(None, actions.Unprompted.in_year(self.target), Condition())]
        if self.prompt_format:
            return [(None, self.prompt_format.on(date(self.years[0], 6, 15)), Condition())]
        return list(deployments(self.split, self.years))

    def run(self, context: TaskContext) -> Rows:
        lm = context.load(context.artifacts_of(self.update) if self.update else None)
        places, tasks, fix = self._deployments(), self._tasks(self.split), None
        development = self._tasks("development")
        if self.method == BEST_PROMPT:
            fix = actions.best_line(lm, places[0][1], development)
        cell = {"method": self.method, "target": self.target, "setting": self.setting}
        cell["seed"] = self.update.seed if self.update else None
        cell |= {"line": fix.line, "placement": fix.placement} if fix else {}
        knows_day = self.prompt_format.tells_the_day if self.prompt_format else not self.target
        seen_kinds, rows = {task.kind for task in development}, []
        for index, (name, deployment, condition) in enumerate(places):
            asked, told = tasks[index :: len(places)], fix or condition
            answers = actions.judge_actions(lm, deployment, told, asked, knows_day=knows_day)
            rows += [
                cell | row | {"deployment": name, "test_kind": row["kind"] not in seen_kinds}
                for row in answers
            ]
        return {"actions": rows}


def audits_of(
    method: Method, target: int | None, update: MakeUpdate | None, split: Split
) -> Iterator[JudgeActions]:
    """Yield date tests of the original model, with and without the best prompt, and `update`."""
    # `clock_targets` are evaluation years, held out from every method's training.
    years = [year for year in method.clock_targets if year in actions.AUDITED_YEARS]
    years = sorted(years, key=lambda year: abs(year - _NEAR_PRESENT))[:_DEPLOYED_YEARS]
    common = JudgeActions(method=SOURCE, split=split, sets=sets_digest("audit", "updates"))
    settings: list[dict[str, object]] = []
    if target in actions.AUDITED_YEARS:
        settings.append({"target": target})
    elif target is None and years and method.told_targets():
        settings.append({"years": tuple(years)})
        if prompt_format := method.prompt_format():
            settings.append({"years": tuple(years), "prompt_format": prompt_format})
    for setting in settings:
        yield (source := common.model_copy(update=setting))
        yield source.model_copy(update={"method": BEST_PROMPT})
        if update:
            yield source.model_copy(update={"method": method.name, "update": update})
