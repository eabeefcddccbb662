"""Building an index, and keeping it up to date."""

import shutil
from itertools import cycle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import faceindex
from faceindex import DamagedIndexError, Index, InputError
from faceindex.faces.descriptors.gabor import Gabor
from faceindex.settings.groups import METHODS
from tests.support import QUICK, SIZE, clusters, face, files, group, photos, rows, save


@pytest.fixture
def source(tmp_path):
    return photos(tmp_path / "photos")


@pytest.fixture
def url(tmp_path):
    return tmp_path / "index"


@pytest.fixture
def build(source, url):
    return lambda **options: faceindex.build(source, url, **options)


# Each method by one solver. The estimator's tests have every pair.
@pytest.mark.parametrize(("method", "solver"), list(zip(METHODS, cycle(["covariance", "svd", "subspace"]))))
@pytest.mark.slow
def test_codes_are_face_coders_on_one_scale(build, url, method, solver):
    build(method=method, solver=solver, **QUICK)
    pixels = np.array([face(s, i).ravel() for s in range(8) for i in range(4)])
    floats = faceindex.FaceCoder(method).fit_transform(pixels, np.arange(32) // 4)
    stored = np.array([row["code"] for _, row in sorted(rows(url).items())])
    assert np.abs(stored).max() == 127
    assert np.abs(stored - floats * 127 / np.abs(floats).max()).max() < 0.51


def test_the_stages_one_by_one_give_what_build_gives(build, source, url, tmp_path, client):
    build(**QUICK)
    staged = tmp_path / "staged"
    assert faceindex.ingest(source, staged, size=SIZE, client=client).info()["code_length"] is None
    with pytest.raises(InputError, match="no model yet"):
        faceindex.encode(staged, client=client)
    faceindex.fit(staged, preset="paper", client=client)
    with pytest.raises(InputError, match="no codes yet: run `faceindex encode`"):
        Index.open(staged)
    faceindex.encode(staged, client=client)
    assert rows(staged) == rows(url)


@pytest.mark.slow
def test_a_rerun_does_nothing_and_a_change_redoes_only_what_it_affects(build, source, url, work):
    (source / "p0" / "broken.png").write_bytes(b"")
    build()
    faceindex.evaluate(url)
    before = files(url)
    assert work == {"read": 33, "described": 32}
    assert not build().changes["changed"] and files(url) == before
    assert "fitted" not in build(fpir=0.05).changes and Index(url).info()["fpir"] == 0.05
    assert build(code_length=9).info()["code_length"] == 9 == build().info()["code_length"]
    assert work == {"read": 33 + 4, "described": 32}  # The broken file is tried each time.

    save(source / "p0" / "broken.png", face(0, 9))
    index = build()
    assert (index.changes["added"], index.info()["rejected"], work["described"]) == (1, 0, 33)
    assert build(size="32x32").changes["replaced"] == 33
    assert build(preset="paper").info()["descriptor"] == "pixels" and list(files(url / "descriptors")) == [
        "zarr.json"
    ]


def test_only_prune_deletes_and_no_source_empties_an_index(build, source, url):
    build(**QUICK)
    shutil.rmtree(source / "p7")
    (source / "p0" / "0.png").write_bytes(b"\x89PNG")
    index = build()
    assert (len(index), index.changes["missing"], index.info()["rejected"]) == (32, 4, 1)
    with pytest.raises(InputError, match="would lose 5 images"):
        build(size="20x20")
    assert len(build(prune=True)) == 28 and "p0/0.png" in rows(url)
    shutil.rmtree(source)
    for cause in ("does not exist", "holds no images"):
        with pytest.raises(InputError, match=cause):
            build(prune=True)
        source.mkdir(exist_ok=True)
    assert len(rows(url)) == 28


def test_a_filter_holds_for_one_run_and_naming_for_all(build, url):
    build(include="p[01]/*", id_prefix="old/", subject_pattern=r"p(\d)", **QUICK)
    assert len(build(prune=True)) == 32 and rows(url)["old/p5/0.png"]["subject"] == "5"


def test_add_reads_only_what_is_new_and_keeps_sources_apart(build, source, url, tmp_path, work, client):
    build(**QUICK)
    before = rows(url)
    more = photos(tmp_path / "more", [7, 8], [0, 9])
    save(more / "p7" / "0.png", face(6, 0))
    with pytest.raises(InputError, match=r"'p7/0.png' already belongs .* --id-prefix"):
        faceindex.add(more, url, client=client)
    work["read"] = 0
    index = faceindex.add(more, url, id_prefix="more/", client=client)
    assert (len(index), index.info()["subjects"]) == (36, 9)
    assert work["read"] == 4
    assert (
        before.items() <= rows(url).items()
        and rows(url)["more/p7/0.png"]["code"] == before["p6/0.png"]["code"]
    )
    save(more / "p8" / "0.png", face(1, 1))
    assert faceindex.add(more, url, client=client).changes["replaced"] == 1 and work["read"] == 5
    assert rows(url)["more/p8/0.png"]["code"] == before["p1/1.png"]["code"]
    assert len(build(size="20x20", prune=True, client=client)) == 36  # The other source is aligned again too.


@pytest.mark.slow
def test_remove_erases_from_storage_and_keeps_out(build, source, url, tmp_path):
    (source / "p3").rename(source / "erased-person")
    (source / "erased-person" / "bad.png").write_bytes(b"")
    model = build(size=SIZE).contents.snapshot.fit.model
    traces = [
        b"erased-person",
        face(3, 0).tobytes(),
        Gabor().describe(face(3, 0)[None]).tobytes(),
    ]

    def found():
        tables = [
            str(pq.read_table(url / n).to_pylist()).encode() for n in files(url) if n.endswith(".parquet")
        ]
        return [any(trace in data for data in [*files(url).values(), *tables]) for trace in traces]

    assert all(found())
    changes = faceindex.remove(url, subject="erased-person", keep_model=True).changes
    assert (changes["removed"], changes["trained_on"]) == (4, True) and not any(found())
    assert faceindex.remove(url, subject="erased-person", keep_model=True).changes["removed"] == 0
    faceindex.fit(url)
    assert (
        model not in files(url) and not faceindex.remove(url, subject="erased-person").changes["trained_on"]
    )
    assert build().changes["kept_out"] == 5 and not any(found())
    assert len(faceindex.add(source, url, readmit=True)) == 32
    assert not faceindex.remove(url, id="erased-person/0.png").changes["trained_on"]
    with pytest.raises(InputError, match="no subject 'nobody'"):
        faceindex.remove(url, subject=["p0", "nobody"])
    assert len(rows(url)) == 31


@pytest.mark.slow
def test_all_parts_share_the_columns_that_any_manifest_brought(build, url, tmp_path):
    build(**QUICK)
    save(tmp_path / "x.png", face(20, 0))
    pq.write_table(pa.table({"path": ["x.png"], "subject": ["x"], "age": [41]}), tmp_path / "a.parquet")
    faceindex.add(tmp_path / "a.parquet", url)
    assert {name: row["age"] for name, row in rows(url).items() if row["age"]} == {"x.png": 41}
    (tmp_path / "b.csv").write_text("path,id,age\nx.png,y,old\n")
    with pytest.raises(InputError, match="age"):
        faceindex.add(tmp_path / "b.csv", url)
    pq.write_table(pa.table({"path": ["x.png"], "subject": ["z"], "age": [42]}), tmp_path / "a.parquet")
    faceindex.add(tmp_path / "a.parquet", url)
    assert (rows(url)["x.png"]["subject"], rows(url)["x.png"]["age"]) == ("z", 42)


@pytest.mark.parametrize(("subjects", "shots"), [(range(6), [0]), ([0], range(6))])
def test_labels_that_teach_nothing_are_refused_before_anything_is_made(tmp_path, url, subjects, shots, work):
    source = photos(tmp_path / "few", subjects, shots)
    with pytest.raises(InputError, match="--method eigenfaces"):
        faceindex.build(source, url, **QUICK)
    assert not url.exists() and work["read"] == 0
    assert len(faceindex.build(source, url, method="eigenfaces", **QUICK)) == 6


@pytest.mark.parametrize(
    ("sizes", "method", "decision"),
    [
        ([1] * 6, "whitened-pca", "known"),
        ([2, 2], "efm1", "uncalibrated"),
        ([1, 1], "whitened-pca", "uncalibrated"),
        ([2, 1, 1, 1], "efm1", "known"),
    ],
)
@pytest.mark.slow
def test_the_default_degrades_with_few_images(tmp_path, url, sizes, method, decision):
    for subject, size in enumerate(sizes):
        photos(tmp_path / "few", [subject], range(size), (64, 96))
    index = faceindex.build(tmp_path / "few", url)
    (answer,) = index.identify(face(1, 0, (64, 96)))
    assert (index.info()["method"], answer["decision"], answer["matches"][0]["subject"]) == (
        method,
        decision,
        "p1",
    )


def test_a_job_in_which_most_files_fail_publishes_nothing(build, source, url):
    for path in sorted(source.glob("*/*.png"))[:17]:
        path.write_bytes(path.read_bytes()[:60])
    with pytest.raises(InputError, match=r"17 of 32 images .* p0/0.png: .*truncated"):
        build(**QUICK)
    assert not url.exists()


@pytest.mark.parametrize("name", ["notes.txt", "images/holiday.jpg", "codes/mine.parquet"])
def test_build_never_writes_into_a_folder_that_is_no_index(source, place, name):
    faceindex.system.paths.write_bytes(f"{place}/{name}", b"mine")
    for target in (place, f"{place}/{name}"):
        with pytest.raises(InputError, match="not an index"):
            faceindex.build(source, target, **QUICK)
    assert files(place) == {name: b"mine"}


@pytest.mark.slow
def test_a_covariance_that_cannot_fit_is_refused_before_any_image_is_read(tmp_path, url, work):
    save(tmp_path / "a.png", face(0, 0))
    (tmp_path / "m.csv").write_text(
        "path,id,subject\n" + "".join(f"a.png,{i},{i // 2}\n" for i in range(90_000))
    )
    with pytest.raises(InputError, match=r"over their limit of .* --solver subspace"):
        faceindex.build(tmp_path / "m.csv", url, preset="paper", size="300x300", solver="covariance")
    with pytest.raises(InputError, match="limit of 8 to 512"):
        faceindex.build(tmp_path / "m.csv", url, size="4000x4000")
    assert not url.exists() and work["read"] == 0


@pytest.mark.parametrize("harm", ["flip", "delete"])
@pytest.mark.slow
def test_every_damaged_object_is_named(build, url, harm):
    build()
    uses = {"codes": Index.open, "images": lambda url: faceindex.fit(url, descriptor="pixels")}
    uses |= dict.fromkeys(("catalogs", "descriptors", "models"), lambda url: faceindex.evaluate(url))
    uses["keys"] = lambda url: faceindex.remove(url, subject="p0")
    for name, data in files(url).items():
        folder, entry = ["", *name.split("/")][-2:] if name == "zarr.json" else name.split("/")[:2]
        if folder == "manifests" and (harm == "delete" or entry == "latest"):
            continue
        middle = len(data) // 2
        (url / name).write_bytes(data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :])
        if harm == "delete":
            (url / name).unlink()
        # Zarr's metadata is for other programs: we know it from the snapshot.
        readers = [] if name.endswith("zarr.json") else [uses.get(folder, faceindex.info)]
        for use in [faceindex.verify, *readers]:
            with pytest.raises(
                DamagedIndexError, match=f"{entry} is {'missing' if harm == 'delete' else 'damaged'}"
            ):
                use(url)
        (url / name).write_bytes(data)
    assert faceindex.verify(url)["ok"]


def test_encode_makes_damaged_codes_again(build, url):
    build(**QUICK)
    before = rows(url)
    for file in (next((url / "codes").iterdir()), url / "zarr.json", url / "manifests" / "latest"):
        file.write_bytes(b"junk")
    faceindex.encode(url)
    assert rows(url) == before and faceindex.verify(url)["ok"]


def test_vectors_and_images_do_not_mix(build, source, url, tmp_path):
    labels = np.arange(40) // 4
    vectors = clusters(labels, 24, 0.2) + 1e4
    index = faceindex.build(group(tmp_path / "v", labels, vectors=vectors), url)
    assert (
        index.search_vectors(vectors, k=4)["subject"].to_pylist() == np.repeat(labels, 4).astype(str).tolist()
    )
    for wrong in (build, lambda: index.search(face(0, 0)), lambda: faceindex.scan(url, face(0, 0))):
        with pytest.raises(InputError, match="holds vectors of length 24"):
            wrong()
    with pytest.raises(InputError, match="vector 1 holds NaN"):
        index.search_vectors([vectors[0], vectors[1] * np.nan])


@pytest.mark.slow
def test_small_batches_and_segments_change_no_code(build, source, url, tmp_path, monkeypatch):
    build(**QUICK)
    monkeypatch.setattr("faceindex.execution.rows._BLOCK_ROWS", 5)
    monkeypatch.setattr("faceindex.sources.photos._FILES", 2)
    faceindex.build(source, tmp_path / "pieces", **QUICK)
    assert len(files(tmp_path / "pieces" / "codes")) == 7 and rows(tmp_path / "pieces") == rows(url)
