"""The commands that write: each runs its stages on a draft, and commits once."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from faceindex.errors import InputError
from faceindex.execution import cluster
from faceindex.settings import Alignment, Decision, Erasing, Options, Pruning, Recipe, Selection, pick
from faceindex.sources import Listing, list_source
from faceindex.stages.describe import descriptor_of
from faceindex.stages.draft import Draft
from faceindex.stages.encode import encode, forget_damaged
from faceindex.stages.erase import erase
from faceindex.stages.fit import fit
from faceindex.stages.ingest import ingest
from faceindex.stages.pca import choose_solver
from faceindex.stages.people import subject_numbers
from faceindex.stages.read import must_see
from faceindex.store.objects import Store
from faceindex.store.snapshot import Snapshot, SourceRecord
from faceindex.store.transaction import Transaction
from faceindex.subspace.design import Support, plan

Changes = dict[str, Any]


@contextlib.contextmanager
def _drafting(transaction: Transaction, options: Options, listing: Listing | None = None) -> Iterator[Draft]:
    store = transaction.store
    paths = [store.locate(transaction.marker), *(must_see(listing) if listing else ())]
    rows = transaction.base.images + (len(listing.entries) if listing else 0)
    with transaction, cluster.start(options, rows, paths) as runner:
        draft = Draft(runner, transaction.staging, transaction.base)
        yield draft
        draft.count_subjects()
        draft.changes["changed"] = transaction.commit(draft.snapshot) != transaction.base


def _recipe(base: Snapshot, options: Options) -> Recipe:
    """The stored recipe with what is named changed. A preset resets it, and a method its dimensions."""
    stored = None if options.get("preset") or not base.fit else base.fit.recipe
    if stored and options.get("method") not in (None, stored.method):
        stored = replace(stored, code_length=None, pca_dims=None, whiten_dims=None)
    recipe = pick(Recipe, options, stored)
    if options.get("whiten_dims") and recipe.method != "efm2":
        raise InputError("--whiten-dims applies to --method efm2 alone")
    return recipe


def _list(base: Snapshot, url: str, options: Options) -> tuple[Listing, SourceRecord]:
    """A source keeps its way of naming rows. Its filters hold for one run, or a forgotten one could prune."""
    former = base.sources.get(url, SourceRecord())
    selection = pick(Selection, options, Selection(former.subject_pattern, id_prefix=former.id_prefix))
    listing = list_source(url, selection)
    return listing, SourceRecord(
        selection.subject_pattern, selection.id_prefix, former.detect, listing.synthetic
    )


def _alignment(base: Snapshot, options: Options) -> Alignment:
    alignment = pick(Alignment, options, base.alignment)
    if alignment.crop and alignment.detect:
        raise InputError("--crop and --detect both say where the face is: use one (`--crop none` clears it)")
    return alignment


def _check_first_fit(draft: Draft, listing: Listing, alignment: Alignment, recipe: Recipe) -> None:
    """Refuse before any image is read what the fit would refuse after."""
    descriptor = descriptor_of(recipe, listing.vector_length)
    width, count = descriptor.length(alignment.shape(listing.vector_length)), len(listing.entries)
    dims = plan(recipe, Support.of(subject_numbers(listing.entries), width)).pca_dims
    choose_solver(recipe.solver, count, width, dims, draft.runner.memory)


def build(url: str, store: Store, options: Options, fitting: bool = True) -> Changes:
    """Without `fitting`, this is `ingest`, which keeps the model unless the alignment has changed."""
    transaction = Transaction(store, create=True)
    base = transaction.base
    alignment, recipe, decision = (
        _alignment(base, options),
        _recipe(base, options),
        pick(Decision, options, base.decision),
    )
    alignment = replace(alignment, located=alignment.located and not fitting)  # A fit works that out afresh.
    listing, source = _list(base, url, options)
    with _drafting(transaction, options, listing) as draft:
        if fitting and not base.segments:
            _check_first_fit(draft, listing, alignment, recipe)
        ingest(draft, listing, source, alignment, pick(Pruning, options).prune, revive=False)
        draft.change(decision=decision)
        realigned = alignment != base.alignment and not listing.vector_length
        if fitting or (base.fit and realigned):
            fit(draft, recipe, force=realigned)
        if fitting or base.encoded:
            encode(draft)
    return draft.changes


def add(url: str, store: Store, options: Options) -> Changes:
    transaction = Transaction(store)
    base = transaction.base
    if base.fit is None:
        raise InputError(f"{store.url} has no model yet: run `faceindex fit`, or use `ingest`")
    listing, source = _list(base, url, options)
    source = replace(source, detect=pick(Alignment, options, Alignment(detect=source.detect)).detect)
    with _drafting(transaction, options, listing) as draft:
        ingest(draft, listing, source, base.alignment, pick(Pruning, options).prune, revive=True)
        encode(draft)
    return draft.changes


def refit(store: Store, options: Options) -> Changes:
    transaction = Transaction(store)
    recipe, decision = _recipe(transaction.base, options), pick(Decision, options, transaction.base.decision)
    with _drafting(transaction, options) as draft:
        draft.change(decision=decision)
        fit(draft, recipe)
        if draft.snapshot.encoded:
            encode(draft)
    return draft.changes


def encode_missing(store: Store, options: Options) -> Changes:
    with _drafting(Transaction(store), options) as draft:
        forget_damaged(draft)
        encode(draft)
    return draft.changes


def remove(store: Store, options: Options) -> Changes:
    asked = pick(Erasing, options)
    if not asked.subject and not asked.id:
        raise InputError("say what to remove, with --subject or --id")
    with _drafting(Transaction(store), options) as draft:
        erase(draft, asked)
        if draft.snapshot.encoded:
            encode(draft)
    return draft.changes
