"""Read a sheet that people have marked, and hold it to the run that it was drawn from."""

import re
import unicodedata
from pathlib import Path

import polars as pl

from measurand.core.errors import UsageError
from measurand.core.phrases import counted, shortened
from measurand.core.records import Finding
from measurand.files.frames import ROW, Frame, as_frame, read_frame
from measurand.files.sources import hash_of, is_folder, source_of
from measurand.report.text import spelled_out
from measurand.runs import folder, votes
from measurand.session import mark_sheet
from measurand.session.grader_check import PASS_MARK
from measurand.session.mark_sheet import MARK, STAMP, Stamp
from measurand.session.session import Session

# With the words in which spreadsheets of other languages save TRUE and FALSE.
RIGHT = (
    "yes y 1 true t right correct ok pass + ✓ ✔ ☑ ✅ 👍 ○ ja oui si sí sim да 是 对 はい 예 "
    "wahr vrai verdadero verdadeiro vero waar истина richtig"
)
WRONG = (
    "no n 0 false f wrong incorrect fail ☐ 👎 nein non não нет 否 错 いいえ 아니오 "
    "falsch faux falso onwaar ложь"
)
CROSSES = ("x", "\N{MULTIPLICATION SIGN}", "✗", "✘", "❌")
UNMARKED = ("", "?", "-", "n/a", "#n/a", "na", "nan", "null", "none", "skip", "unsure")
MARKS = dict.fromkeys(RIGHT.split(), 1.0) | dict.fromkeys(WRONG.split(), 0.0)
# Crosses and blanks alone are taken as ticks only if the reader then agrees this often.
LEAST_AGREEMENT = 0.75
# What a spreadsheet may take for a number, a date or a truth value, and rewrite: 1/2 as 02-Jan.
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_VALUE = re.compile(rf"(?=.*\d)(?:[\d\W]|{_MONTH}|[ap]m|e){{1,30}}|true|false", re.IGNORECASE)
KEPT = ("model", "task", "readout", "item", "id", "certainty", "score")


def marked_responses(session: Session, run: object, marks: object) -> pl.DataFrame:
    """The run's scored responses, with `is_drawn`, and `human`: 1, 0, or null for no mark."""
    place, source, settings = source_of(run), source_of(marks, "marks"), session.settings
    if not is_folder(place):
        raise UsageError(
            f"--marks goes with the run folder that the sheet was drawn from, and {place} is none. "
            "For a table of responses, name the folder that 'score' wrote."
        )
    responses = mark_sheet.markable(folder.read_scores(place).observations)
    if isinstance(source, Path) and source.suffix.lower() in votes.SUFFIXES:
        if (marked := votes.Votes(source).marks()).is_empty():
            raise UsageError(f"{source} has no marks. 'arena serve RUN --mark N' collects them.")
        sheet = as_frame(source, marked)
    else:
        sheet = read_frame(
            source, mark_sheet.WIDTHS, sheet=settings.sheet, encoding=settings.encoding
        )
    drawn = _drawn(sheet, responses, str(place))
    ids = sheet.text(sheet.need("id")).str.to_lowercase()
    sheet.reject(~ids.is_in(drawn), sheet.need("id"), "which is no response of this draw")
    _check_texts(sheet, ids, responses)
    words = _words(sheet, ids)
    accepted = dict(responses.select("id", pl.col("score") >= PASS_MARK).iter_rows())
    in_order = {id_: words[id_] for id_ in drawn if id_ in words}
    human = _as_numbers(session, str(source), in_order, accepted)
    session.record(file=str(place), marks=str(source), data_hash=hash_of(source))
    return responses.select(
        *KEPT,
        is_drawn=pl.col("id").is_in(drawn),
        human=pl.col("id").replace_strict(human, default=None, return_dtype=pl.Float64),
        trial=pl.int_range(pl.len()),
    )


def _drawn(sheet: Frame, responses: pl.DataFrame, run: str) -> list[str]:
    """In the order drawn. Sheets of several draws may be joined."""
    if not (column := sheet.find(STAMP)):
        raise UsageError(
            f"{sheet.header.path} has no column {STAMP!r}, which says what it was drawn from. "
            "Mark the file that 'measurand score RUN --draw N --write FILE' writes."
        )
    stamps, expected = dict[Stamp, None](), mark_sheet.fingerprint(responses)
    for row, text in sheet.cells.select(ROW, column).iter_rows():
        try:
            stamp = Stamp.parse(text)
        except ValueError as error:
            raise sheet.header.error(row, f"{error}.") from None
        if stamp.responses != expected:
            raise sheet.header.error(
                row,
                f"it was drawn from another run than {run}, or the responses or keys have changed "
                "since. Name the run that it was drawn from, or draw a new sheet.",
            )
        stamps[stamp] = None
    draws = (mark_sheet.drawn_ids(responses, stamp) for stamp in stamps)
    return list(dict.fromkeys(id_ for draw in draws for id_ in draw))


def _check_texts(sheet: Frame, ids: pl.Series, responses: pl.DataFrame) -> None:
    rows = responses.filter(pl.col("id").is_in(ids.to_list())).iter_rows(named=True)
    written = {row["id"]: mark_sheet.shown(row) for row in rows}
    for name in ("response", "question"):
        column = sheet.need(name)
        for row, id_, cell in zip(sheet.text(ROW), ids, sheet.text(column), strict=True):
            if _has_changed(spelled_out(written[id_][name]), cell):
                raise sheet.header.error(
                    row,
                    f"the {name} is {shortened(cell, 60)!r}, and that of {id_} in the run is "
                    f"{shortened(written[id_][name], 60)!r}. Was the cell edited, or were some "
                    "columns sorted without the others? Restore it, and check the mark.",
                )


def _has_changed(written: str, cell: str) -> bool:
    """By letters and digits, since saving a sheet changes its spaces and quotes."""
    if all(re.fullmatch(r"-?\d{1,11}", text) for text in (written, cell)):
        return int(written) != int(cell)
    if _VALUE.fullmatch(written):
        return False
    # A legacy encoding puts a question mark for each character that it lacks.
    ignored = r"[^a-z0-9]" if cell.count("?") > written.count("?") else r"[\W_]"
    return re.sub(ignored, "", _folded(written)) != re.sub(ignored, "", _folded(cell))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _words(sheet: Frame, ids: pl.Series) -> dict[str, str]:
    """Each response's mark as "1", "0", "x", "?" or blank."""
    column, words = sheet.need(MARK), dict[str, str]()
    for row, id_, cell in zip(sheet.text(ROW), ids, sheet.text(column), strict=True):
        word = re.sub(r"(?<=\d)[.,]0+$", "", _folded(cell).strip("'.!\ufe0f "))
        if word in MARKS:
            word = f"{MARKS[word]:.0f}"
        elif word in CROSSES:
            word = "x"
        elif word in UNMARKED:
            word = "?" if word else ""
        else:
            raise sheet.header.error(
                row,
                f"{column} is {shortened(cell, 40)!r}. Write yes or no, or leave it blank. "
                "Notes can go in a column of their own.",
            )
        earlier = words.get(id_, "")
        if len({earlier, word} - {"", "?"}) > 1:
            raise sheet.header.error(row, f"{id_} has another mark in an earlier row. Keep one.")
        words[id_] = word if earlier in ("", "?") else earlier
    return words


def _as_numbers(
    session: Session, sheet: str, words: dict[str, str], accepted: dict[str, bool]
) -> dict[str, float]:
    """An x is a tick to some people and a cross to others, so the other marks decide."""
    used, meanings = set(words.values()) - {"", "?"}, {"1": 1.0, "0": 0.0}
    mend = f"Write yes or no under {MARK!r} in each row that you have read."
    if not used:
        raise UsageError(f"{sheet} has no marks. {mend}")
    if used == {"x", "1", "0"}:
        raise UsageError(f"{sheet} has x beside both yes and no, so x could be either. {mend}")
    if used == {"x"}:
        meanings = {"x": 1.0, "": 0.0}
        if not _are_ticks(words, accepted):
            raise UsageError(
                f"{sheet} has only x and blanks. An x may mean right or wrong, and a blank may be "
                f"unread. {mend}"
            )
        blanks = counted(list(words.values()).count(""), "blank")
        message = (
            f"The sheet has only x and blanks, so x is taken as right and its {blanks} as wrong. "
            "If some rows were not read, delete them, or write yes and no."
        )
        session.note(Finding("blanks-as-wrong", "warn", {}, message))
    elif "x" in used:
        meanings["x"] = 0.0 if "1" in used else 1.0
    elif len(used) == 1 and _skipped(words) > 1:
        raise UsageError(
            f"{sheet} has only {'yes' if '1' in used else 'no'} and blanks, and a blank may mean "
            f"the opposite or unread. {mend}"
        )
    return {id_: meanings[word] for id_, word in words.items() if word in meanings}


def _skipped(words: dict[str, str]) -> int:
    """The blanks before the last mark, in the order drawn."""
    return "".join(word or " " for word in words.values()).rstrip().count(" ")


def _are_ticks(words: dict[str, str], accepted: dict[str, bool]) -> bool:
    """Whether x for right and a blank for wrong fits our verdicts, and reaches the sheet's end."""
    ticks = {id_: word == "x" for id_, word in words.items() if word != "?"}
    agreement = sum(tick == accepted[id_] for id_, tick in ticks.items()) / len(ticks)
    trailing = list(ticks.values())[::-1].index(True)
    blank_share = (_skipped(words) + 1) / (len(ticks) - trailing + 2)
    return agreement >= LEAST_AGREEMENT and blank_share**trailing > 0.001
