"""Hand out ballots on pairs of responses, and take votes. Knows nothing of HTTP."""

import logging
import random
from collections.abc import Sequence
from itertools import combinations
from threading import Lock
from typing import Any

import polars as pl

from measurand.analysis.ratings import rate_votes
from measurand.core.errors import UsageError
from measurand.core.phrases import counted, some
from measurand.files.frames import as_frame
from measurand.report.formatted import formatted
from measurand.report.ratings import unbeaten_lines
from measurand.runs.outputs import Outputs, text_id
from measurand.runs.preferences import style_of
from measurand.runs.vote_table import vote_table
from measurand.runs.votes import Votes
from measurand.voting.choosing import (
    Ballot,
    Matchup,
    Pair,
    Tally,
    from_sample,
    informative,
    matchup_of,
    pair_of,
)

log = logging.getLogger(__name__)


class Booth:
    """With a `sample`, those comparisons alone are offered, each until it has a vote."""

    choices = ("model_a", "model_b", "tie", "both_bad")

    def __init__(
        self, outputs: Outputs, votes: Votes, sample: Sequence[Matchup] | None = None
    ) -> None:
        self.outputs, self.votes, self.sample = outputs, votes, sample
        self.prompts: dict[Pair, list[str]] = {}
        for prompt, responses in outputs.responses.items():
            for a, b in combinations(responses, 2):
                self.prompts.setdefault(pair_of(a, b), []).append(prompt)
        if not self.prompts:
            raise UsageError("No prompt has responses of two models. They are matched by its text.")
        for prompt, pair in sample or ():
            if not self._has(prompt, *pair):
                raise UsageError(
                    f"The sample names {pair[0]} and {pair[1]} on the prompt {prompt}, which these "
                    "responses lack. Serve the runs or files that were judged."
                )
        self._lock, self._rng = Lock(), random.SystemRandom()
        self._load()
        self._warn_of_changes()

    def _load(self) -> None:
        """Kept in memory too, so that neither a ballot nor the leaderboard reads the database."""
        self._tally = Tally(x for x in self.votes.ballots() if not self._has_changed(x))
        self._rated = self._as_rated(self.votes.table())
        self._board: dict[str, Any] | None = None

    def _warn_of_changes(self) -> None:
        path, voted_on = self.votes.path, {model for pair in self._tally.met for model in pair}
        if absent := sorted(voted_on - set(self.outputs.models)):
            log.warning(
                "%s has votes on %s, which is not served now. A model under a new name starts "
                "anew.",
                path,
                some(absent),
            )
        if changed := self._rated.height - self._tally.met.total():
            log.warning(
                "%s has %s on responses that have since changed. Those pairs are asked again. "
                "The ratings count both, so give a changed model a new name or a new --votes.",
                path,
                counted(changed, "vote"),
            )

    def _as_rated(self, votes: pl.DataFrame) -> pl.DataFrame:
        return vote_table(as_frame(self.votes.path, votes))

    def _has(self, prompt: str, *models: str) -> bool:
        return all(model in self.outputs.responses.get(prompt, ()) for model in models)

    def _has_changed(self, ballot: Ballot) -> bool:
        responses = self.outputs.responses.get(ballot["prompt_id"], {})
        for side in "ab":
            text, shown = responses.get(ballot[f"model_{side}"]), ballot[f"text_{side}"]
            # Votes of format 1 have only the lengths.
            if text and (shown != text_id(text) if shown else ballot[f"chars_{side}"] != len(text)):
                return True
        return False

    def progress(self) -> dict[str, int] | None:
        if self.sample is None:
            return None
        return {"left": len(set(self.sample) - self._tally.settled), "of": len(self.sample)}

    def ballot(self, voter: str) -> dict[str, Any] | None:
        """It has no names. An open one is offered again, so that reloading picks no other."""
        with self._lock:
            held = (x for x in self._tally.open.values() if x["voter"] == voter and self._is_due(x))
            ballot = next(held, None) or self._offer(voter)
        return self._shown(ballot) if ballot else None

    def _is_due(self, ballot: Ballot) -> bool:
        prompt, pair = matchup = matchup_of(ballot)
        if self.sample is None:
            return not ballot["sampled"] and self._has(prompt, *pair)
        return bool(ballot["sampled"]) and matchup in set(self.sample) - self._tally.settled

    def _shown(self, ballot: Ballot) -> dict[str, Any]:
        prompt = ballot["prompt_id"]
        shown: dict[str, Any] = {"id": ballot["id"], "prompt": self.outputs.prompts[prompt]}
        for side, model in (("a", ballot["model_a"]), ("b", ballot["model_b"])):
            shown[f"raw_{side}"] = text = self.outputs.responses[prompt][model]
            shown[side] = formatted(text)
            turns = self.outputs.turns.get((prompt, model), ())
            shown[f"turns_{side}"] = [(user, formatted(reply)) for user, reply in turns]
        return shown

    def _offer(self, voter: str) -> dict[str, Any] | None:
        if self.sample is None:
            choice = informative(self.prompts, self._tally, voter, self._rng)
        else:
            choice = from_sample(self.sample, self._tally, voter, self._rng)
        if choice is None:
            return None
        ballot: dict[str, Any] = {
            "prompt_id": choice.prompt_id,
            "prompt": self.outputs.prompts[choice.prompt_id],
            "voter": voter,
            "winner": None,
            "probability": choice.probability,
            "sampled": int(self.sample is not None),
        }
        for side, model in zip("ab", self._rng.sample(choice.models, 2), strict=True):
            text = self.outputs.responses[choice.prompt_id][model]
            own = {"model": model, "text": text_id(text), **style_of(text)}
            ballot |= {f"{name}_{side}": value for name, value in own.items()}
        ballot["id"] = self.votes.offer(ballot)
        self._tally.add(ballot)
        return ballot

    def vote(self, ballot: str, voter: str, winner: str) -> dict[str, str] | None:
        """The models' names, once the vote is on disk. The same vote again changes nothing.

        None if the ballot is another voter's, or holds another vote.
        """
        with self._lock:
            if cast := self.votes.cast(ballot, voter, winner):
                if not self._has_changed(cast):
                    self._tally.add(cast)
                new = self._as_rated(pl.DataFrame([cast]).select("model_a", "model_b", "winner"))
                self._rated = pl.concat([self._rated, new], rechunk=True)
            cast = cast or self.votes.find(ballot, voter, winner)
        return {"a": cast["model_a"], "b": cast["model_b"]} if cast else None

    def undo(self, ballot: str, voter: str) -> dict[str, Any] | None:
        """The ballot, open again. None if it is another voter's, or no longer served."""
        with self._lock:
            found = self.votes.find(ballot, voter)
            if not found or self._has_changed(found):
                return None
            if not self._has(found["prompt_id"], found["model_a"], found["model_b"]):
                return None
            self.votes.withdraw(ballot)
            self._load()
        return self._shown(found)

    def leaderboard(self) -> dict[str, Any]:
        with self._lock:
            votes, board = self._rated, self._board
        if board is not None and board["votes"] == votes.height:
            return board
        rated = rate_votes(votes)
        rows = [
            {**e.by, "rating": e.value, "low": e.low, "high": e.high, "votes": e.n}
            for e in rated.estimates
            if e.name == "rating"
        ]
        notes = unbeaten_lines(rated.details["unbeaten"])
        notes += [f.message for f in rated.findings if f.code in ("disconnected", "few-votes")]
        board = {"votes": votes.height, "rows": rows, "notes": notes}
        with self._lock:
            self._board = board if votes is self._rated else None
        return board
