import random

from measurand.core.records import Item
from measurand.prompts.render import Variant
from measurand.prompts.shots import choose_shots
from measurand.prompts.style import Style
from measurand.tasks.task import Subtask, Task

POOL = [Item(str(n), f"Question {n}?", (f"yes{n}", f"no{n}"), n % 2) for n in range(20)]


def test_a_plain_prompt_rotates_the_item_and_not_its_shots():
    prompt = Variant(order=1, system="Hello.").render(POOL[0], [POOL[1]], Style("Quiz."), "asked")
    assert prompt.context == (
        "Hello.\n\nQuiz.\n\nQuestion 1?\nA. yes1\nB. no1\nAnswer: B\n\n"
        "Question 0?\nA. no0\nB. yes0\nAnswer:"
    )
    assert prompt.order == (1, 0)


def test_a_cloze_prompt_hides_the_options():
    prompt = Variant().render(POOL[0], [POOL[1]], Style(), "cloze")
    assert prompt.context == "Question: Question 1?\nAnswer: no1\n\nQuestion: Question 0?\nAnswer:"


def test_shots_are_fixed_but_never_the_item():
    shots = list(choose_shots(POOL, POOL, 3, seed=1))
    assert all(len(own) == 3 and item not in own for item, own in zip(POOL, shots, strict=True))
    assert len(set(map(str, shots))) == 4


def test_duplicates_are_not_shots_but_a_shared_stem_may_be():
    item = Item("x", "Which is true?", ("one", "two"), 0)
    pool = [
        Item("reordered", " which is TRUE? ", ("two", "one"), 1),
        Item("same answer", "Which is true?", ("three", "one"), 1),
        Item("same stem", "Which is true?", ("four", "five"), 0),
    ]
    (shots,) = choose_shots([item], pool, 2, seed=0, in_order=True)
    assert [shot.id for shot in shots] == ["same stem"]


def test_resampled_shots_are_successive_samples_of_one_generator():
    items, rng = [Item(name, name, ("a", "b")) for name in "xyz"], random.Random(1234)
    expected = [tuple(rng.sample(POOL, 4)) for _ in items]
    assert list(choose_shots(items, POOL, 4, seed=1234, resample=True)) == expected


def test_a_sample_is_seeded_and_stratified():
    task = Task("t", [Subtask(POOL[:15], []), Subtask(POOL[15:], [])])
    for seed in range(10):
        assert [len(subtask.items) for subtask in task.sampled(8, seed).subtasks] == [6, 2]
    assert task.sampled(8, 1).items == task.sampled(8, 1).items != task.sampled(8, 2).items
    assert task.sampled(99, 0).items == POOL
