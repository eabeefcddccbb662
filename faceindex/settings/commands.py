"""Which settings each command takes, and turning a caller's keywords into that command's options."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any
lazy import difflib

from faceindex.errors import InputError, abridged
from faceindex.settings.declaration import Setting, settings_of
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
lazy from faceindex.settings.options import (
    AuditOptions,
    BuildOptions,
    ClusterOptions,
    CompareOptions,
    EvaluateOptions,
    ExportOptions,
    FindOptions,
    FitOptions,
    Given,
    GroupOptions,
    LabelOptions,
    MatchOptions,
    NoOptions,
    QueryOptions,
    RemoveOptions,
    ScanOptions,
    ServeOptions,
)

type Keywords = Mapping[str, object]  # Settings by name, as a caller or a job file gave them.


@dataclass(frozen=True)
class Command:
    # A function, so that `--help` does not wait for the dataclasses of options to be made.
    load_options_type: Callable[[], type]
    settings: list[Setting]

    @property
    def options_type(self) -> type:
        return self.load_options_type()

    @property
    def names(self) -> list[str]:
        return [setting.name for setting in self.settings]

    @property
    def takes_client(self) -> bool:
        """Whether it runs on workers, so that Python callers may give it a Dask client."""
        return issubclass(self.options_type, ClusterOptions)

    def check(self, keywords: Keywords) -> None:
        """Refuse a wrong name or value."""
        check_names(keywords, self.names)
        self.parse(keywords)

    def parse(self, keywords: Keywords) -> Any:
        """Return an instance of `options_type`. A keyword that is None counts as not given."""
        values_by_group = defaultdict[type, dict[str, object]](dict)
        for setting in self.settings:
            value = keywords.get(setting.name)
            if value is not None:
                values_by_group[setting.group][setting.name] = _parse_value(setting, value)
        if keywords.get("client") is not None:
            values_by_group[Cluster]["client"] = keywords["client"]

        parts = {}
        for part in fields(self.options_type):
            default: Any = part.default
            group = type(default.values if isinstance(default, Given) else default)
            if given := values_by_group.get(group):
                values = group(**given)
                parts[part.name] = Given(values, frozenset(given)) if isinstance(default, Given) else values
        return self.options_type(**parts)


def _parse_value(setting: Setting, value: object) -> object:
    try:
        return setting.parse(value)
    except (ValueError, TypeError, OverflowError, RecursionError, re.error) as error:
        raise InputError(f"{setting.flag} {abridged(value)}: {abridged(error, 200)}") from None


def check_names(given: Iterable[str], allowed: Sequence[str]) -> None:
    """Refuse a misspelt setting, and suggest the right one."""
    for name in given:
        if name not in allowed:
            close = difflib.get_close_matches(name.lower(), allowed, n=1)
            hint = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(allowed)}"
            raise InputError(f"unknown setting {name!r}: {hint}")


def _command(load_options_type: Callable[[], type], *settings: list[Setting]) -> Command:
    return Command(load_options_type, [*some for some in settings])


_CLUSTER = settings_of(Cluster)
_INGEST = settings_of(Selection) + settings_of(Alignment) + settings_of(Admitting)
_FIT = settings_of(Recipe) + settings_of(Decision)
_FACE_HINTS = settings_of(Search, "box", "eyes", "detect")

COMMANDS = frozendict(
    build=_command(lambda: BuildOptions, _INGEST, _FIT, settings_of(Networks), _CLUSTER),
    ingest=_command(
        lambda: BuildOptions,
        _INGEST,
        settings_of(Recipe, "preset"),
        settings_of(Networks, "detector"),
        _CLUSTER,
    ),
    fit=_command(lambda: FitOptions, _FIT, settings_of(Networks, "network"), _CLUSTER),
    encode=_command(lambda: ClusterOptions, _CLUSTER),
    add=_command(
        lambda: BuildOptions,
        settings_of(Selection),
        settings_of(Alignment, "detect"),
        settings_of(Admitting),
        _CLUSTER,
    ),
    remove=_command(lambda: RemoveOptions, settings_of(Erasing), _CLUSTER),
    query=_command(
        lambda: QueryOptions,
        settings_of(Search),
        settings_of(Filter),
        settings_of(Selection),
        settings_of(Decision),
    ),
    find=_command(
        lambda: FindOptions, settings_of(Wanted), settings_of(Filter), _FACE_HINTS, settings_of(Decision)
    ),
    match=_command(lambda: MatchOptions, settings_of(Verification), _FACE_HINTS),
    group=_command(
        lambda: GroupOptions,
        settings_of(Reviewing),
        settings_of(Filter),
        settings_of(Neighbours),
        settings_of(Regrouping),
        _CLUSTER,
    ),
    export=_command(lambda: ExportOptions, settings_of(Exporting), settings_of(Filter), _CLUSTER),
    audit=_command(lambda: AuditOptions, settings_of(Reviewing), settings_of(Neighbours), _CLUSTER),
    label=_command(lambda: LabelOptions, settings_of(Renaming), settings_of(Objecting), _CLUSTER),
    serve=_command(lambda: ServeOptions, settings_of(Serving)),
    evaluate=_command(
        lambda: EvaluateOptions,
        settings_of(Protocol),
        settings_of(Filter),
        settings_of(Verification),
        settings_of(Scoring),
        settings_of(Selection),
        settings_of(Alignment, "detect"),
        _CLUSTER,
    ),
    compare=_command(
        lambda: CompareOptions,
        settings_of(Splitting),
        settings_of(Contenders),
        settings_of(Scoring),
        settings_of(Selection),
        settings_of(Alignment, "size", "crop", "detect"),
        settings_of(Networks),
        settings_of(Recipe, "preset", "descriptor", "code_length", "pca_dims", "whiten_dims", "solver"),
        _CLUSTER,
    ),
    scan=_command(
        lambda: ScanOptions,
        settings_of(Scanning),
        settings_of(Selection, "include", "exclude", "column", "encoding"),
        settings_of(Decision),
        _CLUSTER,
    ),
    info=_command(lambda: NoOptions),
    verify=_command(lambda: ClusterOptions, _CLUSTER),
    run=_command(lambda: ClusterOptions, _CLUSTER),
    demo=_command(lambda: ClusterOptions, _CLUSTER),
)
