"""Items' checks in a session: the functions that they import, and the judge that they ask."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from measurand.analysis.judges import judges_itself
from measurand.backends.function.names import import_function
from measurand.checks.base import Outcome, Response
from measurand.checks.functions import Function
from measurand.checks.judged import Rubric
from measurand.checks.notation import parse_check
from measurand.checks.registry import Prepared, prepare, turns_of
from measurand.core.checks import Check, CheckResult
from measurand.core.errors import UsageError
from measurand.core.records import Finding, Item, Message, Reading, Status
from measurand.core.settings import Settings, as_given
from measurand.runs.check_prompts import judge_trial, judged_outcome
from measurand.runs.checking import Checking, response_to, with_doubt, with_results
from measurand.runs.runner import Trial
from measurand.session.judge_grader import AskedJudge


@dataclass
class _Made:
    """One check of one response. It has no `outcome` while it waits for the judge."""

    check: Prepared
    response: Response
    outcome: Outcome | None


@dataclass
class Checker:
    """`open_judge` opens --judge, if that was given. `own_judges` go by task.

    `may_import` says whether a name in the settings is the user's own, and no manifest's.
    """

    settings: Settings
    open_judge: Callable[[], AskedJudge] | None
    own_judges: Mapping[str, AskedJudge]
    may_import: Callable[[object], bool]
    judge: AskedJudge | None = None
    _functions: dict[str, object] = field(default_factory=dict)
    _checking: Checking = field(default_factory=Checking)

    def check_early(self, task: str, items: Iterable[Item]) -> None:
        """Raise now whatever would otherwise be raised after the model has run."""
        for item in items:
            messages = [*item.history]
            for turn in turns_of(item):
                messages.append(Message("user", turn.question))
                for check in turn.checks:
                    test = self._prepared(task, check, turn).test
                    if isinstance(test, Rubric) and test.prompt:
                        judge_trial(test, Response("text", turn, tuple(messages)), chat=True)
                messages.append(Message("assistant", "text"))

    def check(
        self,
        trials: Sequence[Trial],
        readings: Sequence[Reading],
        model: str,
        own_graders: Collection[str],
    ) -> tuple[list[Reading], list[Finding]]:
        """`readings` have been graded by key. A result that one brings with it stands."""
        made = {
            index: self._made(trial, reading)
            for index, (trial, reading) in enumerate(zip(trials, readings, strict=True))
            if trial.prompt.item.checks
            and trial.readout.role == "response"
            and reading.status != Status.FAILED
        }
        waiting: dict[str, list[_Made]] = defaultdict(list)
        for index, parts in made.items():
            if unknown := [x for x in parts if isinstance(x, _Made) and x.outcome is None]:
                waiting[trials[index].task] += unknown
        findings = [x for task, parts in waiting.items() for x in self._ask(task, parts, model)]
        checked = list(readings)
        for index, parts in made.items():
            trial, results, outcomes = trials[index], [], []
            for part in parts:
                if isinstance(part, CheckResult):
                    results.append(part)
                    outcomes.append(Outcome(part.passed))
                elif part.outcome:
                    results.append(part.check.result(part.outcome))
                    outcomes.append(part.outcome)
            has_grader = trial.task in own_graders
            joined = with_results(trial.prompt, readings[index], results, has_grader=has_grader)
            checked[index] = with_doubt(joined, outcomes)
        return checked, findings

    def _made(self, trial: Trial, reading: Reading) -> list[_Made | CheckResult]:
        item, response = trial.prompt.item, response_to(trial.prompt, reading)
        brought: dict[tuple[str, str], deque[CheckResult]] = defaultdict(deque)
        for result in reading.checks:
            brought[result.name, result.type].append(replace(result, turn=1))
        parts: list[_Made | CheckResult] = []
        for check in item.checks:
            if results := brought[check.name or check.type, check.type]:
                parts.append(results.popleft())
                continue
            ready = self._prepared(trial.task, check, item)
            parts.append(_Made(ready, response, self._checking.outcome(ready, response, reading)))
        return parts

    def _ask(self, task: str, parts: Sequence[_Made], model: str) -> list[Finding]:
        judge, asked = self._judge_for(task), []
        assert judge is not None
        for part in parts:
            rubric = part.check.test
            assert isinstance(rubric, Rubric)
            if rubric.needs_context and not rubric.context_for(part.response).strip():
                reason = "no context was given or retrieved for it to be faithful to"
                part.outcome = Outcome(None, reason, "no-context")
            else:
                chat = judge.backend.has_chat_template
                asked.append((part, rubric, judge_trial(rubric, part.response, chat=chat)))
        verdicts = judge.read([trial for _, _, trial in asked])
        for (part, rubric, trial), verdict in zip(asked, verdicts, strict=True):
            part.outcome = part.check.signed(judged_outcome(rubric, trial, verdict))
        by = {"task": task, "judge": judge.backend.name}
        message = (
            f"Some checks are {judge.backend.name}'s verdicts, and the intervals do not allow for "
            "its errors. Check it against human labels with 'measurand judge'."
        )
        judged = Finding("judged", "undetermined", by, message)
        return [*judges_itself(by, [model]), judged] if asked else []

    def _judge_for(self, task: str) -> AskedJudge | None:
        if self.judge is None and self.open_judge:
            self.judge = self.open_judge()
        return self.judge or self.own_judges.get(task)

    def _prepared(self, task: str, check: Check, item: Item) -> Prepared:
        try:
            ready = prepare(check, item)
            if isinstance(ready.test, Function) and ready.test.function is None:
                function = ready.test.with_function(self._imported(ready.test.name))
                ready = replace(ready, test=function)
        except UsageError as error:
            raise UsageError(f"{task}, item {item.id}: {error}") from error
        if isinstance(ready.test, Rubric) and self._judge_for(task) is None:
            raise UsageError(
                f"{task}, item {item.id}: the check {check.name or check.type!r} needs a judge. "
                "Name a model with --judge."
            )
        return ready

    def _imported(self, name: str) -> object:
        if name not in self._functions:
            if not (self.settings.allow_import or name in self._named_by_user()):
                raise UsageError(
                    f"A check names the Python function {name}, and a name in a file never causes "
                    "an import. If you trust that code, pass --allow-import."
                )
            self._functions[name] = import_function(name)
        return self._functions[name]

    def _named_by_user(self) -> list[object]:
        own = (given for given in self.settings.check or () if self.may_import(given))
        return [parse_check(as_given(given)).value for given in own]
