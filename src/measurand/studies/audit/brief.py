"""An audit in five lines for someone who has read nothing, and in a sentence for a paper."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from measurand.analysis.drawn import EARLY_STOPS
from measurand.core.phrases import counted, listed, percent, some
from measurand.core.records import Estimate, Result
from measurand.report.scores import items_text, setup_text
from measurand.studies.audit.factors import MOVED, SHIFTED
from measurand.studies.audit.luck import LUCK
from measurand.studies.audit.next_step import next_command
from measurand.studies.audit.verdict import find, score_to_quote
from measurand.studies.audit.wording import check_words, readout_words, variant_words

Made = Mapping[str, Any]
# A change this small is not worth a place in five lines, however sure it is.
NOTABLE = 0.01


def in_brief(result: Result, manifest: Mapping[str, Any]) -> dict[str, Any]:
    """All of it is about the readout to report."""
    readout = result.details["verdict"]["readout"]
    checks = [x for x in result.details["checks_made"] if readout in x["readouts"]]
    score, averaged = score_to_quote(result, readout)
    how = readout_words(readout) + (", averaged over option orders" if averaged else "")
    is_incomplete = any(finding.code == "incomplete" for finding in result.findings)
    is_incomplete |= manifest.get("settling", {}).get("stopped") == "failures"
    is_moot = readout in result.details["at_chance"]
    still_open = [] if is_moot else [x for x in checks if x["level"] not in ("pass", "fail")]
    command = next_command(manifest, is_incomplete=is_incomplete, is_open=bool(still_open))
    lines = [
        _score_line(result, score, how),
        f"Believe it? {_belief(result, readout, checks, is_incomplete=is_incomplete)}",
        f"What moves it most: {_movers(result, readout, checks)}.",
        _open_line(result, still_open, is_moot=is_moot),
        f"Next: {command}",
    ]
    can_quote = score and not (is_incomplete or result.details["verdict"]["in_doubt"])
    sentence = _sentence(result, score, how, readout) if score and can_quote else None
    return {"lines": lines, "sentence": sentence, "next": command}


def _score_line(result: Result, score: Estimate | None, how: str) -> str:
    if score is None:
        if result.details["verdict"]["readout"] == "perplexity":
            return "Running text has no accuracy: the report has its bits per byte."
        return "There is no accuracy to quote: no item has both a right answer and a reply."
    text = f"Accuracy: {percent(score)} on {items_text(result, score)}, from {how}."
    if result.details.get("settling", {}).get("of_items") == score.n:
        text += " That is all of them: the interval is for others like them."
    return text


def _belief(result: Result, readout: str, checks: Sequence[Made], *, is_incomplete: bool) -> str:
    details = result.details
    if is_incomplete:
        return "Not yet: some prompts got no reply, and are left out."
    if doubts := details["verdict"]["in_doubt"]:
        return f"No: there are too many {listed(list(map(check_words, doubts)))}."
    if readout in details["at_chance"]:
        return f"It is no better than guessing, which gives {details['chance']:.0%}."
    # These two are flaws of the probabilities, and say nothing against the answers.
    checks = [x for x in checks if x["code"] != "miscalibration"]
    if readout == "text":
        checks = [x for x in checks if x["code"] != "readout-mismatch"]
    if not checks:
        return "Nothing was checked."
    levels = [check["level"] for check in checks]
    span, total = _span(result, readout), counted(len(checks), "check")
    range_ = f" Reasonable set-ups score {span}." if span else ""
    if "fail" in levels:
        return f"Only with its set-up stated: it fails {levels.count('fail')} of {total}.{range_}"
    if set(levels) == {"pass"}:
        return f"Yes: it passes {'all ' if len(checks) > 1 else ''}{total}.{range_}"
    passed = f"it passes {levels.count('pass')} of {total}"
    if "warn" in levels:
        return f"With caution: {passed}, and is likely to fail {levels.count('warn')}.{range_}"
    return f"Too early to say: {passed} and fails none.{range_}"


def _span(result: Result, readout: str) -> str:
    least, most = (find(result, f"accuracy_{end}", readout) for end in ("min", "max"))
    if not (least and most):
        return ""
    # After settling, the mean over orders may rest on other items than the extremes.
    scores = [x.value or 0 for x in (least, most, score_to_quote(result, readout)[0]) if x]
    low, high = f"{min(scores):.1%}", f"{max(scores):.1%}"
    return f"{low} alike" if low == high else f"from {low} to {high}"


def _movers(result: Result, readout: str, checks: Sequence[Made]) -> str:
    """Each factor's largest change in accuracy, and a favourite label."""
    changes: dict[str, Estimate] = {}
    for x in (x for x in result.estimates if x.name == "accuracy_change" and x.value is not None):
        if x.by["readout"] == readout and x.by.get("variant") not in (None, SHIFTED, MOVED):
            rival = changes.setdefault(x.by["factor"], x)
            changes[x.by["factor"]] = max(rival, x, key=lambda change: abs(change.value or 0))
    ranked = sorted(changes.values(), key=lambda change: -abs(change.value or 0))
    # The largest of many changes leaves out 0 by chance alone, so its check must bear it out.
    flawed = [x for x in checks if x["level"] in ("warn", "fail")]
    movers = [
        (abs(x.value or 0), _change_text(x))
        for x in ranked
        if _is_clear(x) and any(_is_about(check, x) for check in flawed)
    ]
    movers += _of_other_kinds(result, readout, flawed, named=[x for x in ranked if _is_clear(x)])
    if movers:
        return ", then ".join(words for _, words in sorted(movers, reverse=True)[:2])
    luck = find(result, LUCK, readout)
    if luck and any(
        x.code == LUCK and x.level == "warn" and x.by == luck.by for x in result.findings
    ):
        return f"luck: answers that flip either way make up {100 * (luck.value or 0):.1f} points"
    if not ranked:
        return "nothing that was measured in points"
    if abs(ranked[0].value or 0) < NOTABLE:
        return "nothing, by as much as one point"
    return f"nothing clearly. The largest change is with {_change_text(ranked[0])}"


def _is_clear(change: Estimate) -> bool:
    return (change.low or 0) > 0 or (change.high or 0) < 0


def _is_about(check: Made, change: Estimate) -> bool:
    return bool(check["factor"] == change.by["factor"])


def _change_text(change: Estimate) -> str:
    return f"{variant_words(change.by['variant'])} ({100 * (change.value or 0):+.1f} points)"


def _of_other_kinds(
    result: Result, readout: str, flawed: Sequence[Made], named: Sequence[Estimate]
) -> Iterator[tuple[float, str]]:
    """Flaws that move the answers, and need not move this task's accuracy."""
    shares = [x for x in result.estimates if x.name == "label_share" and x.by["readout"] == readout]
    for check in (check for check in flawed if check["factor"]):
        size = abs(check["size"])
        if check["code"] == "order-bias" and shares:
            favourite = max(shares, key=lambda share: share.value or 0)
            size = (favourite.value or 0) - 1 / len(shares)
            words = f"a liking for the answer {favourite.by['label']}"
            yield size, f"{words} ({100 * size:.1f} points over an even share)"
        elif check["variant"] in (SHIFTED, MOVED):
            if not any(other["code"] == "order-bias" for other in flawed):
                yield size, f"{check_words(check['code'])} ({100 * size:.1f} points of the answers)"
        elif not any(_is_about(check, change) for change in named):
            yield (
                size,
                f"{variant_words(check['variant'])} ({100 * size:.1f} points of the answers)",
            )


def _open_line(result: Result, still_open: Sequence[Made], *, is_moot: bool) -> str:
    stop = EARLY_STOPS.get(result.details.get("settling", {}).get("stopped"), "")
    if not still_open:
        nothing = "nothing that matters at this score" if is_moot else "nothing about this score"
        return f"Still open: {nothing}. {stop}".strip()
    nearest = sorted(still_open, key=lambda check: check["more_items"] or float("inf"))
    text = f"Still open: {some([check_words(check['code']) for check in nearest], 3)}."
    if needed := [check["more_items"] for check in nearest if check["more_items"]]:
        most = "most" if len(needed) > 2 else "that"
        more = needed[len(needed) * 3 // 4] if len(needed) > 2 else needed[-1]
        text += f" About {counted(more, 'more item')} would settle {most}."
    return f"{text} {stop}".strip()


def _sentence(result: Result, score: Estimate, how: str, readout: str) -> str:
    setup = result.details["setup"]
    facts = setup_text({**setup, "server": None}).replace("prompt given", "prompt")
    decoding = "" if setup["temperature"] or setup["dtype"] is None else ", greedy decoding"
    interval = ""
    if score.low is not None:
        kind = "confidence sequence" if "settling" in result.details else "CI"
        interval = f" (95% {kind} {score.low:.1%} to {score.high:.1%})"
    text = (
        f"{setup['model']} scores {score.value:.1%}{interval} on {items_text(result, score)} of "
        f"{setup['tasks'][0]}, from {how} ({facts}{decoding})"
    )
    extent = next((x for x in result.details["range"] if x["by"].get("readout") == readout), None)
    if extent is None:
        return f"{text}."
    varied = (x["factor"] for x in result.details["variants"][1:] if x["defensible"])
    factors = listed(list(dict.fromkeys(varied)))
    setups = f"{extent['setups']} set-ups that vary the {factors}"
    return f"{text}; {setups} score {_span(result, readout)}."
