"""The commands that write: each runs its stages on a draft, and commits once."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from faceindex.errors import InputError
from faceindex.execution import cluster
from faceindex.paths import unsigned
from faceindex.settings import Admitting, Alignment, Decision, Erasing, Options, Recipe, Selection, pick
from faceindex.sources import Listing, check_kind, list_source
from faceindex.stages.calibrate import recalibrate
from faceindex.stages.describe import descriptor_of
from faceindex.stages.draft import Draft
from faceindex.stages.encode import encode, forget_damaged
from faceindex.stages.erase import erase
from faceindex.stages.fit import fit
from faceindex.stages.ingest import ingest
from faceindex.stages.moves import adopt, find_former
from faceindex.stages.pca import choose_solver
from faceindex.stages.people import subject_numbers
from faceindex.stages.read import must_see
from faceindex.store.objects import WORK, Store
from faceindex.store.snapshot import Snapshot, SourceRecord
from faceindex.store.transaction import Transaction, is_unfinished
from faceindex.subspace.design import Support, plan

Changes = dict[str, Any]


@contextlib.contextmanager
def _drafting(transaction: Transaction, options: Options, listing: Listing | None = None) -> Iterator[Draft]:
    with transaction:
        paths = [transaction.store.locate(transaction.marker), *(must_see(listing) if listing else ())]
        rows = transaction.base.images + (len(listing.entries) if listing else 0)
        with cluster.start(options, rows, paths) as runner:
            draft = Draft(runner, transaction.staging, transaction.base)
            yield draft
            if draft.snapshot.encoded:
                recalibrate(draft)
            draft.change(subjects=draft.subjects)
            draft.changes["changed"] = (
                transaction.commit(draft.snapshot, draft.must_commit) != transaction.base
            )


def _recipe(base: Snapshot, options: Options) -> Recipe:
    """The stored recipe with what is named changed. A preset resets it, and a method its dimensions."""
    stored = None if options.get("preset") or not base.fit else base.fit.recipe
    if stored and options.get("method") not in (None, stored.method):
        stored = replace(stored, code_length=None, pca_dims=None, whiten_dims=None)
    recipe = pick(Recipe, options, stored)
    if options.get("whiten_dims") and recipe.method != "efm2":
        raise InputError("--whiten-dims applies to --method efm2 alone")
    return recipe


def _list(former: SourceRecord, url: str, options: Options) -> tuple[Listing, SourceRecord]:
    """A source keeps its way of naming rows. Its filters hold for one run."""
    selection = pick(Selection, options, Selection(former.subject_pattern, id_prefix=former.id_prefix))
    listing = list_source(url, selection)
    return listing, SourceRecord(
        selection.subject_pattern, selection.id_prefix, former.detect, listing.synthetic
    )


def _follow(
    draft: Draft, url: str, listing: Listing, source: SourceRecord, options: Options
) -> tuple[Listing, SourceRecord]:
    """If the library has moved, it keeps its rows and its way of naming them."""
    snapshot = draft.snapshot
    if snapshot.segments or snapshot.fit:
        check_kind(snapshot.vector_length, listing.vector_length, listing.url)
    is_new = listing.url not in snapshot.sources
    if former := find_former(draft, listing, source.id_prefix, is_new and options.get("id_prefix") is None):
        adopt(draft, former, listing.url)
        record = snapshot.sources[former]
        if is_new and (record.subject_pattern or record.id_prefix or record.detect):
            return _list(record, url, options)
    return listing, source


def _alignment(base: Snapshot, options: Options) -> Alignment:
    alignment = pick(Alignment, options, base.alignment)
    if alignment.crop and alignment.detect:
        raise InputError("--crop and --detect both say where the face is: use one (`--crop none` clears it)")
    return alignment


def _check_first_fit(draft: Draft, listing: Listing, alignment: Alignment, recipe: Recipe) -> None:
    """Refuse before any image is read what the fit would refuse after."""
    descriptor = descriptor_of(recipe, listing.vector_length)
    width, count = descriptor.length(alignment.shape(listing.vector_length)), len(listing.entries)
    dims = plan(recipe, Support.of(subject_numbers(listing.entries), width, descriptor.trained)).pca_dims
    choose_solver(recipe.solver, count, width, min(dims, count), draft.runner.memory)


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
    listing, source = _list(base.sources.get(unsigned(url), SourceRecord()), url, options)
    with _drafting(transaction, options, listing) as draft:
        if fitting and not base.segments:
            _check_first_fit(draft, listing, alignment, recipe)
        ingest(draft, *_follow(draft, url, listing, source, options), alignment, pick(Admitting, options))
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
    listing, source = _list(base.sources.get(unsigned(url), SourceRecord()), url, options)
    with _drafting(transaction, options, listing) as draft:
        listing, source = _follow(draft, url, listing, source, options)
        source = replace(source, detect=pick(Alignment, options, Alignment(detect=source.detect)).detect)
        ingest(draft, listing, source, base.alignment, pick(Admitting, options))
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
    if not (asked.subject or asked.id or asked.source):
        raise InputError("say what to remove, with --subject, --id or --source")
    # A first build that was interrupted has no snapshot, and yet has staged faces.
    with _drafting(Transaction(store, create=bool(store.sizes(WORK))), options) as draft:
        draft.must_commit = is_unfinished(store, draft.snapshot)
        erase(draft, asked)
        if draft.snapshot.encoded:
            encode(draft)
    return draft.changes
