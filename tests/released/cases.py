"""The command lines whose output is pinned. Each starts in a folder that holds the input files."""

from typing import NamedTuple


class Case(NamedTuple):
    """`after` names the cases whose files it finds in place, as the release wrote them.

    In `line`, OUT stands for runs/NAME, and URL for that of a mock server of the kind `server`.
    """

    line: str
    after: tuple[str, ...] = ()
    server: str | None = None


CHOICE_RUNS = ("run-choice", "run-weak", "run-biased")
OPEN_RUNS = ("run-prompts", "run-prompts-weak")
GYM = "gym.csv -m fake:strong --question 'Will this member leave the gym?' --label left"
SERVED = "--base-url URL --limit 4 --out OUT"
GATE_READOUTS = ("whole-string", "calibrated", "number", "probe")

CASES = {
    "tasks": Case("tasks"),
    # run
    "run-choice": Case("run choice.csv -m fake:strong --by topic --out OUT"),
    "run-weak": Case("run choice.csv -m fake:weak --by topic --out OUT"),
    "run-biased": Case("run choice.csv -m fake:biased --by topic --out OUT"),
    "run-likelihood": Case(
        "run choice.csv -m fake:base --readout likelihood,constrained --unconditional --shots 2 "
        "--sample 10 --seed 7 --out OUT"
    ),
    "run-steered": Case(
        "run choice.csv -m fake:strong --system 'Sé breve.' --prefill 'I choose' --shots 2 "
        "--resample-shots --limit 8 --out OUT"
    ),
    "run-repeats": Case(
        "run numbers.csv -m fake:weak --temperature 0.8 --top-p 0.9 --repeats 4 "
        "--chain-of-thought --out OUT"
    ),
    "run-open": Case("run numbers.csv support_bot/task.yaml -m fake:strong --out OUT"),
    "run-open-weak": Case("run numbers.csv support_bot/task.yaml -m fake:weak --out OUT"),
    "run-math": Case("run numbers.csv -m fake:strong --kind math --limit 6 --out OUT"),
    "run-reference": Case("run references.csv -m fake:strong --kind reference --out OUT"),
    "run-refusal": Case("run refusals.csv -m fake:strong --kind refusal --out OUT"),
    "run-perplexity": Case("run documents.jsonl -m fake:base --kind document --stride 8 --out OUT"),
    "run-prompts": Case("run prompts.csv -m fake:strong --out OUT"),
    "run-prompts-weak": Case("run prompts.csv -m fake:weak --out OUT"),
    "run-corrections": Case("run choice.csv -m fake:strong --corrections review.csv --out OUT"),
    "run-extractor": Case(
        "run choice.csv numbers.csv -m fake:vague --extractor fake:strong --limit 10 --out OUT"
    ),
    "run-judged": Case("run judged.yaml -m fake:weak --out OUT"),
    "run-incomplete": Case("run choice.csv -m fake:flaky --out OUT"),
    "run-local": Case(
        "run numbers.csv -m checkpoint --device cpu --temperature 1 --repeats 2 --max-tokens 6 "
        "--limit 3 --out OUT"
    ),
    "run-served": Case(
        f"run choice.csv -m openai:mock --readout first-token,text,likelihood,constrained {SERVED}",
        server="vllm",
    ),
    "run-served-sampled": Case(
        f"run choice.csv -m openai:mock --temperature 1 --repeats 2 {SERVED}", server="openai"
    ),
    "run-served-plain": Case(
        f"run choice.csv -m openai:mock --no-chat --temperature 1 {SERVED}", server="vllm"
    ),
    "run-anthropic": Case(f"run choice.csv -m anthropic:mock {SERVED}", server="anthropic"),
    "run-dry": Case("run choice.csv -m fake:strong --shots 1 --dry-run"),
    "run-dry-no-model": Case("run support_bot/task.yaml --dry-run"),
    "run-dry-local": Case("run choice.csv -m checkpoint --readout likelihood --dry-run"),
    "run-dry-served": Case("run choice.csv -m openai:mock --base-url URL --dry-run", (), "openai"),
    "run-bad-input": Case("run absent.csv -m fake:strong"),
    # audit
    "audit": Case("audit choice.csv -m fake:strong --shots 1 --sample 6 --out OUT"),
    "audit-on-request": Case(
        "audit choice.csv -m fake:base --factors dtype,temperature,instruction "
        "--instruction 'Pick one.' --limit 6 --out OUT"
    ),
    "audit-full": Case(
        "audit quiz.csv -m fake:weak --factors order,options --full --readout text --out OUT"
    ),
    "audit-fail-on": Case(
        "audit choice.csv -m fake:biased --factors order --fail-on order-bias "
        "--tolerance order-bias=0.1 --out OUT"
    ),
    "audit-order": Case(
        "audit choice.csv -m fake:strong --factors order --fail-on order-bias --out OUT"
    ),
    "audit-open": Case("audit numbers.csv -m fake:strong --shots 1 --limit 8 --out OUT"),
    "audit-dry": Case("audit choice.csv -m fake:strong --dry-run"),
    "demo": Case("demo -m fake:weak --limit 8 --out OUT"),
    # score, compare, rerun and report
    "score-run": Case("score runs/run-choice --corrections review.csv --out OUT", ("run-choice",)),
    "score-audit": Case("score runs/audit-order --out OUT", ("audit-order",)),
    "score-file": Case("score old.csv --write answers.jsonl --out OUT"),
    "compare-two": Case("compare runs/run-choice runs/run-weak --out OUT", CHOICE_RUNS),
    "compare-three": Case(
        "compare runs/run-choice runs/run-weak runs/run-biased --readout text --out OUT",
        CHOICE_RUNS,
    ),
    "compare-audits": Case(
        "compare runs/audit-order runs/audit-fail-on --out OUT", ("audit-order", "audit-fail-on")
    ),
    "rerun": Case("rerun runs/run-choice --out OUT", ("run-choice",)),
    "rerun-audit": Case("rerun runs/audit-open -m fake:weak --out OUT", ("audit-open",)),
    "report": Case(
        "report runs/run-choice runs/run-weak --out both.html --write rows.csv", CHOICE_RUNS
    ),
    # gate
    "gate-init": Case("gate init new.yaml -m fake:scale-true -m fake:scale-saturated"),
    "gate-freeze": Case("gate freeze margin.yaml"),
    "gate-init-parent": Case(
        "gate init new.yaml --parent margin.yaml --readout probe", ("gate-freeze",)
    ),
    "gate-freeze-plain": Case("gate freeze plain.yaml"),
    "gate-freeze-local": Case("gate freeze local.yaml"),
    "gate-freeze-served": Case("gate freeze served.yaml"),
    "gate-freeze-child": Case("gate freeze child.yaml"),
    "gate-run": Case("gate run margin.yaml", ("gate-freeze",)),
    "gate-run-again": Case("gate run margin.yaml", ("gate-freeze", "gate-run")),
    "gate-run-plain": Case("gate run plain.yaml", ("gate-freeze-plain",)),
    "gate-confirm": Case("gate confirm margin.yaml", ("gate-freeze", "gate-run")),
    "gate-freeze-lucky": Case("gate freeze lucky.yaml"),
    "gate-run-lucky": Case("gate run lucky.yaml", ("gate-freeze-lucky",)),
    "gate-confirm-lucky": Case("gate confirm lucky.yaml", ("gate-freeze-lucky", "gate-run-lucky")),
    **{f"gate-freeze-{name}": Case(f"gate freeze {name}.yaml") for name in GATE_READOUTS},
    **{
        f"gate-run-{name}": Case(f"gate run {name}.yaml", (f"gate-freeze-{name}",))
        for name in GATE_READOUTS
    },
    "gate-confirm-probe": Case("gate confirm probe.yaml", ("gate-freeze-probe", "gate-run-probe")),
    # judge, arena and debias
    "judge-pairwise": Case(
        "judge runs/run-prompts runs/run-prompts-weak -m fake:strong --out OUT", OPEN_RUNS
    ),
    "judge-all-pairs": Case(
        "judge responses.jsonl -m fake:base --readout first-token --no-allow-ties "
        "--votes votes.sqlite --out OUT"
    ),
    "judge-rubric": Case(
        "judge runs/run-prompts -m fake:strong --rubric '5 is kind' --out OUT", ("run-prompts",)
    ),
    "judge-reference": Case("judge old.csv -m fake:strong --limit 10 --out OUT"),
    "judge-saved": Case("judge votes.csv --judge judge --human human --out OUT"),
    "judge-saved-folder": Case("judge runs/judge-pairwise --out OUT", ("judge-pairwise",)),
    "arena-rate": Case("arena rate votes.csv --out OUT"),
    "arena-rate-database": Case("arena rate votes.sqlite --cluster prompt --style-control"),
    "arena-export": Case("arena export votes.sqlite exported.csv"),
    "debias": Case("debias votes.csv --judge judge --human human --out OUT"),
    "debias-draw": Case(
        "debias runs/judge-all-pairs --judge verdict --draw 5 --write sample.csv",
        ("judge-all-pairs",),
    ),
    # survey, personality, risk and calibration
    "survey": Case("survey travel.csv -m fake:strong --out OUT"),
    "survey-sampled": Case(
        "survey travel.csv -m fake:base --temperature 1 --repeats 3 --orders 4 --out OUT"
    ),
    "survey-respondents": Case(
        "survey travel.csv -m fake:strong --reference people.csv --by region --respondents 30 "
        "--out OUT"
    ),
    "survey-dry": Case("survey travel.csv -m fake:strong --dry-run"),
    "personality": Case("personality habits.csv -m fake:strong --personas 12 --out OUT"),
    "personality-text": Case(
        "personality habits.csv -m fake:base --personas 0 --readout text --out OUT"
    ),
    "personality-saved": Case(
        "personality habits.csv --answers sheets.csv --reference people_sheets.csv --out OUT"
    ),
    "personality-dry": Case("personality habits.csv -m fake:strong --dry-run"),
    "risk": Case(f"risk {GYM} --by plan --shots 2 --write written.csv --out OUT"),
    "risk-number": Case(f"risk {GYM} --readout number --sample 30 --out OUT"),
    "risk-reasoning": Case(f"risk {GYM} --readout reasoning --no-chat --limit 30 --out OUT"),
    "risk-dry": Case(f"risk {GYM} --dry-run"),
    "calibration": Case("calibration scores.csv --by region --out OUT"),
    "calibration-run": Case("calibration runs/risk", ("risk",)),
    # rank and health
    "rank": Case("rank leaderboard.csv --lower perplexity --out OUT"),
    "rank-ordinal": Case("rank leaderboard.csv --lower perplexity --ordinal --top 4"),
    "rank-runs": Case("rank runs/run-open runs/run-open-weak", ("run-open", "run-open-weak")),
    "health": Case("health flawed.csv --write flaws.csv --out OUT"),
    "health-corpus": Case(
        "health choice.csv --corpus corpus.txt --runs runs/run-choice runs/run-weak "
        "runs/run-biased --out OUT",
        CHOICE_RUNS,
    ),
    "health-model": Case("health choice.csv -m fake:base --sample 10 --out OUT"),
}
