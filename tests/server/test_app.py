"""The app, in a browser."""

import re
import shutil
import threading

import pytest

import faceindex
from faceindex.reviewing import groups
from tests.server.support import SIZE
from tests.support import clusters, face, group, photos, png, rows, save

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=60_000)

NO_NAME = re.compile(r"[^#]*(#[a-z]+(\?key=[0-9a-f]{16})?)?")
MARKUP = '<img src=x onerror="document.title=1"> & Zoë'


@pytest.fixture
def tab(browser):
    """Opens a view in a new tab. No tab may fail, break the content policy, ask another server, or put a
    name in its address, which the browser's history keeps.
    """
    context = browser.new_context()
    context.set_default_timeout(60_000)
    faults = []
    context.on("weberror", lambda error: faults.append(error.error))
    context.on("console", lambda message: "Failed to load" in message.text or faults.append(message.text))

    def open_tab(server, view):
        page = context.new_page()
        page.on("framenavigated", lambda frame: NO_NAME.fullmatch(frame.url) or faults.append(frame.url))
        page.on("request", lambda request: server.url in request.url or faults.append(request.url))
        page.goto(f"{server.page}#{view}")
        return page

    yield open_tab
    context.close()
    assert faults == []


@pytest.fixture(autouse=True)
def _no_work_unasked(monkeypatch):
    """Few of these tests look at the audit, and its view starts it anyway."""
    monkeypatch.setattr(faceindex.Review, "begin", lambda *_, **__: None)


def page_of(server, name):
    return f"person?key={server.review.person(name)['person']['key']}"


def freeze(page):
    """Keep a tab from learning of other writers, as if the user had acted before it could."""
    shown = page.evaluate("import('/static/api.js').then(api => api.overview)")
    page.route("**/api/overview*", lambda route: route.fulfill(json=shown))


def tile(page, face_id):
    return page.get_by_role("option", name=face_id, exact=True)


def press(page, label):
    page.get_by_role("button", name=label, exact=True).last.click()


def said(page, text):
    expect(page.locator("#toast")).to_contain_text(text)


def subjects(url, prefix):
    return {row["subject"] for face_id, row in rows(url).items() if face_id.startswith(prefix)}


def go_to_group(page, size):
    page.locator(".entry", has_text=f"{size} faces").last.click()
    expect(page.locator(".groups[aria-busy=false] h2")).to_have_text(f"{size} faces")


def test_25_typed_names_outlast_a_new_grouping(tab, tmp_path):
    people = [person for person in range(60) for _ in range(2 + person // 10)]
    url = tmp_path / "index"
    faceindex.build(group(tmp_path / "v.zarr", vectors=clusters(people, 96, 0.35)), url)
    typed = {}
    with faceindex.serve(url, port=0) as server:
        page = tab(server, "groups")
        for number in range(25):
            expect(page.locator(".groups")).to_have_attribute("aria-busy", "false")
            expect(page.get_by_label("Who is this?")).to_be_focused()
            typed |= dict.fromkeys(page.locator(".tile").all_inner_texts(), f"Name {number}")
            page.keyboard.insert_text(f"Name {number}")
            page.keyboard.press("Enter")
        said(page, "Name 24")
        assert faceindex.group(url)["groups"] == 35
        page.goto(f"{server.page}#people")  # This loads the app anew.
        expect(page.locator(".person")).to_have_count(25)
    assert {face_id: row["subject"] for face_id, row in rows(url).items() if row["subject"]} == typed


def test_every_face_of_a_large_group_is_shown_before_it_is_named(tab, tmp_path):
    people = [*range(60), *range(60), *[60] * 470]
    url = tmp_path / "index"
    faceindex.build(group(tmp_path / "v.zarr", vectors=clusters(people, 96, 0.35)), url)
    with faceindex.serve(url, port=0) as server:
        page = tab(server, "groups")
        go_to_group(page, 470)  # Until the grouping is done, the tiles are loose faces.
        page.locator(".tile").first.press("End")
        expect(page.locator(".tile")).to_have_count(470)
        shown = set(page.locator(".tile").all_inner_texts())
        page.keyboard.press("n")
        page.keyboard.type("Ada\n")
        said(page, "Named 470 faces Ada")
    assert {face_id for face_id, row in rows(url).items() if row["subject"]} == shown


def test_a_face_opens_its_whole_photo_with_the_box_or_says_that_it_is_missing(tab, tmp_path):
    source = photos(tmp_path / "photos", size=(128, 192))
    faceindex.build(source, tmp_path / "index", crop=(16, 24, 96, 144))
    (source / "p0/1.png").unlink()
    with faceindex.serve(tmp_path / "index", port=0) as server:
        page = tab(server, page_of(server, "p0"))
        tile(page, "p0/0.png").click()
        photo = page.get_by_alt_text("The whole photo")
        expect(photo).to_have_js_property("naturalWidth", 128)
        whole, box = photo.bounding_box(), page.locator(".box").bounding_box()
        shares = [(box["x"] - whole["x"]) / whole["width"], box["height"] / whole["height"]]
        assert shares == pytest.approx([16 / 128, 144 / 192], abs=0.01)
        page.keyboard.press("Escape")
        tile(page, "p0/1.png").press("Enter")
        expect(page.locator(".viewer[open]")).to_contain_text("The photo cannot be shown")


def test_a_rename_stands_against_an_older_tab_and_names_stay_text(tab, server, url):
    older = tab(server, "groups")
    go_to_group(older, 6)
    expect(older.locator(".suggestion")).to_contain_text("Is this p2?")
    freeze(older)
    newer = tab(server, page_of(server, "p2"))
    newer.get_by_label("Rename, or merge").fill(MARKUP)
    newer.keyboard.press("Enter")
    expect(newer.locator("h1")).to_have_text(MARKUP)

    press(older, "Yes")
    said(older, "changed meanwhile")
    assert subjects(url, "p2/") == {MARKUP} and subjects(url, "pile/") == {None}
    go_to_group(older, 6)
    expect(older.locator(".suggestion b")).to_have_text(MARKUP)
    assert older.locator("img[src=x]").count() == newer.locator("img[src=x]").count() == 0


def test_two_tabs_both_keep_their_work_and_neither_overwrites_the_other(tab, server, url):
    first, second = tab(server, "groups"), tab(server, "groups")
    go_to_group(first, 8)
    go_to_group(second, 5)
    freeze(second)
    for page, name in ((first, "Ada"), (second, "Bea")):
        page.get_by_label("Who is this?").fill(name)
        page.keyboard.press("Enter")
        said(page, name)
    for page in (first, second):
        go_to_group(page, 4)
    for page, name, outcome in ((first, "Cy", "Named 4"), (second, "Dee", "changed meanwhile")):
        page.get_by_label("Who is this?").fill(name)
        page.keyboard.press("Enter")
        said(page, outcome)
    assert [subjects(url, f"pile/{person}-") for person in (20, 21, 22)] == [{"Ada"}, {"Bea"}, {"Cy"}]


def test_a_refused_suggestion_is_not_made_again_even_by_a_new_server(tab, url):
    with faceindex.serve(url, port=0) as server:
        page = tab(server, "groups")
        go_to_group(page, 6)
        page.keyboard.press("Alt+x")
        said(page, "not p2")
        page.close()
    with faceindex.serve(url, port=0) as server:
        page = tab(server, "groups")
        go_to_group(page, 6)
        expect(page.locator(".tile").first).to_have_text("not p2")
        expect(page.locator(".suggestion")).to_be_hidden()


def test_a_duplicate_is_removed_after_asking_and_a_lone_face_is_named(tab, server, url):
    page = tab(server, "audit")
    press(page, "Duplicate 1")
    press(page, "Keep only this")
    page.keyboard.press("Enter")  # The safe answer has the keyboard.
    expect(page.get_by_role("alertdialog")).to_have_count(0)
    assert "p5/0.png" in rows(url)
    press(page, "Keep only this")
    press(page, "Remove")
    expect(page.locator("main")).to_contain_text("Nothing looks wrong")

    page.goto(f"{server.url}/#singles")
    tile(page, "pile/23-0.png").press("Space")
    page.keyboard.type("nP1")
    page.locator(".completions li", has_text="p11").click()
    said(page, "Named 1 face p11")
    assert "p5/0.png" not in rows(url) and subjects(url, "pile/23") == {"p11"}


def test_faces_are_named_while_they_are_grouped_and_the_groups_wait_for_that(tab, url, monkeypatch):
    may_group = threading.Event()
    link_faces = groups.link_faces
    monkeypatch.setattr(
        groups, "link_faces", lambda *given, **named: may_group.wait(60) and link_faces(*given, **named)
    )
    with faceindex.serve(url, port=0) as server:
        page = tab(server, "groups")
        expect(page.locator(".progress")).to_contain_text("Sorting 24 faces")
        tile(page, "pile/23-0.png").press("Space")
        may_group.set()
        assert server.review.groups()["total"] == 4
        page.keyboard.type("nAda\n")
        expect(page.locator(".entry")).to_have_count(4)
        expect(page.locator(".progress")).to_be_hidden()
    assert subjects(url, "pile/23") == {"Ada"}


def test_a_person_is_split_merged_undone_and_erased(tab, server, url):
    page = tab(server, page_of(server, "p1"))
    tile(page, "p1/0.png").locator(".check").click()
    tile(page, "p1/1.png").click()
    page.get_by_label("Another name").fill("Twin")
    page.keyboard.press("Enter")
    expect(page.locator(".who")).to_contain_text("2 faces")
    page.get_by_label("Rename, or merge").fill("p4")
    page.keyboard.press("Enter")
    press(page, "Merge")
    expect(page.locator(".who")).to_contain_text("6 faces")
    assert subjects(url, "p1/") == {"Twin", "p4"}
    page.keyboard.press("z")
    said(page, "Undone: Merged")
    page.keyboard.press("Control+z")
    said(page, "Undone: Named")
    expect(page.locator(".who")).to_contain_text("4 faces")
    press(page, "Erase")
    press(page, "Erase")
    expect(page.locator(".person")).to_have_count(11)
    assert subjects(url, "p1/") == {"p1"} and subjects(url, "p4/") == set()


def test_an_erasure_elsewhere_clears_an_open_photo_and_a_selection(tab, server, url, tmp_path):
    viewing, selecting = tab(server, page_of(server, "p3")), tab(server, page_of(server, "p3"))
    tile(viewing, "p3/0.png").click()
    expect(viewing.get_by_alt_text("The whole photo")).to_be_visible()
    tile(selecting, "p3/0.png").press("Space")
    expect(selecting.locator("#selection")).to_be_visible()

    faceindex.remove(url, subject="p3")
    expect(viewing.locator(".viewer")).to_contain_text("no longer in the index")
    expect(selecting.locator("#selection")).to_be_hidden()
    for page in (viewing, selecting):
        expect(page.locator("main img, .viewer img")).to_have_count(0)

    selecting.goto(f"{server.url}/#people")
    expect(selecting.locator(".person")).to_have_count(11)
    url.rename(tmp_path / "away")
    expect(selecting.locator("main")).to_be_hidden()
    (tmp_path / "away").rename(url)
    expect(selecting.locator("main")).to_be_visible()
    expect(selecting.locator("#banner")).to_be_hidden()


def test_search_by_photo_name_and_date_and_every_view_fits_a_phone(tab, tmp_path):
    source = tmp_path / "photos"
    lines = ["path,subject,taken"]
    for person in range(12):
        for shot in range(4):
            save(source / f"{person}-{shot}.png", face(person, shot, SIZE))
            lines.append(f"{person}-{shot}.png,{'long' * 30 * (person == 0)}p{person},{1990 + shot}-06-01")
    shutil.copy(source / "0-0.png", source / "copy.png")
    (source / "photos.csv").write_text("\n".join([*lines, "copy.png,,"]))
    faceindex.build(source / "photos.csv", tmp_path / "index")
    with faceindex.serve(tmp_path / "index", port=0, read_only=True) as server:
        page = tab(server, "search")
        upload = {"name": "who.png", "mimeType": "image/png", "buffer": png(face(3, 50, SIZE))}
        page.get_by_label("A photo to search with").set_input_files(upload)
        expect(page.locator(".tile")).to_have_text(["p3"] * 4)
        page.get_by_label("Taken from").fill("1992")
        expect(page.locator(".tile")).to_have_count(2)
        page.get_by_label("Add a person").fill("p5")
        page.keyboard.press("Enter")
        expect(page.locator("main")).to_contain_text("No photo from that time has these people together")
        press(page, "Without the photo")
        expect(page.locator(".tile")).to_have_text(["p5"] * 2)

        page.set_viewport_size({"width": 360, "height": 700})
        for view in ("people", page_of(server, "long" * 30 + "p0"), "singles", "audit", "search"):
            page.goto(f"{server.url}/#{view}")
            expect(page.locator("main img[src]").first).to_be_visible()
            assert page.evaluate("document.documentElement.scrollWidth") <= 360, view
            assert page.locator(".edits:visible").count() == 0
