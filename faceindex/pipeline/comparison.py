"""`compare`: the paper's experiment. The six methods share their splits, and one PCA in each."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from faceindex.errors import InputError
from faceindex.locations import check_outputs, write_bytes
from faceindex.pipeline import cluster
from faceindex.pipeline.fitting import Space, Training, scores_of
from faceindex.pipeline.loading import Held, hold, landmarks
from faceindex.pipeline.modelling import descriptor_of, feature_length
from faceindex.pipeline.rows import Rows
from faceindex.pipeline.runner import Runner, task
from faceindex.pipeline.searching import People
from faceindex.report import basis
from faceindex.retrieval.curves import first_rank_hits
from faceindex.retrieval.metrics import interval
from faceindex.retrieval.splits import Split, fixed_split, random_splits
from faceindex.settings import METHODS, Framing, Recipe, Scoring, Selection, Splitting, pick
from faceindex.sources import list_source
from faceindex.subspace.design import FISHER_METHODS, Design, Support, plan, settle
from faceindex.subspace.projection import Projection
from faceindex.subspace.scatter import Scatter

MAX_IMAGES = 1_000_000  # One task holds a method's codes for all of them.
_LENGTHS = (2, 4, 8, 12, 16, 20, 24, 28, 32, 36, 40, 44, 50, 60, 70, 80, 100, 128)


@dataclass(frozen=True)
class _Trial:
    """One method on one split."""

    design: Design
    hits: dict[int, np.ndarray]  # By code length: whether each probe's own subject came first.


@dataclass(frozen=True)
class _Round:
    """The methods that share a PCA, on one split."""

    trials: dict[str, _Trial]
    spectra: dict[str, Any]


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
        rounds, skipped, methods = list[_Round](), dict[str, str](), dict[str, Any]()
        for recipes, match in families:
            descriptor = descriptor_of(next(iter(recipes.values())), listing.vector_length)
            rows = held.features(
                runner, descriptor, feature_length(descriptor, framing.size, listing.vector_length)
            )
            skipped |= _unsupported(recipes, Support.of(people.labels[splits[0].train], rows.width))
            if chosen := {name: recipe for name, recipe in recipes.items() if name not in skipped}:
                label = f"Comparing {'the six' if recipes is six else 'the default'}"
                played = runner.side_by_side(_Player(runner, rows, people, chosen, match), splits, label)
                methods |= {name: _method(name, played, splits, people, match) for name in chosen}
                rounds += played
        if not rounds:
            raise InputError(next(iter(skipped.values())))
        used = np.any(splits[0], axis=0)
        subjects = len(np.unique(people.labels[used & (people.labels >= 0)]))
        fixed = "split" in held.catalog.column_names
        summary = {
            "source": listing.url,
            "synthetic": listing.synthetic,
            "protocol": "fixed" if fixed else "random splits",
            "splits": len(splits),
            "train_per_subject": None if fixed else splitting.train_per_subject,
            "images": int(used.sum()),
            "subjects": subjects,
            "dropped_subjects": int(people.labels.max()) + 1 - subjects,
            "probes": int(splits[0].probes.sum()),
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


def _unsupported(recipes: dict[str, Recipe], support: Support) -> dict[str, str]:
    reasons = {}
    for name, recipe in recipes.items():
        try:
            plan(recipe, support)
        except InputError as error:
            reasons[name] = str(error)
    return reasons


def _longest(recipe: Recipe, design: Design, support: Support) -> Design:
    """The design at the far end of the method's curve."""
    if design.method in FISHER_METHODS:
        recipe = replace(recipe, pca_dims=design.pca_dims, whiten_dims=design.whiten_dims)
    return plan(replace(recipe, code_length=max(design.code_length, _LENGTHS[-1])), support, strict=False)


@dataclass(frozen=True)
class _Player:
    runner: Runner
    rows: Rows
    people: People
    recipes: dict[str, Recipe]
    match: str

    def __call__(self, split: Split) -> _Round:
        training = Training(self.rows, self.people.labels).where(split.train)
        support = training.support()
        planned = [(recipe, plan(recipe, support)) for recipe in self.recipes.values()]
        dims = max(_longest(recipe, design, support).pca_dims for recipe, design in planned)
        space = Space(self.runner, training, dims, planned[0][0].solver)
        scatter, used = space.scatter(), np.any(split, axis=0)
        support = replace(support, pca_rank=len(space.pca.variances))
        designs, tasks = {}, []
        for name, recipe in self.recipes.items():
            designs[name] = design = settle(recipe, support, space.pca, scatter, strict=False)
            longest, weights = _prefixes(design, _longest(recipe, design, support), space, scatter)
            blocks = scores_of(self.rows.where(used), longest.mean, longest.matrix, np.float32).blocks
            people = self.people[used]
            roles = Split(*(flags[used] for flags in split))
            tasks.append(
                task(
                    first_rank_hits,
                    blocks,
                    weights,
                    design.unit_length,
                    people.owners,
                    people.twins,
                    roles,
                    self.match,
                )
            )
        trials = dict(zip(designs, map(_Trial, designs.values(), self.runner.compute(tasks)), strict=True))
        return _Round(trials, _spectra(space.pca.variances, scatter, designs))


def _prefixes(
    design: Design, longest: Design, space: Space, scatter: Scatter
) -> tuple[Projection, dict[int, np.ndarray]]:
    """One projection, and for each code length the weights of its leading columns."""
    lengths = sorted({design.code_length, *(n for n in _LENGTHS if n <= longest.code_length)})
    if design.method in FISHER_METHODS:
        weights = {length: np.ones(length) for length in lengths}
    else:  # PRM-2's codes are not prefixes of one another, so these are worked out for each length.
        weights = {n: np.diag(space.after_pca(replace(design, pca_dims=n), scatter).matrix) for n in lengths}
        longest = replace(design, method="eigenfaces", pca_dims=lengths[-1])
    return space.with_pca(space.after_pca(longest, scatter)), weights


def _spectra(variances: np.ndarray, scatter: Scatter, designs: dict[str, Design]) -> dict[str, Any]:
    """Figures 2 to 4: relative eigenvalues of the covariance, and of Σw for several m."""
    dims = (
        {round(designs["efm1"].pca_dims * share) for share in (0.6, 0.8, 1)} if "efm1" in designs else set()
    )
    dims |= {designs["efm2"].pca_dims} if "efm2" in designs else set()
    within = {str(m): scatter.spectrum(m) for m in sorted(dims)}
    return {
        "pca": (variances / variances.sum()).tolist(),
        "within": {m: (v / v.sum()).tolist() for m, v in within.items() if v.any()},
    }


def _method(
    name: str, rounds: list[_Round], splits: list[Split], people: People, match: str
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
