import measurand
from measurand.cli.shared import Json, print_result


def tasks(as_json: Json = False) -> None:
    """List the tasks that can be run by name.

    Example: measurand tasks --json
    """
    print_result(measurand.list_tasks(), as_json=as_json)
