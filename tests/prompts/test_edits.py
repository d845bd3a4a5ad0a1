import pytest
from hypothesis import given
from hypothesis import strategies as st

from measurand.core.records import Item
from measurand.prompts.edits import swapped_words, typos
from measurand.prompts.labels import labels_for, refer_to_each_other


@given(st.lists(st.sampled_from(["the", "a", "planet", "never", "Saturn", "3.50", "seventy"])))
def test_noise_keeps_every_letter_and_spares_what_carries_the_meaning(words):
    item = Item("1", " ".join(words))
    mistyped, swapped = typos(item, 0).question.split(), swapped_words(item, 0).question.split()
    assert sorted(swapped) == sorted(words)
    assert [sorted(word) for word in mistyped] == [sorted(word) for word in words]
    changed = {word for word, now in zip(words, mistyped, strict=True) if word != now}
    assert changed == {"planet"} & set(words)


def test_noise_spares_formulas_code_and_the_words_of_the_options():
    item = Item("1", "Is `the value here` or $ the value here $ a gas or metal?", ("gas", "Metal"))
    assert typos(item, 0) == item
    assert swapped_words(item, 0).question == item.question.replace("a gas", "gas a")


def test_noise_follows_the_seed():
    item = Item("1", "Which planet travels around another planet without stopping anywhere?")
    assert typos(item, 1) == typos(item, 1)
    assert len({typos(item, seed).question for seed in range(10)}) > 3


@pytest.mark.parametrize(
    "option",
    [
        *("All of the above", "none of the above.", "All of the options above are correct"),
        *("Both A and B", "(a) and (c)", "A, B, and C", "Neither A nor B", "A and C only"),
    ],
)
def test_options_that_refer_to_others(option):
    assert refer_to_each_other(("x", option))


@pytest.mark.parametrize(
    "option",
    [
        "None of these",
        "I and II only",
        "A cat and a dog",
        "all above sea level",
        "Vitamins A and D",
    ],
)
def test_options_that_stand_alone(option):
    assert not refer_to_each_other(("x", option))


def test_an_alphabet_that_is_too_short_gives_way_to_letters():
    assert labels_for("digits", 3, shift=1) == ("2", "3", "1")
    assert labels_for("digits", 10) == tuple("ABCDEFGHIJ")
