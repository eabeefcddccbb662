"""`evaluate`: run an evaluation, sum it up, and write its exports and its report."""

import logging
import math
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from faceindex.errors import InputError
from faceindex.evaluation.all_probes import Evaluation, Results
from faceindex.evaluation.outputs import probe_table, report_page
from faceindex.execution import cluster
from faceindex.metrics import summary
from faceindex.paths import check_outputs, open_output, write_bytes
from faceindex.report import exports
from faceindex.settings import Alignment, Filter, Options, Protocol, Scoring, Selection, pick
from faceindex.sources import Listing, check_kind, list_source
from faceindex.stages.lookup import Catalog
from faceindex.stages.read import load_source, must_see
from faceindex.store.catalog import carried_names, carried_schema, read_columns
from faceindex.store.model import read_model
from faceindex.store.objects import Store
from faceindex.store.snapshot import Snapshot, snapshot_name
from faceindex.store.summary import searchable, summarise
from faceindex.subspace.design import count_labels

MAX_RANK = 10_000


def evaluate(store: Store, snapshot: Snapshot, options: Options) -> dict[str, Any]:
    protocol, scoring, selection = pick(Protocol, options), pick(Scoring, options), pick(Selection, options)
    match = scoring.match or "nearest"
    if protocol.max_rank > MAX_RANK:
        raise InputError(f"--max-rank {protocol.max_rank} is over the limit of {MAX_RANK:,}")
    if not protocol.probes and (selection != Selection() or options.get("detect")):
        raise InputError(
            "--include, --exclude, --subject-pattern, --id-prefix and --detect apply to --probes"
        )
    model = read_model(store, searchable(store, snapshot))
    listing = list_source(protocol.probes, selection) if protocol.probes else None
    if listing:
        check_kind(snapshot.vector_length, listing.vector_length, listing.url)
    check_outputs(protocol.output, protocol.scores, scoring.report)
    carried = carried_schema(listing.entries.schema).names if listing else carried_names(store, snapshot)
    if protocol.by and protocol.by not in (columns := ["subject", *carried]):
        raise InputError(f"--by {protocol.by}: the probes have no such column, only {', '.join(columns)}")
    if protocol.scores:
        _check_scores(protocol, read_columns(store, snapshot, ["subject"]), listing, snapshot.subjects)

    paths = [
        store.locate(snapshot_name(snapshot.generation)),
        *(must_see(listing.entries) if listing else ()),
    ]
    with cluster.start(options, snapshot.images, paths) as runner:
        kept = (catalog := Catalog(runner, store, snapshot)).meeting(pick(Filter, options).where)
        loaded = (
            load_source(runner, listing, pick(Alignment, options, snapshot.alignment)) if listing else None
        )
        if loaded and (nameless := loaded.catalog["subject"].null_count):
            fate = "count as strangers" if protocol.distractors else "are left out"
            logging.getLogger("faceindex").warning(f"{nameless:,} probes have no subject, and {fate}")
        evaluation = Evaluation(catalog, model, loaded, protocol, kept)
        results = evaluation.run(match, protocol.max_rank)
        report = summarise(store, snapshot) | _summary(evaluation, results, snapshot, protocol, match)
        report["rejected_probes"] = len(loaded.rejects) if loaded else 0
        report["synthetic"] |= bool(listing and listing.synthetic)
        report["report"] = scoring.report
        if protocol.output:
            exports.write_output(protocol.output, probe_table(evaluation, results, carried))
        if protocol.scores:
            with open_output(protocol.scores) as file:
                names = ["id", "subject"]
                exports.write_scores(
                    file,
                    evaluation.probe_columns(names),
                    evaluation.gallery_columns(names),
                    evaluation.tables(match),
                )
        if scoring.report:
            write_bytes(scoring.report, report_page(report, evaluation, results).encode())
    return report


def _check_scores(protocol: Protocol, gallery: pa.Table, listing: Listing | None, named: int) -> None:
    probes, subjects = (
        listing.entries if listing else gallery,
        named + gallery["subject"].null_count * protocol.distractors,
    )
    searched = len(probes) - probes["subject"].null_count * (not protocol.distractors)
    if searched * subjects > exports.MAX_SCORES:
        raise InputError(
            f"--scores would write {searched * subjects:,} rows, over the limit of "
            f"{exports.MAX_SCORES:,}: use --output, or fewer --probes"
        )


def _summary(
    evaluation: Evaluation, results: Results, snapshot: Snapshot, protocol: Protocol, match: str
) -> dict[str, Any]:
    outcome = results.outcome
    probes = summary.Probes(
        evaluation.people.labels[outcome.probes],
        outcome.ranks,
        outcome.mate_distances,
        results.stranger_distances,
    )
    subjects = evaluation.gallery.subjects[evaluation.kept]
    unlabelled = int((subjects < 0).sum())
    max_rank = min(protocol.max_rank, evaluation.references("mean"))
    threshold = (
        evaluation.model.threshold(snapshot.decision, len(subjects) - unlabelled)
        if match == "nearest"
        else None
    )
    column = evaluation.probe_columns([protocol.by]).take(outcome.probes) if protocol.by else None
    return {
        "protocol": "as-indexed"
        if protocol.as_indexed
        else "cross-fitted"
        if evaluation.cross_fitted
        else "held-out",
        "images": len(subjects),
        "subjects": count_labels(subjects),
        "match": match,
        "max_rank": protocol.max_rank,
        "unlabelled": unlabelled,
        "distractors": unlabelled * protocol.distractors,
        "duplicates": evaluation.duplicates(),
        **summary.identification(probes, outcome.precisions, max_rank),
        **summary.verification(results.genuine, results.impostor, results.sampled),
        "at_index_threshold": {
            "threshold": threshold and math.sqrt(threshold),
            **summary.at_threshold(probes, threshold),
        },
        "by": _breakdown(probes, column, snapshot.decision.fpir) if column else None,
    }


def _breakdown(probes: summary.Probes, column: pa.Table, fpir: float) -> dict[str, Any]:
    cells = column[0].combine_chunks()
    if pa.types.is_nested(cells.type):  # Arrow cannot tell their values apart.
        cells = pa.array([None if value is None else str(value) for value in cells.to_pylist()], pa.string())
    coded = pc.dictionary_encode(
        cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells, "encode"
    )
    texts = pa.array(
        [None if value is None else str(value) for value in coded.dictionary.to_pylist()], pa.string()
    )
    values = pc.unique(texts).sort()
    numbers = pc.index_in(texts, values).to_numpy()[coded.indices.to_numpy()]
    groups = summary.breakdown(probes, numbers, values.to_pylist(), fpir)
    return {"column": column.column_names[0], "fpir_target": fpir, "groups": groups}
