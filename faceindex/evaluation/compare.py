"""`compare`: the paper's experiment. The six methods share their splits, and one PCA in each."""

from dataclasses import replace
from typing import Any

import numpy as np

from faceindex.errors import InputError
from faceindex.evaluation.trials import SplitResult, Trials
from faceindex.execution import cluster
from faceindex.metrics.rates import interval
from faceindex.metrics.splits import Split, fixed_split, random_splits
from faceindex.paths import check_outputs, write_bytes
from faceindex.report import basis
from faceindex.settings import METHODS, Alignment, Options, Recipe, Scoring, Selection, Splitting, pick
from faceindex.sources import list_source
from faceindex.stages.describe import descriptor_of
from faceindex.stages.people import People
from faceindex.stages.read import LoadedSource, load_source, must_see
from faceindex.stages.setup import alignment_for, network_for
from faceindex.subspace.design import Support, plan

MAX_IMAGES = 1_000_000  # One task holds a method's codes for all of them.


def compare(url: str, options: Options) -> dict[str, Any]:
    splitting, scoring, alignment = (
        pick(Splitting, options),
        pick(Scoring, options),
        alignment_for(options, Alignment()),
    )
    paper = pick(Recipe, {**options, "preset": "paper"})
    deep = Recipe("deep" if alignment.colour else "accurate", solver=paper.solver)
    network = network_for(options, deep, None, alignment)
    check_outputs(scoring.report)
    listing = list_source(url, pick(Selection, options), MAX_IMAGES)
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
    families += [({"deep": deep}, scoring.match or "nearest")] * bool(network)

    with cluster.start(options, len(listing.entries), must_see(listing.entries)) as runner:
        loaded = load_source(runner, listing, alignment)
        people = People.of(loaded.catalog)
        splits, duplicates = _splits(loaded, people, splitting)
        results, skipped, methods = list[SplitResult](), dict[str, str](), dict[str, Any]()
        for recipes, match in families:
            descriptor = descriptor_of(
                next(iter(recipes.values())),
                listing.vector_length,
                alignment,
                network if "deep" in recipes else None,
            )
            rows = loaded.features(
                runner, descriptor, descriptor.length(alignment.shape(listing.vector_length))
            )
            skipped |= _unsupported(
                recipes, Support.of(people.subjects[splits[0].train], rows.width, descriptor.trained)
            )
            if chosen := {name: recipe for name, recipe in recipes.items() if name not in skipped}:
                label = f"Comparing {'the six' if recipes is six else next(iter(recipes))}"
                found = runner.side_by_side(
                    Trials(runner, rows, descriptor, people, chosen, match).run, splits, label, "splits"
                )
                methods |= {name: _method(name, found, splits, people, match) for name in chosen}
                results += found
        if not results:
            raise InputError(next(iter(skipped.values())))
        summary = {
            "source": listing.url,
            "synthetic": listing.synthetic,
            **_protocol(loaded, people, splits, splitting),
            "duplicates": duplicates,
            "rejected": len(loaded.rejects),
            "methods": methods,
            "skipped": skipped,
            "report": scoring.report,
            "spectra": results[0].spectra,
        }
        if scoring.report:
            from faceindex.report.pages import comparison_page

            sample = np.random.default_rng(0).permutation(np.flatnonzero(splits[0].train))[: basis.SAMPLE]
            pictures = None if listing.vector_length else basis.sample_basis(loaded.pick(runner, sample))
            write_bytes(scoring.report, comparison_page(summary, pictures).encode())
    return summary


def _splits(loaded: LoadedSource, people: People, splitting: Splitting) -> tuple[list[Split], int]:
    """The splits, less the probes that are copies of a training or gallery image, and the most of those."""
    if "split" in loaded.catalog.column_names:
        splits = [
            fixed_split(
                loaded.catalog["split"].to_pylist(), loaded.catalog["id"].to_pylist(), people.subjects
            )
        ]
    else:
        splits = random_splits(people.subjects, splitting.train_per_subject, splitting.splits, splitting.seed)
    copies = [s.probes & np.isin(people.duplicates, people.duplicates[s.train | s.gallery]) for s in splits]
    splits = [split._replace(probes=split.probes & ~copy) for split, copy in zip(splits, copies, strict=True)]
    if not all(split.probes.any() for split in splits):
        raise InputError("no probe has its subject in the gallery and differs from the gallery's images")
    return splits, int(max(copy.sum() for copy in copies))


def _protocol(
    loaded: LoadedSource, people: People, splits: list[Split], splitting: Splitting
) -> dict[str, Any]:
    used, fixed = np.any(splits[0], axis=0), "split" in loaded.catalog.column_names
    subjects = len(np.unique(people.subjects[used & (people.subjects >= 0)]))
    return {
        "protocol": "fixed" if fixed else "random splits",
        "splits": len(splits),
        "train_per_subject": None if fixed else splitting.train_per_subject,
        "images": int(used.sum()),
        "subjects": subjects,
        "dropped_subjects": int(people.subjects.max()) + 1 - subjects,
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
    name: str, results: list[SplitResult], splits: list[Split], people: People, match: str
) -> dict[str, Any]:
    trials = [result.trials[name] for result in results]
    hits = np.concatenate([trial.hits[trial.design.code_length] for trial in trials])
    subjects = np.concatenate([people.subjects[split.probes] for split in splits])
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
