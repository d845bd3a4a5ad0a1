import measurand
from measurand.cli.shared import Json, print_result


def tasks(as_json: Json = False) -> None:
    """List the tasks that can be run by name."""
    print_result(measurand.list_tasks(), as_json=as_json)
