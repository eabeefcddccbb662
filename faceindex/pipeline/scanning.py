"""Scan many scenes on the cluster."""

from collections.abc import Mapping
from typing import Any

from faceindex.pipeline import cluster
from faceindex.pipeline.runner import shared, task
from faceindex.scanner import Scanner, Sighting

_SCENES_A_TASK = 8


def _look(scanner: Scanner, locations: list[str]) -> list[Sighting | str]:
    return [scanner.look_at_file(location) for location in locations]


def look_at_files(
    scanner: Scanner, locations: list[str], reach: list[str], options: Mapping[str, Any]
) -> list[Sighting | str]:
    with cluster.start(options, len(locations), reach) as runner:
        step, held = (
            min(_SCENES_A_TASK, 1 + len(locations) // (4 * runner.workers * runner.threads)),
            shared(scanner),
        )
        tasks = [
            task(_look, held, locations[start : start + step]) for start in range(0, len(locations), step)
        ]
        return [sighting for batch in runner.compute(tasks, "Scanning") for sighting in batch]
