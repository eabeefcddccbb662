"""The commands that write: each runs its stages on a draft, and commits once."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from faceindex.errors import InputError
from faceindex.pipeline import cluster, costs, erasing, modelling
from faceindex.pipeline.draft import Draft
from faceindex.pipeline.ingest import ingest as ingest_source
from faceindex.pipeline.loading import landmarks
from faceindex.pipeline.searching import subject_labels
from faceindex.settings import Decision, Erasing, Framing, Pruning, Recipe, Selection, pick
from faceindex.sources import Listing, list_source
from faceindex.storage.manifest import Manifest, Source
from faceindex.storage.objects import Store
from faceindex.storage.transaction import Transaction
from faceindex.subspace.design import Support, plan

Options = Mapping[str, Any]
Changes = dict[str, Any]


@contextlib.contextmanager
def _drafting(transaction: Transaction, options: Options, listing: Listing | None = None) -> Iterator[Draft]:
    store = transaction.store
    reach = [store.locate(transaction.marker), *(landmarks(listing) if listing else ())]
    rows = transaction.base.images + (len(listing.entries) if listing else 0)
    with transaction, cluster.start(options, rows, reach) as runner:
        draft = Draft(runner, transaction.stage, transaction.base)
        yield draft
        draft.count_subjects()
        draft.changes["changed"] = transaction.commit(draft.manifest) != transaction.base


def _recipe(base: Manifest, options: Options) -> Recipe:
    """The stored recipe with what is named changed. A preset resets it, and a method its dimensions."""
    stored = None if options.get("preset") or not base.fit else base.fit.recipe
    if stored and options.get("method") not in (None, stored.method):
        stored = replace(stored, code_length=None, pca_dims=None, whiten_dims=None)
    recipe = pick(Recipe, options, stored)
    if options.get("whiten_dims") and recipe.method != "efm2":
        raise InputError("--whiten-dims applies to --method efm2 alone")
    return recipe


def _list(base: Manifest, url: str, options: Options) -> tuple[Listing, Source]:
    """A source keeps its way of naming rows. Its filters hold for one run, or a forgotten one could prune."""
    former = base.sources.get(url, Source())
    selection = pick(Selection, options, Selection(former.subject_pattern, id_prefix=former.id_prefix))
    listing = list_source(url, selection)
    return listing, Source(selection.subject_pattern, selection.id_prefix, former.detect, listing.synthetic)


def _framing(base: Manifest, options: Options) -> Framing:
    framing = pick(Framing, options, base.framing)
    if framing.crop and framing.detect:
        raise InputError("--crop and --detect both say where the face is: use one (`--crop none` clears it)")
    return framing


def _check_first_fit(draft: Draft, listing: Listing, framing: Framing, recipe: Recipe) -> None:
    """Refuse before any image is read what the fit would refuse after."""
    descriptor = modelling.descriptor_of(recipe, listing.vector_length)
    width, count = (
        modelling.feature_length(descriptor, framing.size, listing.vector_length),
        len(listing.entries),
    )
    dims = plan(recipe, Support.of(subject_labels(listing.entries), width)).pca_dims
    costs.choose_solver(recipe.solver, count, width, dims, draft.runner.memory)


def build(url: str, store: Store, options: Options, fit: bool = True) -> Changes:
    """Without `fit`, this is `ingest`, which leaves a model that exists as it is if the framing allows."""
    transaction = Transaction(store, create=True)
    base = transaction.base
    framing, recipe, decision = (
        _framing(base, options),
        _recipe(base, options),
        pick(Decision, options, base.decision),
    )
    framing = replace(framing, located=framing.located and not fit)  # A fit works that out afresh.
    listing, source = _list(base, url, options)
    with _drafting(transaction, options, listing) as draft:
        if fit and not base.segments:
            _check_first_fit(draft, listing, framing, recipe)
        ingest_source(draft, listing, source, framing, pick(Pruning, options).prune, revive=False)
        draft.change(decision=decision)
        reframed = framing != base.framing and not listing.vector_length
        if fit or (base.fit and reframed):
            modelling.fit(draft, recipe, force=reframed)
        if fit or base.encoded:
            modelling.encode(draft)
    return draft.changes


def add(url: str, store: Store, options: Options) -> Changes:
    transaction = Transaction(store)
    base = transaction.base
    if base.fit is None:
        raise InputError(f"{store.url} has no model yet: run `faceindex fit`, or use `ingest`")
    listing, source = _list(base, url, options)
    source = replace(source, detect=pick(Framing, options, Framing(detect=source.detect)).detect)
    with _drafting(transaction, options, listing) as draft:
        ingest_source(draft, listing, source, base.framing, pick(Pruning, options).prune, revive=True)
        modelling.encode(draft)
    return draft.changes


def fit(store: Store, options: Options) -> Changes:
    transaction = Transaction(store)
    recipe, decision = _recipe(transaction.base, options), pick(Decision, options, transaction.base.decision)
    with _drafting(transaction, options) as draft:
        draft.change(decision=decision)
        modelling.fit(draft, recipe)
        if draft.manifest.encoded:
            modelling.encode(draft)
    return draft.changes


def encode(store: Store, options: Options) -> Changes:
    with _drafting(Transaction(store), options) as draft:
        modelling.forget_damaged(draft)
        modelling.encode(draft)
    return draft.changes


def remove(store: Store, options: Options) -> Changes:
    asked = pick(Erasing, options)
    if not asked.subject and not asked.id:
        raise InputError("say what to remove, with --subject or --id")
    with _drafting(Transaction(store), options) as draft:
        erasing.erase(draft, asked)
        if draft.manifest.encoded:
            modelling.encode(draft)
    return draft.changes
