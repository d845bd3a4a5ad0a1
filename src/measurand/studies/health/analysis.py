"""Each check that the folder has data for: of the items, the runs, the corpus and the model."""

import numpy as np
import polars as pl

from measurand.analysis.choices import of_replies
from measurand.analysis.estimates import By, estimate
from measurand.analysis.obstacles import incomplete
from measurand.core.phrases import counted
from measurand.core.records import Analysis, Run
from measurand.stats.debiasing import Floats
from measurand.stats.intervals import bounded_mean
from measurand.studies.health import contamination, listing, probes, tables
from measurand.studies.health.answers import answers_of
from measurand.studies.health.difficulty import of_runs
from measurand.studies.health.duplicates import duplicates
from measurand.studies.health.options import option_flaws
from measurand.studies.health.review import Review


def analyse(run: Run) -> Analysis:
    manifest, kept = run.manifest, run.tables
    items = tables.items_in(kept[tables.TASK_ITEMS])
    others = tables.items_in(kept[tables.OTHER_SPLIT]) if tables.OTHER_SPLIT in kept else []
    review, scores = duplicates(items, others), dict[str, Floats]()
    if choices := [item for item in items if item.options]:
        review.add(option_flaws(choices))
    if names := manifest.get("runs"):
        runs = [answers_of(name, kept[tables.RUN_ANSWERS], items) for name in names]
        review.add(of_runs(items, runs, manifest["given"]["error_rate"], manifest["seed"]))
        scores = {answers.name: answers.scores for answers in runs}
    if tables.OVERLAP in kept:
        review.add(contamination.in_corpus(items, kept[tables.OVERLAP], **manifest["corpus"]))
    if was_asked := "model" in manifest:
        model = manifest["model"]["name"]
        review.add(_of_probes(run.observations, {"model": model}, manifest["seed"]))
        if shown := dict(run.observations.filter(task=probes.SHOWN)["item", "score"].iter_rows()):
            scores = {
                f"{model} (sample)": np.array([shown.get(i.id) for i in items], float)
            } | scores
    review.estimates += [
        estimate("accuracy", {"run": name}, bounded_mean(values[~np.isnan(values)]))
        for name, values in scores.items()
    ]
    if tables.OVERLAP in kept:
        review.add(contamination.by_overlap(items, review.columns["overlap"], scores))
    table = listing.table(items, review)
    flagged = {flaw: len(flags) for flaw, flags in review.flags.items()}
    return Analysis(
        review.estimates,
        review.findings,
        {
            "items": listing.lists(items, review),
            "flagged": {flaw: len(own) for flaw, own in review.flags.items()},
        },
        tables={tables.LISTING: table} if was_asked else {},
        observations=None if was_asked else table,
        facts={"given": {**manifest["given"], "flagged": flagged}},
    )


def _of_probes(observations: pl.DataFrame, by: By, seed: int) -> Review:
    review, rows = Review(), observations.sort("trial")
    if (choices := rows.filter(pl.col("role") != "document")).height:
        review.add(probes.options_only(choices, by))
        review.add(Review(*of_replies(choices, by, "Use --readout text.")))
    texts = rows.filter(role="document")
    review.add(probes.order_preference(texts, by, seed))
    review.add(probes.min_k(texts, by))
    if len(errors := texts["error"].drop_nulls()):
        what = f"{counted(len(errors), 'text')} got no score"
        review.findings.append(incomplete(what, errors[0], by))
    return review
