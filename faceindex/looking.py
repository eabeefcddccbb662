"""`query` and `scan` as commands: their answers, and the pictures and tables that go with them."""

import re
from collections.abc import Iterator, Mapping
from itertools import takewhile
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from faceindex import queries
from faceindex.errors import InputError
from faceindex.imaging.decode import as_grey
from faceindex.index import Index
from faceindex.locations import absolute, check_outputs, read_bytes, write_bytes
from faceindex.settings import Cluster, Scanning, Search, Selection, pick
from faceindex.sources.entries import in_zarr
from faceindex.storage.facts import check_kind
from faceindex.storage.tables import read_catalog, to_parquet

Answer = dict[str, Any]
MAX_DRAWN = 2000  # Faces on a contact sheet.
_DETECTIONS = pa.schema(
    {"scene": pa.string()}
    | dict.fromkeys(("x", "y", "width", "height"), pa.int64())
    | {"score": pa.float64(), "decision": pa.string(), "subject": pa.string(), "distance": pa.float64()}
)


def query(index: Index, images: Any, options: Mapping[str, Any]) -> Iterator[Answer]:
    sheet, drawn = pick(Search, options).draw, []
    for answer, face in index.answers(
        images, {name: value for name, value in options.items() if name != "draw"}
    ):
        if sheet and face is not None:
            drawn.append((answer, face))
            if len(drawn) * (1 + len(answer["matches"])) > MAX_DRAWN:
                raise InputError(
                    f"--draw has a limit of {MAX_DRAWN:,} faces: give fewer queries, or lower -k"
                )
        yield answer
    if sheet and drawn:
        write_bytes(sheet, _contact_sheet(index, drawn))


def _contact_sheet(index: Index, drawn: list[tuple[Answer, Any]]) -> bytes:
    from faceindex.report.pictures import contact_sheet
    from faceindex.report.shown import Shown
    from faceindex.storage.segments import read_faces

    manifest = index.snapshot.manifest
    check_kind(manifest, None, "--draw")
    ids = sorted({match["id"] for answer, _ in drawn for match in answer["matches"]})
    rows = pc.index_in(
        pa.array(ids, pa.string()), read_catalog(index.store, manifest, ["id"])["id"]
    ).to_numpy()
    faces = dict(zip(ids, read_faces(index.store, manifest.segments, rows), strict=True)) if ids else {}
    return contact_sheet(
        [
            (
                Shown(str(answer["query"]), answer["subject"] or answer["decision"], face),
                [Shown(face=faces[match["id"]], **match) for match in answer["matches"]],
            )
            for answer, face in drawn
        ]
    )


def scan(index: Index, scenes: Any, options: Mapping[str, Any]) -> list[Answer]:
    from faceindex.scanner import Scanner

    scanning, manifest = pick(Scanning, options), index.snapshot.manifest
    check_kind(manifest, None, "a scene")
    check_outputs(scanning.output)
    scanner, items = Scanner(index.snapshot.model, manifest.framing, scanning), list(queries.as_items(scenes))
    if not all(map(queries.is_path, items)):
        if scanning.draw or any(map(queries.is_path, items)):
            raise InputError("give scenes as files to draw them, and do not mix files with arrays")
        answers = [
            _answer(index, place, scanner.look(as_grey(item)), options) for place, item in enumerate(items)
        ]
    else:
        files = [
            row for listing in queries.listings(items, pick(Selection, options)) for row in _files(listing)
        ]
        locations = [file["_location"] for file in files]
        if len(files) > 1 or pick(Cluster, options) != Cluster():
            from faceindex.pipeline.scanning import look_at_files

            reach = [file["_location"] for file in files if file["_bytes"]][:1]
            sightings = look_at_files(scanner, locations, reach, options)
        else:
            sightings = list(map(scanner.look_at_file, locations))
        seen = [
            (f, s)
            for f, s in zip(files, sightings, strict=True)
            if not (f["_optional"] and isinstance(s, str))
        ]
        answers = [_answer(index, file["id"], sighting, options) for file, sighting in seen]
        if scanning.draw:
            _draw_scenes(scanning.draw, answers, [file["_location"] for file, _ in seen])
    if scanning.output:
        rows = [
            {
                "scene": str(answer["scene"]),
                **dict(zip(_DETECTIONS.names[1:5], face["box"], strict=True)),
                **face,
            }
            for answer in answers
            for face in answer.get("faces", ())
        ]
        write_bytes(scanning.output, to_parquet(pa.Table.from_pylist(rows, _DETECTIONS)))
    return answers


def _files(listing: Any) -> list[dict[str, Any]]:
    if in_zarr(listing.entries):
        raise InputError(f"{listing.url} is a Zarr group: scenes are image files")
    return listing.entries.select(["id", "_location", "_bytes", "_optional"]).to_pylist()


def _answer(index: Index, name: str | int, sighting: Any, options: Mapping[str, Any]) -> Answer:
    if isinstance(sighting, str):
        return {"scene": name, "error": sighting}
    verdicts = index.judge(sighting.codes, sighting.face_like, {**options, "k": 1})
    crops, faces = len(verdicts) // max(len(sighting.faces), 1), []
    for place, found in enumerate(sighting.faces):
        best = min(verdicts[place * crops : (place + 1) * crops], key=lambda verdict: _nearest(verdict) or 0)
        named = {"decision": best["decision"], "subject": best["subject"], "distance": _nearest(best)}
        faces.append({"box": [round(side) for side in found.box], "score": float(found.score), **named})
    return {"scene": name, "faces": faces}


def _nearest(verdict: Answer) -> float | None:
    return verdict["matches"][0]["distance"] if verdict["matches"] else None


def _draw_scenes(folder: str, answers: list[Answer], locations: list[str]) -> None:
    """Each scene as FOLDER/its name.png, with as much of its path as tells it from the others."""
    from faceindex.report.pictures import draw_boxes

    parts = [re.split("/+", location) for location in locations]
    levels = zip(*(names[:-1] for names in parts), strict=False)
    common = len(list(takewhile(lambda level: len(set(level)) == 1, levels)))
    for answer, location, names in zip(answers, locations, parts, strict=True):
        if "faces" in answer:
            boxes = [
                (f["box"], f["subject"] or f["decision"], f["decision"] == "known") for f in answer["faces"]
            ]
            # The whole name stays, so that no scene is overwritten, by its own drawing or another's.
            answer["drawn"] = f"{absolute(folder)}/{'/'.join(names[common:])}.faces.png"
            write_bytes(answer["drawn"], draw_boxes(read_bytes(location), boxes))
