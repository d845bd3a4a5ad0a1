"""What one call asks for a build: --require, --junit and --summary. No manifest records it."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from measurand.analysis.requirements import check_measured, check_names, with_requirements
from measurand.backends.served.address import api_of
from measurand.core.errors import BackendError, UsageError
from measurand.core.records import Estimate, Result
from measurand.core.requirements import Requirement
from measurand.session.build_files import BuildFiles


@dataclass
class Build:
    """`foreseen` are the estimates that the call will give, with made-up values."""

    requirements: Sequence[Requirement] = ()
    foreseen: list[Estimate] = field(default_factory=list)
    is_part: bool = False
    runs: Sequence[Result] = ()

    def part(self) -> "Build":
        """For one run of several, which only adds to what is foreseen of them all."""
        return Build(self.requirements, self.foreseen, is_part=True)

    def foresee(
        self, rehearse: Callable[[Sequence[Requirement]], list[Estimate]], *, is_dry: bool
    ) -> None:
        """Before the first request. The parts of an experiment are foreseen in its dry pass."""
        if self.requirements and (is_dry or not self.is_part):
            estimates = rehearse(self.requirements)
            if self.is_part:
                self.foreseen += estimates
            else:
                self.foreseen = estimates
                self.check_names()

    def check_before_probes(self, model: object, dry_run: Callable[[], object]) -> None:
        """A server is asked what it offers before a run is planned, and those are requests too."""
        if not (self.requirements and api_of(model)) or self.is_part:
            return
        # The run itself will give the same notes.
        logger = logging.getLogger("measurand")
        level = logger.level
        logger.setLevel(logging.ERROR)
        try:
            dry_run()
        finally:
            logger.setLevel(level)

    def check_names(self) -> None:
        if self.foreseen:
            check_names(self.requirements, self.foreseen)

    def judged(self, result: Result, runs: Sequence[Result] = ()) -> Result:
        """With the verdicts in its details. `runs` are its parts, if it has several."""
        if self.is_part:
            return result
        self.runs = runs or [result]
        if not self.requirements:
            return result
        details = with_requirements(result, self.requirements, self.runs, self.foreseen)
        return replace(result, details=details)


def conducted(
    work: Callable[[Build], Any],
    command: str,
    *,
    is_dry: bool,
    require: Sequence[str] | None = None,
    junit: object = None,
    summary: object = None,
) -> Any:
    """Do the work, and write the files however it ends, so that no earlier pass stays in them."""
    files = BuildFiles.named(command, junit, summary)
    try:
        if not is_dry:
            files.begin()
        build = Build([Requirement.parse(text) for text in dict.fromkeys(require or ())])
        files.check()
        result = work(build)
        if build.requirements and not (build.foreseen or is_dry):
            check_measured(build.requirements, build.runs or [result])
    except BaseException as error:
        if not is_dry:
            is_worded = isinstance(error, UsageError | BackendError | OSError)
            files.stop(str(error) if is_worded else f"It stopped with {type(error).__name__}.")
        raise
    if not is_dry:
        files.finish(result, build.runs)
    return result
