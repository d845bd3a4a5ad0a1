from pathlib import Path

import pytest

import measurand
from measurand import UsageError
from tests.fakes import levels

EXAMPLES = Path(__file__).parents[3] / "examples/populations"
STUDIES = {
    "survey": ("travel", {"limit": 2}),
    "personality": ("habits", {"personas": 0}),
    "risk": ("gym", {"question": "Will they leave?", "label": "left", "limit": 4}),
}


def ask(study, server, **more):
    file, options = STUDIES[study]
    path = EXAMPLES / f"{file}_model_written.csv"
    return getattr(measurand, study)(path, server.name, base_url=server.url, **options, **more)


@pytest.mark.parametrize("study", STUDIES)
def test_top_log_probabilities_are_enough(serve, study):
    result = ask(study, serve("openai"))
    assert result.estimate("label_mass").value == pytest.approx(0.95)
    assert result.estimate("answer_rate").value == 1


@pytest.mark.parametrize("study", STUDIES)
def test_a_server_without_them_is_read_by_what_it_writes(serve, study):
    server = serve("anthropic-new")
    result = ask(study, server)
    assert levels(result, "readout-dropped") == ["undetermined"]
    # The mock picks an option, and answers anything else by counting.
    assert result.estimate("answer_rate").value == (study != "risk")
    with pytest.raises(UsageError, match="Use --readout"):
        ask(study, server, readout="first-token")


@pytest.mark.parametrize("study", STUDIES)
def test_a_dry_run_sends_nothing(serve, study):
    server = serve("openai")
    assert ask(study, server, dry_run=True).details["cost"]["requests"] > 0
    assert not server.log
