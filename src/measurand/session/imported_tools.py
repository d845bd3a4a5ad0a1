"""The setting `tools`, where it names Python objects."""

from measurand.backends.function.names import import_function, is_import_name
from measurand.core.settings import InMemory, Settings


def with_imported_tools(settings: Settings) -> Settings:
    """Only the user's own call gets here with such a name: `rerun` takes none from a manifest."""
    if not (isinstance(settings.tools, str) and is_import_name(settings.tools)):
        return settings
    return settings.model_copy(update={"tools": InMemory(import_function(settings.tools))})
