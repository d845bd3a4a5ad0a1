"""An experiment file may be a stranger's, so only the user lets it import code or send a key."""

import logging
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from measurand.backends.endpoint.file import read_endpoint
from measurand.backends.endpoint.names import endpoint_path
from measurand.backends.endpoint.template import variables
from measurand.backends.function.names import is_import_name
from measurand.backends.kinds import ModelKind, kind_of
from measurand.backends.served.address import find_address
from measurand.bridge.tasks import PREFIX as LM_EVAL
from measurand.core.errors import UsageError
from measurand.core.phrases import listed
from measurand.core.settings import Settings
from measurand.session.experiment.plan import HELPERS
from measurand.session.models import helper_settings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Permissions:
    """`typed` are the settings that the user gave. `trusted_names` grows as names pass `vet`."""

    typed: Mapping[str, Any]
    may_import: bool
    keys: Collection[str]
    is_dry: bool
    trusted_names: set[str] = field(default_factory=set)

    def check_names(self, model: str, tasks: Sequence[str], settings: Mapping[str, Any]) -> None:
        """Before the tasks load, which is when they and the tools would be imported."""
        tools = settings.get("tools")
        if "tools" not in self.typed and isinstance(tools, str) and is_import_name(tools):
            self._check_import(tools)
        for task in tasks:
            # lm-eval runs the functions that a task's YAML file names.
            if task.startswith(LM_EVAL) and Path(task.removeprefix(LM_EVAL)).exists():
                self._check_import(task)
        if (
            self.typed.get("http_header")
            and "base_url" not in self.typed
            and settings.get("base_url")
        ):
            raise UsageError(
                f"--http-header would go to the server that the file names for {model}. Write the "
                "header there with ${VARIABLE} for its value, and pass --allow-key VARIABLE."
            )

    def vet(self, model: object, settings: Settings, judges: Sequence[object]) -> None:
        """Before any model of a run is opened. `judges` are those that its tasks name."""
        helpers = [getattr(settings, name) for name in HELPERS]
        typed = [self.typed.get(name) for name in HELPERS]
        for name in (model, *helpers, *judges):
            if not isinstance(name, str):
                continue
            kind, is_own = kind_of(name), name in typed
            if kind in (ModelKind.FUNCTION, ModelKind.PLUGIN) and not is_own:
                self._check_import(name)
            elif kind == ModelKind.ENDPOINT and not is_own and (path := endpoint_path(name)):
                self._check_keys(variables(read_endpoint(path).model_dump()), f"the URL in {path}")
            elif kind == ModelKind.SERVED:
                own = settings if name is model else helper_settings(name, model, settings)
                self._check_server(name, own)
            self.trusted_names.add(name)

    def _check_import(self, name: str) -> None:
        if not self.may_import:
            raise UsageError(
                f"{name} is Python code, and a name in a file never causes an import. If you trust "
                "that code, pass --allow-import."
            )

    def _check_server(self, name: str, settings: Settings) -> None:
        address = find_address(name, settings.base_url, settings.api_key_env, settings.http_header)
        if address.variable and not address.variable.isidentifier():
            raise UsageError("api_key_env takes the name of an environment variable, not the key.")
        self._check_keys(set(self._sent(settings, address.variable)), address.url)

    def _sent(self, settings: Settings, variable: str | None) -> Iterator[str]:
        """Less those for which the user named both the variable and the server."""
        typed = self.typed.get("api_key_env"), self.typed.get("base_url")
        if variable and not (all(typed) and typed == (variable, settings.base_url)):
            yield variable
        for value in () if "http_header" in self.typed else (settings.http_header or {}).values():
            yield from re.findall(r"\$\{(\w+)\}", value)

    def _check_keys(self, names: Collection[str], where: str) -> None:
        if not (missing := sorted(set(names) - set(self.keys))):
            return
        flags = " ".join(f"--allow-key {name}" for name in missing)
        message = (
            f"The file would send {listed(missing)} from your environment to {where}. If you "
            f"trust that server with it, pass {flags}."
        )
        if not self.is_dry:
            raise UsageError(message)
        log.warning("%s", message)
