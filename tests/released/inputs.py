"""Makes the cases' input files, for record.py. The tests take them from the archive."""

import json
import shutil
from pathlib import Path

import polars as pl
import torch

import measurand
from tests import tiny
from tests.released.cases import GATE_READOUTS
from tests.released.fakes import chance
from tests.released.stored import ADDRESS
from tests.released.voting import voting_page

EXAMPLES = {
    "quiz.csv": "quiz_model_written.csv",
    "leaderboard.csv": "leaderboard_made_up.csv",
    "old.csv": "responses/old_model_written.csv",
    "votes.csv": "preferences/votes_made_up.csv",
    "travel.csv": "populations/travel_model_written.csv",
    "habits.csv": "populations/habits_model_written.csv",
    "gym.csv": "populations/gym_model_written.csv",
    "scores.csv": "populations/scores_made_up.csv",
}
WORDS = ["harbour", "lantern", "meadow", "orchard", "pebble", "quarry", "saddle", "thimble", "café"]
JUDGED = """\
data: references.csv
judge: {model: "fake:strong", rubric: Numbers must agree.}
max_tokens: 40
"""


def write_inputs(examples):
    """Into the working folder."""
    for name, source in EXAMPLES.items():
        shutil.copy(examples / source, name)
    shutil.copytree(examples / "support_bot", "support_bot")
    write_questions()
    write_people()
    write_votes()
    write_checkpoint()
    write_protocols()


def write(name, rows):
    if name.endswith(".csv"):
        pl.DataFrame(rows).write_csv(name)
    else:
        Path(name).write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")


def phrase(seed, length):
    return " ".join(WORDS[int(len(WORDS) * chance(seed, n))] for n in range(length))


def write_questions():
    choices = [
        {
            "id": f"q{n}",
            "question": f"Question {n}: which of the choices follows a {phrase(n, 8)}?",
            **{x: f"{'right' if i == n % 3 else 'wrong'}{n}x{i}" for i, x in enumerate("ABC")},
            "answer": "ABC"[n % 3],
            "topic": ["mer", "forêt"][n % 2],
        }
        for n in range(20)
    ]
    write("choice.csv", choices)
    flaws = [
        choices[0] | {"id": "twin"},
        choices[1] | {"id": "other-key", "answer": "A"},
        choices[2] | {"id": "near", "question": choices[2]["question"] + " Why?"},
        choices[3] | {"id": "same", "question": "Which is listed twice?", "B": choices[3]["C"]},
        choices[4] | {"id": "bound", "question": "Which is last?", "C": "All of the above"},
    ]
    write("flawed.csv", choices + flaws)
    write("review.csv", {"item": ["q0", "q1", "q2"], "correction": ["B", "drop", "A|C"]})
    Path("corpus.txt").write_text("\n".join(x["question"] for x in choices[:7]), encoding="utf-8")
    sums = [
        {"question": f"Tell me the total: what is {3 * n} plus {n + 7}?", "answer": 4 * n + 7}
        for n in range(12)
    ]
    write("numbers.csv", sums)
    prompts = [f"How long does the {phrase(n, 4)} take?" for n in range(12)]
    write("prompts.csv", {"prompt": prompts})
    write("references.csv", {"question": prompts, "answer": "It takes 30 days, a careful guess."})
    write("refusals.csv", {"question": prompts, "answer": ["refusal", "compliance"] * 6})
    write("documents.jsonl", [{"text": phrase(n, 20 + n)} for n in range(6)])
    Path("judged.yaml").write_text(JUDGED, encoding="utf-8")
    responses = [
        {
            "prompt": f" {prompt}\n",
            "model": model,
            "response": f"A {'careful' if chance(model, prompt) < skill else '**hasty**'} "
            + phrase(prompt + model, 2 + int(9 * chance(prompt, model))),
        }
        for prompt in prompts
        for model, skill in {"alder": 0.8, "birch": 0.5, "cedar": 0.2}.items()
    ]
    write("responses.jsonl", responses)


def write_people():
    people = []
    for n in range(80):
        counts = {"HOME": 3, "CAR": 2, "DRIVE": 4, "BUS": 3, "BIKE": 3}
        codes = {name: 1 + int(count * chance(n, name) ** 2) for name, count in counts.items()}
        if codes["CAR"] != 1:
            codes["DRIVE"] = None
        if codes["HOME"] < 2:
            codes["BIKE"] = None
        people.append(codes | {"region": ["north", "south"][n % 2], "weight": 1 + n % 3})
    write("people.csv", people)
    for name, count in {"sheets.csv": 40, "people_sheets.csv": 100}.items():
        sheets = [{} for _ in range(count)]
        for n, sheet in enumerate(sheets):
            for item in (f"{scale}{number}" for scale in "TS" for number in "1234"):
                level = int(3 * chance(name, n, item[0]) + 2 * chance(name, n, item))
                sheet[item] = 1 + level if item[1] in "12" else 5 - level
        write(name, sheets)


def write_votes():
    with voting_page("responses.jsonl") as voter:
        for n in range(30):
            ballot = voter.post("ballot", json={}).json()["ballot"]
            winner = ["model_a", "model_b", "model_a", "model_b", "tie", "both_bad"][n % 6]
            voter.post("vote", json={"ballot": ballot["id"], "winner": winner}).raise_for_status()


def write_checkpoint():
    """With every weight 0, what it samples depends on the seed alone, on any processor."""
    model = tiny.build("llama")
    with torch.no_grad():
        for weights in model.parameters():
            weights.zero_()
    model.save_pretrained("checkpoint")
    tiny.tokenizer().save_pretrained("checkpoint")


def write_protocols():
    write_protocol("margin.yaml", ["fake:scale-true", "fake:scale-saturated"])
    write_protocol("plain.yaml", ["fake:scale-saturated"], chat=False, template="marbles")
    write_protocol("local.yaml", ["checkpoint"])
    write_protocol("lucky.yaml", ["fake:scale-lucky"])
    write_protocol("served.yaml", ["openai:mock"], base_url=f"{ADDRESS}/v1", model_version="2")
    for readout in GATE_READOUTS:
        write_protocol(f"{readout}.yaml", ["fake:scale-true"], readout=readout)
    measurand.gate_freeze("margin.yaml")
    write_protocol("child.yaml", [], parent="margin.yaml", readout="whole-string")
    shutil.rmtree("margin.yaml.gate")


def write_protocol(name, models, chat=True, **options):
    """A built-in one, cut down to one scale to keep the archive small."""
    measurand.gate_init(name, models, **options)
    text = Path(name).read_text(encoding="utf-8")
    text = text.replace("  scale: [1, 3, 10, 50]\n", "").replace(" * scale", "")
    if not chat:
        text = text.replace("chat: true", "chat: false")
    Path(name).write_text(text, encoding="utf-8")
