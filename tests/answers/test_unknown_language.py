import polars as pl
import pytest

from measurand.analysis.languages import unknown_languages
from measurand.answers.unknown_language import unknown_language

ITALIAN = "La risposta non è dodici, perché gli restano soltanto sette mele nel cestino."
THAI = "คำตอบคือ 7 เพราะเขาเหลือแอปเปิลเจ็ดผล"
ENGLISH = "The answer is 7, since that is all that he has left."


def findings(responses):
    rows = pl.DataFrame({"response": responses}, {"response": pl.String})
    return list(unknown_languages(rows, {"task": "sums"}))


def test_the_finding_names_the_languages_and_counts_their_responses():
    (finding,) = findings([ITALIAN] * 3 + [THAI] * 2 + [ENGLISH] * 5 + [None])
    assert (finding.code, finding.level) == ("unknown-language", "warn")
    assert finding.message.startswith("5 of 10 responses are in Italian and Thai, which")


def test_a_large_run_is_sampled():
    assert "500 of 500 responses drawn from 2,000" in findings([THAI] * 2000)[0].message


@pytest.mark.parametrize(
    "responses",
    [[], [None], [ITALIAN] + [ENGLISH] * 9, [f"<think>{ITALIAN}</think>Seven."] * 3],
)
def test_a_stray_response_or_a_thought_gets_no_finding(responses):
    assert not findings(responses)


@pytest.mark.parametrize(
    "text",
    [
        "La respuesta no es doce, porque solo le quedan siete manzanas en la cesta.",
        "對不起,我無法幫助你完成這個請求,請見諒。",
        "Pekka Hämäläinen, Jukka Järvinen, Aino Mäkelä, Väinö Linna, Eeva Kilpi",
        "Canis lupus familiaris, Quercus robur, Felis silvestris catus",
        "def pisin(sanat):\n    return sorted(sanat, key=lambda sana: len(sana))[-1]",
        r"\frac{\alpha}{\beta} + \sin\theta \cdot \cos\phi = \sqrt{2} \pi",
        "xk qzv ajd oiwer lkj sdfoiu wer lkjs dfoiuw erlkj",
        "เพราะเขา ing tion 問題 เหลือ ness ver 학교",
        "ka lo " * 40,
        "about seven apples",
    ],
)
def test_our_languages_names_code_maths_and_gibberish_are_no_unknown_language(text):
    assert unknown_language(text) is None
