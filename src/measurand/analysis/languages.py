"""Responses in a language that the reader does not know."""

from collections import Counter
from collections.abc import Iterator

import polars as pl
from babel import Locale

from measurand.analysis.estimates import By
from measurand.answers.languages import languages
from measurand.answers.thinking import without_thinking
from measurand.answers.unknown_language import unknown_language
from measurand.core.phrases import counted, listed, some
from measurand.core.records import Finding

SAMPLE = 500
# A language with less of the responses may be the identifier's error, or a quotation.
LEAST_SHARE = 0.02


def unknown_languages(rows: pl.DataFrame, by: By) -> Iterator[Finding]:
    """`rows` are one readout's, and our rules read their responses."""
    responses = rows["response"].drop_nulls()
    sample = responses.sample(min(SAMPLE, len(responses)), seed=0)
    codes = (unknown_language(without_thinking(response) or "") for response in sample)
    least = max(LEAST_SHARE * len(sample), min(2, len(sample)))
    counts = {code: n for code, n in Counter(filter(None, codes)).most_common() if n >= least}
    if not counts:
        return
    total, among = sum(counts.values()), counted(len(sample), "response")
    if len(sample) < len(responses):
        among += f" drawn from {len(responses):,}"
    names = some([Locale("en").languages.get(code, code) for code in counts])
    known = listed(sorted(language["name"] for language in languages().values()))
    message = (
        f"{total:,} of {among} {'is' if total == 1 else 'are'} in {names}, which the reader does "
        "not know. It finds digits, option letters and the key's own words there, but does not "
        'understand negation, refusals, phrases such as "the answer is", or local number formats, '
        "so the score may be wrong either way. Read some of them in the report, or ask for the "
        f"answer alone. The reader knows {known}."
    )
    yield Finding("unknown-language", "warn", dict(by), message)
