"""`@command` makes a study's function public: with its settings, `out`, `dry_run` and a session."""

import gc
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar, get_type_hints

from measurand.core.errors import UsageError, unknown
from measurand.core.settings import Settings, checked
from measurand.session.call import CommandCall
from measurand.session.parameters import NAMES, Flag, OutputFile, Parameter
from measurand.session.study import Study

if TYPE_CHECKING:
    from measurand.session.build import Build
    from measurand.session.session import Session as Session
else:
    # For commands' annotations. The class itself imports Polars, and `--help` must be quick.
    Session = Any

R = TypeVar("R")
# "if-asked": when `out` is given, or a model was asked.
Saves = Literal["always", "if-asked", "never"]
# Takes a command, what it is given and its build, and calls `Command.call_once` for each run.
Spread = Callable[["Command", Mapping[str, Any], "Build | None"], Any]
BUILD_FILES = ("junit", "summary")
BUILD_FLAGS = ("require", *BUILD_FILES)
# Each with its type, its default and its help.
_COMMON: dict[str, tuple[Any, object, str]] = {
    "tokenizer": (
        Annotated[Any, Flag(python_only=True)],
        None,
        "The tokenizer of a transformers model that is already loaded.",
    ),
    "dry_run": (bool, False, "Show what would be asked and what it would cost, and ask nothing."),
    "out": (OutputFile | None, None, "The run folder. Default: a folder under runs/."),
}
_Texts = Annotated[Any, NAMES, Flag(repeats=True)]
# For the commands that ask for them. They are no part of what is measured, and are not recorded.
_OPTIONS: dict[str, tuple[Any, object, str]] = {
    "require": (
        _Texts,
        None,
        "Exit with 1 unless this holds, as in 'accuracy>=0.85'. Repeat it for several.",
    ),
    "junit": (OutputFile | None, None, "Write the verdicts to this file as JUnit XML."),
    "summary": (OutputFile | None, None, "Write a short Markdown summary to this file."),
    "allow_key": (
        _Texts,
        None,
        "An environment variable that an experiment file may send to its servers. Repeat it for "
        "several.",
    ),
}
_COMMON |= _OPTIONS
_OUT_IF_ASKED = "A folder for the result and its report. Default: none, unless a model is asked."
# For a command whose docstring says nothing of its model.
_MODEL = (
    "A hub name (with @revision), folder, PEFT adapter, openai:NAME, anthropic:NAME or "
    "package.module:function."
)
_SEVERAL = " Repeat it for several."


@dataclass(frozen=True)
class Command:
    """The fields are those of `command`."""

    function: Callable[..., Any]
    study: Study
    name: str
    example: str = ""
    setting_names: tuple[str, ...] = ()
    settings_class: type[Settings] = Settings
    asks: bool = False
    saves: Saves = "if-asked"
    interrupted: str = ""
    spread: Spread | None = None
    options: tuple[str, ...] = ()

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """The function's own, after the session, and then those that every such command has."""
        hints = get_type_hints(self.function, localns={"Session": Any}, include_extras=True)
        _, *declared = inspect.signature(self.function).parameters.values()
        parameters = {p.name: Parameter.of(p, hints.get(p.name, str)) for p in declared}
        has_model = "model" in parameters and parameters["model"].use == "model"
        wanted = {"tokenizer": self.asks and has_model, "dry_run": self.asks}
        wanted |= {name: name in self.options for name in _OPTIONS}
        for name, (hint, default, _) in _COMMON.items():
            if wanted.get(name, self.saves != "never"):
                parameters[name] = Parameter.of(keyword(name, hint, default), hint)
        return parameters

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The fields of the settings that it takes. A parameter of the same name hides one."""
        taken = set(self.setting_names) - set(self.parameters)
        return {name: x for name, x in self.settings_class.model_fields.items() if name in taken}

    def signature(self) -> inspect.Signature:
        declared = inspect.signature(self.function)
        _, *parameters = declared.parameters.values()
        for name, (hint, default, _) in _COMMON.items():
            if name in self.parameters and name not in declared.parameters:
                parameters.append(keyword(name, hint, default))
        parameters += (keyword(name, x.annotation, x.default) for name, x in self.settings.items())
        return declared.replace(parameters=parameters)

    def docstring(self) -> str:
        """The function's own, with the help of each setting that its Args does not explain."""
        text = inspect.getdoc(self.function) or ""
        added = {name: help_ for name, (_, _, help_) in _COMMON.items() if name in self.parameters}
        if "out" in added and self.saves == "if-asked":
            added["out"] = _OUT_IF_ASKED
        added |= {name: setting.description for name, setting in self.settings.items()}
        lines = [f"    {x}: {help_}" for x, help_ in added.items() if f"\n    {x}:" not in text]
        model = self.parameters.get("model")
        if model and model.use == "model" and "\n    model:" not in text:
            lines.insert(0, f"    model: {_MODEL}{_SEVERAL if model.flag.repeats else ''}")
        return "\n".join([text, *(["", "Args:"] if lines and "Args:" not in text else []), *lines])

    def call(self, given: Mapping[str, Any]) -> Any:
        """`given` has parameters and settings by name."""

        def work(build: "Build | None") -> Any:
            if self.spread:
                return self.spread(self, given, build)
            return self.call_once(given, build=build)

        names = [name for name in BUILD_FLAGS if name in self.options]
        asked = {name: self.parameters[name].checked(given.get(name)) for name in names}
        if not any(asked.values()):
            return work(None)
        from measurand.session.build import conducted

        if isinstance(asked.get("require"), str):
            asked["require"] = [asked["require"]]
        return conducted(work, self.name, is_dry=bool(given.get("dry_run")), **asked)

    def call_once(self, given: Mapping[str, Any], **session_options: Any) -> Any:
        """In one `Session`, which takes the `session_options`."""
        from measurand.session import session as sessions

        settings = checked(self.settings_class, {x: given[x] for x in given if x in self.settings})
        arguments = {
            name: parameter.checked(given.get(name)) for name, parameter in self.parameters.items()
        }
        declared = inspect.signature(self.function).parameters
        common = {x: arguments.pop(x) for x in _COMMON if x in arguments and x not in declared}
        common = {x: common[x] for x in common if x not in _OPTIONS}
        if (tokenizer := common.pop("tokenizer", None)) is not None:
            if arguments["model"] is None:
                raise UsageError("tokenizer goes with a loaded transformers model. Give one.")
            arguments["model"] = (arguments["model"], tokenizer)
        call = CommandCall(self.name, self.parameters, arguments, settings, tuple(self.settings))

        def conduct(**changes: Any) -> Any:
            options = common | session_options | changes
            session = sessions.Session(call, self.study, self.saves, **options)
            with _few_collections():
                return session.conduct(lambda: self.function(session, **arguments))

        if (build := session_options.get("build")) and not common.get("dry_run"):
            build.check_before_probes(arguments.get("model"), lambda: conduct(dry_run=True))
        return conduct()


def command(
    study: Study,
    *,
    name: str = "",
    example: str = "",
    settings: Iterable[str] = (),
    settings_class: type[Settings] = Settings,
    asks: bool = False,
    saves: Saves = "if-asked",
    interrupted: str = "Repeat the command to go on from any cached replies.",
    spread: Spread | None = None,
    options: Iterable[str] = (),
) -> Callable[[Callable[..., R]], Callable[..., R]]:
    """Make a public function and a command of `function(session, ...)`.

    The function's parameters become the command's arguments and flags, with the help that the Args
    section of its docstring gives them.

    Args:
        study: Analyses and shows what the function gathers.
        name: On the command line, as in "gate run". Default: the study's name.
        example: A command line for `--help`.
        settings: The names of the settings that it takes, which are then in `session.settings`.
        settings_class: Where those are declared, if the study has some of its own.
        asks: Whether it can ask a model. It then takes `dry_run`, and `tokenizer` with a model.
        saves: When a run folder is written: "always", "never", or "if-asked", which is when a
            model was asked or `out` is given.
        interrupted: What to say after Ctrl-C.
        spread: For the built-in commands that take an experiment: what makes its runs.
        options: Those that it takes of "require", "junit", "summary" and "allow_key".
    """

    def decorate(function: Callable[..., R]) -> Callable[..., R]:
        declared = Command(
            function,
            study,
            name or study.name,
            example,
            tuple(settings),
            settings_class,
            asks,
            saves,
            interrupted,
            spread,
            tuple(options),
        )
        signature = declared.signature()

        @wraps(function)
        def public(*positional: Any, **keywords: Any) -> Any:
            if extra := keywords.keys() - signature.parameters.keys():
                raise unknown("setting", min(extra), signature.parameters)
            return declared.call(signature.bind(*positional, **keywords).arguments)

        public.__doc__ = declared.docstring()
        vars(public).update(__signature__=signature, command=declared)
        return public

    return decorate


def command_of(function: object) -> Command | None:
    declared = getattr(function, "command", None)
    return declared if isinstance(declared, Command) else None


def keyword(name: str, hint: Any, default: object) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=hint)


@contextmanager
def _few_collections() -> Iterator[None]:
    """Imports and trials make millions of lasting objects, which the collector would rescan."""
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
