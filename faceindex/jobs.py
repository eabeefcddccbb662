"""Whole jobs: those that a TOML file describes, and the demo."""

import os
import posixpath
import tomllib
from typing import Any

from faceindex import api
from faceindex.errors import InputError
from faceindex.locations import Location, absolute, is_remote, read_bytes, write_bytes
from faceindex.settings import Cluster, check_names, names

_TABLES = ("build", "evaluate", "compare")
_PATHS = ("source", "index", "probes", "report", "output", "scores")
_CLUSTER = list(vars(Cluster()))
_DEMO_SUBJECTS, _DEMO_SHOTS = 200, 5
_DEMO_GUESTS = (3, 41, 97, 150, 900)  # The last is a stranger.
# A job file says everything, so what it no longer names goes back to its default.
_CLEARED = {
    "preset": "accurate",
    "size": "64x96",
    "crop": "none",
    "detect": False,
    "subject_pattern": "",
    "id_prefix": "",
    "fpir": 0.01,
    "threshold_rule": "calibrated",
}


def read_job(location: Location) -> dict[str, Any]:
    """A job file's settings, checked, with paths made absolute from the file's own folder."""
    url = absolute(location)
    try:
        job = _normalised(tomllib.loads(read_bytes(url).decode("utf-8-sig")), posixpath.dirname(url))
        check_names(job, ["source", "index", *_TABLES, *names("build")])
        for table in _TABLES:
            if not isinstance(job.get(table, {}), dict):
                raise InputError(f"{table} must be a table, written [{table}]")
            check_names(job.get(table, {}), names(table))
            api.checked(table, job.get(table, {}))
        api.checked("build", {name: job[name] for name in names("build") if name in job})
        for needed in ["source"] if "compare" in job else ["source", "index"]:
            if needed not in job:
                raise InputError(f"it names no {needed}")
    except UnicodeDecodeError:
        raise InputError(f"{url} is not UTF-8, as TOML must be: save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, InputError) as error:
        raise InputError(f"{url}: {error}") from None
    return job


def _normalised(table: dict[str, Any], folder: str) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for key, value in table.items():
        if (name := key.replace("-", "_")) in settings:
            raise InputError(f"{name} is set twice")
        if name in _PATHS:
            if not isinstance(value, str) or not value or not value.isprintable():
                raise InputError(f"{name} must be a path in quotes, with forward slashes")
            value = value if is_remote(value) else absolute(posixpath.join(folder, os.path.expanduser(value)))
        settings[name] = _normalised(value, folder) if isinstance(value, dict) else value
    return settings


def run(job: Location, **options: Any) -> dict[str, Any]:
    """Build, evaluate and report, or compare, as the file says. `options` choose the cluster."""
    settings, results = read_job(job), {}
    where = {name: value for name, value in api.checked("run", options).items() if value is not None}
    where = where or {name: settings[name] for name in _CLUSTER if name in settings}

    def common(command: str) -> dict[str, Any]:
        return {name: settings[name] for name in names(command) if name in settings and name not in _CLUSTER}

    if "index" in settings:
        url = settings["index"]
        index = api.build(
            settings["source"], url, **_CLEARED | common("build") | settings.get("build", {}) | where
        )
        results["build"] = index.info() | index.changes
        asked = {"report": f"{url}-report.html"} | settings.get("evaluate", {})
        results["evaluate"] = api.evaluate(url, **asked | where)
    if "compare" in settings:
        asked = {"report": f"{os.path.splitext(absolute(job))[0]}-report.html"} | settings["compare"]
        results["compare"] = api.compare(settings["source"], **common("compare") | asked | where)
    return results


def demo(url: Location = "demo-index", **options: Any) -> dict[str, Any]:
    """The whole job on synthetic faces. The faces, the report and a scene are written beside the index."""
    import cv2

    from faceindex.imaging.synthetic import draw_faces, draw_scene
    from faceindex.storage.manifest import find_latest
    from faceindex.storage.objects import Store

    url, where = absolute(url), api.checked("demo", options)
    photos, report, scene = f"{url}-faces", f"{url}-report.html", f"{url}-scene.png"
    if (present := find_latest(Store(url))) and list(present.sources) != [photos]:
        raise InputError(f"{url} is an index of other images: give the demo a new folder")
    if not Store(photos).sizes().keys() <= {".synthetic", *map(_demo_name, range(_DEMO_SUBJECTS))}:
        raise InputError(f"{photos} holds other files: give the demo a new folder")
    write_bytes(f"{photos}/.synthetic", b"")
    for subject in range(_DEMO_SUBJECTS):
        for shot, face in enumerate(draw_faces([subject] * _DEMO_SHOTS, range(_DEMO_SHOTS))):
            write_bytes(f"{photos}/{_demo_name(subject)}/{shot}.png", cv2.imencode(".png", face)[1].tobytes())
    write_bytes(scene, cv2.imencode(".png", draw_scene(_DEMO_GUESTS)[0])[1].tobytes())

    index = api.build(photos, url, **where)
    return {
        "build": index.info() | index.changes,
        "evaluate": api.evaluate(url, report=report, **where),
        "scan": api.scan(index, scene, draw=posixpath.dirname(url))[0],
    }


def _demo_name(subject: int) -> str:
    return f"synthetic-{subject:03}"
