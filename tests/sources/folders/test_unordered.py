"""Buckets that list in no order, or not from a given name, give the entries that others do."""

import pytest

from faceindex.settings.groups import Selection
from faceindex.sources.listing import list_source
from faceindex.sources.status import MISSING, status_of, statuses_of
from faceindex.system.paths import filesystem
from tests.buckets import UnorderedListing

# On S3 `a-b` and `a.c` sort before `a/`, and on a disk after it.
FOLDERS = {"a": 25, "a-b": 2, "a.c": 1, "a0": 3, "é x+": 3, ".hidden": 2}
SERVERS = [(True, True), (False, True), (False, False)]


@pytest.mark.parametrize(("refuses", "shuffles"), SERVERS)
def test_the_entries_are_the_same_in_parts_of_any_size(s3, s3_server, monkeypatch, refuses, shuffles):
    system, top = filesystem(s3)
    paths = [f"{folder}/{number}.png" for folder, count in FOLDERS.items() for number in range(count)]
    system.pipe({f"{top}/{path}": path.encode() for path in paths})
    bucket, _, prefix = top.partition("/")
    for marker in ("", "a/"):  # As the console makes for a folder.
        system.call_s3("put_object", Bucket=bucket, Key=f"{prefix}/{marker}", Body=b"")
    expected = list_source(s3, Selection()).entries
    assert set(expected["id"].to_pylist()) == {path for path in paths if path[0] != "."}

    server = UnorderedListing(s3_server._server.app)
    server.refuses, server.shuffles = refuses, shuffles
    monkeypatch.setattr(s3_server._server, "app", server)
    for rows in (1000, 12):
        monkeypatch.setattr("faceindex.sources.kinds.PART_ROWS", rows)
        assert list_source(s3, Selection()).entries.to_pylist() == expected.to_pylist()


@pytest.mark.parametrize("keys_a_file", [1, 200])
def test_no_file_is_missed_where_a_listing_stops_short(directory_bucket, monkeypatch, keys_a_file):
    monkeypatch.setattr("faceindex.sources.status._KEYS_A_FILE", keys_a_file)
    system, top = filesystem(directory_bucket)
    system.pipe({f"{top}/{number:02}.png": bytes(number) for number in range(30) if number != 12})
    urls = [f"{directory_bucket}/{number:02}.png" for number in range(10, 20)]
    statuses = statuses_of(urls)
    assert statuses == list(map(status_of, urls)) and statuses.count(MISSING) == 1
