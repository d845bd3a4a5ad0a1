"""The names, parameters, commands, flags and routes of commit 78af239 are all still offered."""

import polars as pl
import pytest

import measurand
from tests.released import stored, surface
from tests.released.comparing import differences
from tests.released.voting import voting_page

RELEASED = stored.recorded("surface")


def newly_required(released, now):
    """Those that an old call would lack."""
    return [
        name
        for name, facts in now.items()
        if name not in released and "default" not in facts and "var_" not in facts.get("kind", "")
    ]


@pytest.fixture(scope="module")
def commands():
    return surface.commands()


@pytest.mark.parametrize("name", RELEASED["names"])
def test_a_public_name_takes_what_it_took(name):
    assert name in measurand.__all__ or name == "TreeLM"
    released, now = RELEASED["names"][name], surface.of_name(name)
    assert differences(released, now) == []
    assert newly_required(released.get("parameters", {}), now.get("parameters", {})) == []
    for method, parameters in released.get("methods", {}).items():
        assert newly_required(parameters, now["methods"][method]) == []


@pytest.mark.parametrize("name", RELEASED["commands"])
def test_a_command_takes_what_it_took(name, commands):
    released, now = RELEASED["commands"][name], commands[name]
    # A flag that took one value may come to take several.
    changes = differences(released, now)
    assert [x for x in changes if not x.endswith("/repeats was False, and is True")] == []
    for part in ("arguments", "flags"):
        assert newly_required(released[part], now[part]) == []


def test_the_voting_page_keeps_its_routes_and_knows_its_voters():
    stored.restore()
    with voting_page(
        "responses.jsonl", "--votes", "new.sqlite", "--token", "a-made-up-token"
    ) as page:
        assert page.get("/").status_code == 401
        assert page.get("/?token=a-made-up-token").status_code == 303
        assert (
            page.cookies["measurand_access"]
            == "fec91b0420996a900ca728eea8b37a54bc8208d2108b18a7f09bcf6b04c6355c"
        )
        for route, kind in {"/": "html", "/vote.js": "javascript", "/vote.css": "css"}.items():
            assert (
                page.get(route)
                .raise_for_status()
                .headers["content-type"]
                .startswith(f"text/{kind}")
            )
        page.cookies.set("measurand_voter", "a-returning-voter")
        ballot = page.post("/ballot", json={}).json()["ballot"]
        assert ballot.keys() >= {"id", "prompt", "a", "b"}
        vote = {"ballot": ballot["id"], "winner": "tie"}
        assert page.post("/vote", json=vote).json().keys() >= {"a", "b"}
        # The release also refused the same vote sent again, which told a voter that it was lost.
        assert page.post("/vote", json=vote | {"winner": "model_a"}).status_code == 409
        assert page.get("/leaderboard").json().keys() >= {"votes", "rows", "notes"}
    measurand.arena_export("new.sqlite", "new.csv")
    assert pl.read_csv("new.csv")["voter"].to_list() == ["v063bf0cacef"]
