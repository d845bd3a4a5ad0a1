"""Cut a document into windows, so that each of its tokens is predicted once."""

from collections.abc import Iterator

from measurand.backends.local.jobs import ScoreJob, Tokens


def rolling_jobs(start: int, tokens: Tokens, *, window: int, stride: int) -> Iterator[ScoreJob]:
    """The first window follows `start`. Each later one is full, and predicts its last `stride`."""
    sequence, predicted = (start, *tokens), 0
    while predicted < len(tokens):
        end = min(len(tokens), predicted + (stride if predicted else window))
        context = sequence[max(0, end - window) : predicted + 1]
        yield ScoreJob(context, sequence[predicted + 1 : end + 1])
        predicted = end
