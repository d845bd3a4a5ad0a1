"""Hand out ballots and take votes. Knows nothing of HTTP."""

import logging
import random
from collections.abc import Sequence
from itertools import combinations
from threading import Lock
from typing import Any

import polars as pl
from markdown_it import MarkdownIt

from measurand.analysis.ratings import rate_votes
from measurand.core.errors import UsageError
from measurand.core.phrases import some
from measurand.files.frames import as_frame
from measurand.runs.outputs import Outputs
from measurand.runs.preferences import style_of
from measurand.runs.vote_table import vote_table
from measurand.runs.votes import Votes
from measurand.voting.choosing import Matchup, Pair, Tally, from_sample, informative, pair_of

# With HTML off, tags stay text. Images and links would let a response reach other sites.
_MARKDOWN = MarkdownIt("js-default", {"html": False, "breaks": True}).disable(
    ["image", "link", "autolink", "reference"]
)

log = logging.getLogger(__name__)


class Booth:
    """With a `sample`, those comparisons alone are offered, each until it has a vote."""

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
        # Kept in memory too, so that neither a ballot nor the leaderboard reads the database.
        self._tally, self._rated = Tally(votes.ballots()), self._as_rated(votes.table())
        voted_on = {model for pair in self._tally.met for model in pair}
        if absent := sorted(voted_on - set(outputs.models)):
            log.warning(
                "%s has votes on %s, which is not served now. A model under a new name starts "
                "anew.",
                votes.path,
                some(absent),
            )
        self._lock, self._rng = Lock(), random.SystemRandom()
        self._board: dict[str, Any] | None = None

    def _as_rated(self, votes: pl.DataFrame) -> pl.DataFrame:
        return vote_table(as_frame(self.votes.path, votes))

    def _has(self, prompt: str, *models: str) -> bool:
        return all(model in self.outputs.responses.get(prompt, ()) for model in models)

    def ballot(self, voter: str) -> dict[str, Any] | None:
        """It has no names. An open one is offered again, so that reloading picks no other."""
        with self._lock:
            held = (
                offered
                for offered in self._tally.open.values()
                if offered["voter"] == voter
                and bool(offered["sampled"]) == (self.sample is not None)
                and self._has(offered["prompt_id"], offered["model_a"], offered["model_b"])
            )
            ballot = next(held, None) or self._offer(voter)
        if ballot is None:
            return None
        responses = self.outputs.responses[ballot["prompt_id"]]
        shown = {side: _MARKDOWN.render(responses[ballot[f"model_{side}"]]) for side in "ab"}
        return {"id": ballot["id"], "prompt": self.outputs.prompts[ballot["prompt_id"]], **shown}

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
            style = style_of(self.outputs.responses[choice.prompt_id][model])
            ballot |= {f"{name}_{side}": value for name, value in {"model": model, **style}.items()}
        ballot["id"] = self.votes.offer(ballot)
        self._tally.add(ballot)
        return ballot

    def vote(self, ballot: str, voter: str, winner: str) -> dict[str, str] | None:
        """The models' names, once the vote is on disk. None if it is not this voter's to cast."""
        with self._lock:
            if (cast := self.votes.cast(ballot, voter, winner)) is None:
                return None
            self._tally.add(cast)
            new = self._as_rated(pl.DataFrame([cast]).select("model_a", "model_b", "winner"))
            self._rated = pl.concat([self._rated, new], rechunk=True)
        return {"a": cast["model_a"], "b": cast["model_b"]}

    def leaderboard(self) -> dict[str, Any]:
        votes, board = self._rated, self._board
        if board is not None and board["votes"] == votes.height:
            return board
        rated = rate_votes(votes)
        rows = [
            {**e.by, "rating": e.value, "low": e.low, "high": e.high, "votes": e.n}
            for e in rated.estimates
            if e.name == "rating"
        ]
        notes = [f.message for f in rated.findings if f.code in ("disconnected", "few-votes")]
        self._board = board = {"votes": votes.height, "rows": rows, "notes": notes}
        return board
