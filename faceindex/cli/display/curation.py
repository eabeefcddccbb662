"""What `group`, `audit` and `export` print."""

from collections.abc import Iterator

from faceindex.cli.display.text import Row, printable, table_lines, written_file_lines
from faceindex.report.numbers import counted
from faceindex.results import Audit, AuditFinding, Exported, Grouping

_FINDINGS_SHOWN = 50
_IDS_SHOWN = 2  # Of each finding.


def grouping_lines(grouping: Grouping) -> Iterator[str]:
    if grouping["faces"]:
        yield from _groups_found(grouping)
    else:
        yield f"No unlabelled face is left to group: {printable(grouping['reason'])}."
    yield from written_file_lines(grouping)


def _groups_found(grouping: Grouping) -> Iterator[str]:
    faces = counted(grouping["faces"], "unlabelled face")
    groups = counted(grouping["groups"] - grouping["alone"], "group")
    yield f"{faces}: {groups}, and {grouping['alone']:,} alone"
    rows = [
        ("largest", ", ".join(map(str, grouping["largest"])) or "none"),
        ("with a suggested name", f"{grouping['suggested']:,}"),
    ]
    if grouping["left_out"]:
        rows.append(("too poor to group", f"{grouping['left_out']:,}"))
    if grouping["search"] == "cells":
        rows.append(("search", _in_cells(grouping["recall"])))
    if grouping["searched"] < grouping["faces"] // 2:
        rows.append(("new since the last grouping", f"{grouping['searched']:,}"))
    yield from table_lines(rows, "<<")
    if not grouping["output"] and not grouping["report"]:
        yield "`faceindex serve` lets you name them. --output groups.csv lists them."


def _in_cells(recall: float) -> str:
    return f"in cells, with a recall of {recall:.1%} on a sample"


def export_lines(exported: Exported) -> Iterator[str]:
    if exported["reason"]:
        yield f"No face to export: {printable(exported['reason'])}."
        if not exported["written"] and not exported["deleted"]:
            return
    noun = {"xmp": "sidecar", "photos": "photo", "faces": "face"}[exported["form"]]
    yield f"{counted(exported['written'], noun)} written to {printable(exported['dest'])}"
    counts = {
        "already up to date": exported["unchanged"],
        "deleted, as their faces have other names now": exported["deleted"],
        "faces that keep a person's other tag": exported["overruled"],
        "aligned faces in place of images from Python": exported["as_faces"],
        "photos that could not be exported": exported["skipped"],
    }
    if rows := [(meaning, f"{count:,}") for meaning, count in counts.items() if count]:
        yield from table_lines(rows, "<>")
    for problem in exported["problems"]:
        yield f"    {printable(problem)}"


def audit_lines(audit: Audit) -> Iterator[str]:
    findings = audit["findings"]
    yield f"{counted(len(findings), 'finding')} in {counted(audit['faces'], 'face')}"
    if findings:
        header = ["kind", "subjects", "ids"]
        yield from table_lines([header, *map(_finding_row, findings[:_FINDINGS_SHOWN])], "<<<")
    if len(findings) > _FINDINGS_SHOWN:
        yield "  and more, which --json, --output and --report list"
    if audit["search"] == "cells":
        yield f"Searched {_in_cells(audit['recall'])}."
    yield from written_file_lines(audit)


def _finding_row(finding: AuditFinding) -> Row:
    subjects = ", ".join(subject or "?" for subject in finding["subjects"])
    ids = ", ".join(finding["ids"][:_IDS_SHOWN])
    if len(finding["ids"]) > _IDS_SHOWN:
        ids += f" and {len(finding['ids']) - _IDS_SHOWN:,} more"
    return [finding["kind"], subjects, ids]
