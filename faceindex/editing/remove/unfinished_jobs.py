"""The files that other jobs have staged in an index, and which of those jobs may keep them."""

from collections.abc import Collection
from dataclasses import dataclass

from faceindex.editing.remove.identifiers import Identifiers
from faceindex.editing.remove.table_search import search_tables
from faceindex.store.commits import scratch
from faceindex.store.commits.transaction import job_tag
from faceindex.store.objects import CATALOGS, REJECTS, WORK, Store, parse_name
from faceindex.store.snapshot import Snapshot
from faceindex.workspace.draft import Draft

_MARKER_SUFFIX = ".writer"  # Of the file that says that a job has begun.
_TABLE_SUFFIXES = (".parquet", ".json")  # A checkpoint is JSON, and may have rejects on it.


@dataclass(frozen=True)
class StagedFiles:
    """The catalogs, rejects, checkpoints and markers that are no part of a snapshot."""

    job_of: dict[str, str]  # By the file's name.

    @classmethod
    def beside(cls, store: Store, snapshot: Snapshot) -> StagedFiles:
        """List the store's files that the snapshot does not use."""
        present = {*names for names in store.overlapped(store.names, (CATALOGS, REJECTS, WORK))}
        parsed = {name: parse_name(name) for name in present - snapshot.objects()}
        return cls({name: parts.job for name, parts in parsed.items() if parts})

    def hold_data(self) -> bool:
        """Say whether there is anything but markers, and the steps of a `group` or an `audit`."""
        return any(not name.endswith((_MARKER_SUFFIX, scratch.SUFFIX)) for name in self.job_of)

    def tables(self) -> list[str]:
        """List the files that can name a person."""
        return sorted(name for name in self.job_of if name.endswith(_TABLE_SUFFIXES))

    def unfinished_jobs(self) -> set[str]:
        """Return the jobs that are running, or were interrupted and can go on."""
        return {job for name, job in self.job_of.items() if name.endswith(_MARKER_SUFFIX)}

    def jobs_reading(self, url: str) -> set[str]:
        """Return the jobs whose source this is."""
        suffix = f"-{job_tag(url)}"
        return {job for job in self.job_of.values() if job.endswith(suffix)}


def jobs_to_spare(
    draft: Draft, barred: Identifiers, names: tuple[str, ...], dropped_sources: Collection[str]
) -> set[str]:
    """Return the unfinished jobs that hold nothing erased, and read none of the dropped sources."""
    staged = StagedFiles.beside(draft.store, draft.snapshot)  # Afresh, since a running job stages more.
    jobs = staged.unfinished_jobs() - {draft.staging.job}
    their_tables = [name for name in staged.tables() if staged.job_of[name] in jobs]
    for table_name in search_tables(draft.runner, draft.store, their_tables, barred, names):
        jobs.discard(staged.job_of[table_name])
    for url in dropped_sources:
        jobs -= staged.jobs_reading(url)
    return jobs
