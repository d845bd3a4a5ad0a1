"""Hand out ballots and take votes. Knows nothing of HTTP."""

import random
from collections.abc import Mapping, Sequence
from itertools import combinations
from threading import Lock
from typing import Any

from markdown_it import MarkdownIt

from measurand.errors import UsageError
from measurand.frames import as_frame
from measurand.runs.outputs import Outputs
from measurand.runs.preferences import style_of
from measurand.runs.votes import Votes
from measurand.studies.arena import rating
from measurand.studies.arena.choosing import Pair, from_sample, informative, pair_of
from measurand.studies.arena.votes import vote_table

# With HTML off, tags stay text. Images and links would let a response reach other sites.
_MARKDOWN = MarkdownIt("js-default", {"html": False, "breaks": True}).disable(
    ["image", "link", "autolink", "reference"]
)


class Booth:
    """With a `sample`, those comparisons alone are offered, each until it has a vote."""

    def __init__(
        self, outputs: Outputs, votes: Votes, sample: Sequence[tuple[str, Pair]] | None = None
    ) -> None:
        self.outputs, self.votes, self.sample = outputs, votes, sample
        self.prompts: dict[Pair, list[str]] = {}
        for prompt, own in outputs.responses.items():
            for a, b in combinations(own, 2):
                self.prompts.setdefault(pair_of(a, b), []).append(prompt)
        if not self.prompts:
            raise UsageError("No prompt has responses of two models. They are matched by its text.")
        for prompt, pair in sample or ():
            if not self._has(prompt, *pair):
                raise UsageError(
                    f"The sample names {pair[0]} and {pair[1]} on the prompt {prompt}, which these "
                    "responses lack. Serve the runs or files that were judged."
                )
        # Kept in memory too, so that a ballot does not cost a reading of every vote.
        self._ballots = {ballot["id"]: ballot for ballot in votes.ballots()}
        self._lock, self._rng = Lock(), random.SystemRandom()
        self._board: dict[str, Any] | None = None

    def _has(self, prompt: str, *models: str) -> bool:
        return all(model in self.outputs.responses.get(prompt, ()) for model in models)

    def ballot(self, voter: str) -> dict[str, Any] | None:
        """It has no names. An open one is offered again, so that reloading picks no other."""
        with self._lock:
            ballots = list(self._ballots.values())
            held = (
                own
                for own in ballots
                if own["voter"] == voter
                and not own["winner"]
                and bool(own["sampled"]) == (self.sample is not None)
                and self._has(own["prompt_id"], own["model_a"], own["model_b"])
            )
            ballot = next(held, None) or self._offer(voter, ballots)
        if ballot is None:
            return None
        responses = self.outputs.responses[ballot["prompt_id"]]
        shown = {side: _MARKDOWN.render(responses[ballot[f"model_{side}"]]) for side in "ab"}
        return {"id": ballot["id"], "prompt": self.outputs.prompts[ballot["prompt_id"]], **shown}

    def _offer(self, voter: str, ballots: Sequence[Mapping[str, Any]]) -> dict[str, Any] | None:
        if self.sample is None:
            choice = informative(self.prompts, ballots, voter, self._rng)
        else:
            choice = from_sample(self.sample, ballots, voter, self._rng)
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
        self._ballots[ballot["id"]] = ballot
        return ballot

    def vote(self, ballot: str, voter: str, winner: str) -> dict[str, str] | None:
        """The models' names, once the vote is on disk. None if it is not this voter's to cast."""
        with self._lock:
            if (cast := self.votes.cast(ballot, voter, winner)) is None:
                return None
            self._ballots[ballot], self._board = dict(cast), None
        return {"a": cast["model_a"], "b": cast["model_b"]}

    def leaderboard(self) -> dict[str, Any]:
        with self._lock:
            if self._board is not None:
                return self._board
            votes = self.votes.table()
        found = rating.analyse(vote_table(as_frame(self.votes.path, votes)))
        rows = [
            {**e.by, "rating": e.value, "low": e.low, "high": e.high, "votes": e.n}
            for e in found.estimates
            if e.name == "rating"
        ]
        notes = [f.message for f in found.findings if f.code in ("disconnected", "few-votes")]
        board = {"votes": votes.height, "rows": rows, "notes": notes}
        with self._lock:
            current = sum(bool(own["winner"]) for own in self._ballots.values()) == votes.height
            self._board = board if current else None
        return board
