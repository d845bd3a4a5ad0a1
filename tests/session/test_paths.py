"""Every command takes what a notebook holds, and says what it takes when it gets something else."""

import pytest

import measurand
from measurand import studies
from tests.fakes import Fair, questions

INPUTS = [
    (command, parameter.name)
    for study in studies.BUILT_IN
    for command in studies.commands_of(study)
    for parameter in command.parameters.values()
    if parameter.use == "input" and parameter.is_required
]


@pytest.mark.parametrize(("command", "name"), INPUTS, ids=[f"{c.name}-{x}" for c, x in INPUTS])
def test_a_wrong_type_is_refused_with_what_is_accepted(command, name):
    required = [parameter for parameter in command.parameters.values() if parameter.is_required]
    given = {x.name: Fair() if x.use == "model" else "a.csv" for x in required}
    with pytest.raises(measurand.UsageError, match=r"(takes .*path|A task is).* float"):
        command.call(given | {name: 0.5})


def test_a_result_stands_for_its_folder_even_after_another_run_took_its_place():
    results = [measurand.run(questions(), Fair(knows), out="same") for knows in (0, 1)]
    assert measurand.compare(iter(results)).estimate("difference", readout="text").value == -1
