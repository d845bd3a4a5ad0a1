"""How a command was called, as its manifest records that for `rerun`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measurand.core.hashes import file_hash
from measurand.core.settings import InMemory, Settings
from measurand.session.parameters import IN_MEMORY, Parameter


@dataclass(frozen=True)
class CommandCall:
    """`arguments` are those of the command's own `parameters`."""

    command: str
    parameters: Mapping[str, Parameter]
    arguments: Mapping[str, Any]
    settings: Settings
    setting_names: tuple[str, ...]

    def recorded(self) -> dict[str, Any]:
        """The files that a command writes for the user are no part of what it measures."""
        arguments = {
            name: self.parameters[name].recorded(value)
            for name, value in self.arguments.items()
            if self.parameters[name].use != "output"
        }
        settings = self.settings.model_dump(exclude_defaults=True)
        return {"command": self.command, "arguments": arguments, "settings": settings}

    def file_hashes(self) -> dict[str, str]:
        paths = []
        for name, recorded in self.recorded()["arguments"].items():
            takes = self.parameters[name].takes
            if takes and takes.use == "input" and takes.hashed and recorded != IN_MEMORY:
                paths += recorded if isinstance(recorded, list) else [recorded]
        files = [Path(path).expanduser() for path in paths if isinstance(path, str)]
        return {str(file): file_hash(file) for file in files if file.is_file()}

    def has_inputs_in_memory(self) -> bool:
        if any(isinstance(value, InMemory) for _, value in self.settings):
            return True
        arguments = self.recorded()["arguments"].items()
        return any(x == IN_MEMORY and self.parameters[name].use != "model" for name, x in arguments)
