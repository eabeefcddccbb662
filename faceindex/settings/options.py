"""The options of each command as one typed value, made of the groups of settings that it takes."""

from dataclasses import dataclass, replace
from typing import Any

from faceindex.settings.groups import (
    Admitting,
    Alignment,
    Cluster,
    Contenders,
    Decision,
    Erasing,
    Exporting,
    Filter,
    Neighbours,
    Networks,
    Objecting,
    Protocol,
    Recipe,
    Regrouping,
    Renaming,
    Reviewing,
    Scanning,
    Scoring,
    Search,
    Selection,
    Serving,
    Splitting,
    Verification,
    Wanted,
)


@dataclass(frozen=True)
class Given[Group]:
    """A group of settings, for which it matters which ones the user gave.

    `"preset" in options.recipe` says whether that setting was given.
    """

    values: Group  # Defaults stand for those that were not given.
    names: frozenset[str] = frozenset()

    def __contains__(self, name: str) -> bool:
        return name in self.names

    def over(self, stored: Group) -> Group:
        """Return the settings that an index has stored, with the given ones in their place."""
        changes = {name: getattr(self.values, name) for name in self.names}
        stored_dataclass: Any = stored
        return replace(stored_dataclass, **changes)


@dataclass(frozen=True)
class NoOptions:
    """For a command that takes none."""


@dataclass(frozen=True)
class ClusterOptions:
    """For a command that takes no other options than where to run."""

    cluster: Cluster = Cluster()


@dataclass(frozen=True)
class ModelOptions(ClusterOptions):
    """What decides how a photo becomes a code. `presets` resolves them."""

    alignment: Given[Alignment] = Given(Alignment())
    recipe: Given[Recipe] = Given(Recipe())
    networks: Networks = Networks()


@dataclass(frozen=True)
class FitOptions(ModelOptions):
    decision: Given[Decision] = Given(Decision())


@dataclass(frozen=True)
class BuildOptions(FitOptions):
    """For `build`, and for `ingest` and `add`, which each take some of them."""

    selection: Given[Selection] = Given(Selection())
    admitting: Admitting = Admitting()


@dataclass(frozen=True)
class RemoveOptions(ClusterOptions):
    erasing: Erasing = Erasing()


@dataclass(frozen=True)
class LabelOptions(ClusterOptions):
    renaming: Renaming = Renaming()
    objecting: Objecting = Objecting()


@dataclass(frozen=True)
class ServeOptions:
    serving: Serving = Serving()


@dataclass(frozen=True)
class QueryOptions:
    search: Search = Search()
    filter: Filter = Filter()
    selection: Selection = Selection()
    decision: Given[Decision] = Given(Decision())


@dataclass(frozen=True)
class FindOptions:
    wanted: Wanted = Wanted()
    filter: Filter = Filter()
    search: Search = Search()
    decision: Given[Decision] = Given(Decision())


@dataclass(frozen=True)
class MatchOptions:
    verification: Verification = Verification()
    search: Search = Search()


@dataclass(frozen=True)
class ScanOptions(ClusterOptions):
    scanning: Scanning = Scanning()
    selection: Selection = Selection()
    decision: Given[Decision] = Given(Decision())


@dataclass(frozen=True)
class AuditOptions(ClusterOptions):
    reviewing: Reviewing = Reviewing()
    neighbours: Neighbours = Neighbours()


@dataclass(frozen=True)
class GroupOptions(ClusterOptions):
    reviewing: Reviewing = Reviewing()
    filter: Filter = Filter()
    neighbours: Neighbours = Neighbours()
    regrouping: Regrouping = Regrouping()


@dataclass(frozen=True)
class ExportOptions(ClusterOptions):
    exporting: Exporting = Exporting()
    filter: Filter = Filter()


@dataclass(frozen=True)
class EvaluateOptions(ClusterOptions):
    protocol: Given[Protocol] = Given(Protocol())
    filter: Filter = Filter()
    verification: Verification = Verification()
    scoring: Scoring = Scoring()
    selection: Selection = Selection()
    alignment: Given[Alignment] = Given(Alignment())


@dataclass(frozen=True)
class CompareOptions(ModelOptions):
    splitting: Given[Splitting] = Given(Splitting())
    contenders: Contenders = Contenders()
    scoring: Scoring = Scoring()
    selection: Selection = Selection()
