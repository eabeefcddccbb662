"""`compare`: the paper's experiment. The six methods share their splits, and one PCA in each."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from faceindex.errors import InputError
from faceindex.locations import check_outputs, write_bytes
from faceindex.pipeline import cluster
from faceindex.pipeline.contest import Contest, Round
from faceindex.pipeline.loading import Held, hold, landmarks
from faceindex.pipeline.modelling import descriptor_of, feature_length
from faceindex.pipeline.searching import People
from faceindex.report import basis
from faceindex.retrieval.metrics import interval
from faceindex.retrieval.splits import Split, fixed_split, random_splits
from faceindex.settings import METHODS, Framing, Recipe, Scoring, Selection, Splitting, pick
from faceindex.sources import list_source
from faceindex.subspace.design import Support, plan

MAX_IMAGES = 1_000_000  # One task holds a method's codes for all of them.


def compare(url: str, options: Mapping[str, Any]) -> dict[str, Any]:
    splitting, scoring, framing = pick(Splitting, options), pick(Scoring, options), pick(Framing, options)
    paper = pick(Recipe, {**options, "preset": "paper"})
    check_outputs(scoring.report)
    listing = list_source(url, pick(Selection, options))
    if len(listing.entries) > MAX_IMAGES:
        raise InputError(f"compare has a limit of {MAX_IMAGES:,} images: choose fewer with --include")
    six = {
        name: replace(paper, method=name, pca_dims=paper.pca_dims if name == "efm1" else None)
        for name in METHODS
    }
    families = [
        (six, scoring.match or "mean"),
        ({"accurate": Recipe(solver=paper.solver)}, scoring.match or "nearest"),
    ]

    with cluster.start(options, len(listing.entries), landmarks(listing)) as runner:
        held = hold(runner, listing, framing)
        people = People.of(held.catalog)
        splits, duplicates = _splits(held, people, splitting)
        rounds, skipped, methods = list[Round](), dict[str, str](), dict[str, Any]()
        for recipes, match in families:
            descriptor = descriptor_of(next(iter(recipes.values())), listing.vector_length)
            rows = held.features(
                runner, descriptor, feature_length(descriptor, framing.size, listing.vector_length)
            )
            skipped |= _unsupported(recipes, Support.of(people.labels[splits[0].train], rows.width))
            if chosen := {name: recipe for name, recipe in recipes.items() if name not in skipped}:
                label = f"Comparing {'the six' if recipes is six else 'the default'}"
                played = runner.side_by_side(Contest(runner, rows, people, chosen, match).play, splits, label)
                methods |= {name: _method(name, played, splits, people, match) for name in chosen}
                rounds += played
        if not rounds:
            raise InputError(next(iter(skipped.values())))
        summary = {
            "source": listing.url,
            "synthetic": listing.synthetic,
            **_protocol(held, people, splits, splitting),
            "duplicates": duplicates,
            "rejected": len(held.rejects),
            "methods": methods,
            "skipped": skipped,
            "report": scoring.report,
            "spectra": rounds[0].spectra,
        }
        if scoring.report:
            from faceindex.report.pages import comparison_page

            sample = np.random.default_rng(0).permutation(np.flatnonzero(splits[0].train))[: basis.SAMPLE]
            pictures = None if listing.vector_length else basis.sample_basis(held.pick(runner, sample))
            write_bytes(scoring.report, comparison_page(summary, pictures).encode())
    return summary


def _splits(held: Held, people: People, splitting: Splitting) -> tuple[list[Split], int]:
    """The splits, less the probes that are copies of a training or gallery image, and the most of those."""
    if "split" in held.catalog.column_names:
        splits = [
            fixed_split(held.catalog["split"].to_pylist(), held.catalog["id"].to_pylist(), people.labels)
        ]
    else:
        splits = random_splits(people.labels, splitting.train_per_subject, splitting.splits, splitting.seed)
    copies = [s.probes & np.isin(people.twins, people.twins[s.train | s.gallery]) for s in splits]
    splits = [split._replace(probes=split.probes & ~copy) for split, copy in zip(splits, copies, strict=True)]
    if not all(split.probes.any() for split in splits):
        raise InputError("no probe has its subject in the gallery and differs from the gallery's images")
    return splits, int(max(copy.sum() for copy in copies))


def _protocol(held: Held, people: People, splits: list[Split], splitting: Splitting) -> dict[str, Any]:
    used, fixed = np.any(splits[0], axis=0), "split" in held.catalog.column_names
    subjects = len(np.unique(people.labels[used & (people.labels >= 0)]))
    return {
        "protocol": "fixed" if fixed else "random splits",
        "splits": len(splits),
        "train_per_subject": None if fixed else splitting.train_per_subject,
        "images": int(used.sum()),
        "subjects": subjects,
        "dropped_subjects": int(people.labels.max()) + 1 - subjects,
        "probes": int(splits[0].probes.sum()),
    }


def _unsupported(recipes: dict[str, Recipe], support: Support) -> dict[str, str]:
    reasons = {}
    for name, recipe in recipes.items():
        try:
            plan(recipe, support)
        except InputError as error:
            reasons[name] = str(error)
    return reasons


def _method(
    name: str, rounds: list[Round], splits: list[Split], people: People, match: str
) -> dict[str, Any]:
    trials = [played.trials[name] for played in rounds]
    hits = np.concatenate([trial.hits[trial.design.code_length] for trial in trials])
    subjects = np.concatenate([people.labels[split.probes] for split in splits])
    curve = [
        {"features": length, "rank1": float(np.concatenate([trial.hits[length] for trial in trials]).mean())}
        for length in trials[0].hits
        if all(length in trial.hits for trial in trials)
    ]
    return {
        "rank1": float(hits.mean()),
        "rank1_interval": interval(hits, subjects, len(trials)),
        "code_length": trials[0].design.code_length,
        "pca_dims": trials[0].design.pca_dims,
        "match": match,
        "curve": curve,
        "peak": max(curve, key=lambda point: point["rank1"], default=None),
    }
