"""The auditor's page."""

import re
import shutil
from datetime import UTC, datetime, timedelta

from delible import Store
from tests.folder.support import new_folder
from tests.report.browser import load, needs_browser
from tests.report.test_segments import MARKUP
from tests.store.faults import copy_of
from tests.store.support import customers


def first_screen(path):
    return " ".join(re.sub(r"<[^>]+>", "", path.read_text().split("<body>")[1].split("<h2>Checks")[0]).split())


def test_it_counts_each_real_erasure_once_and_holds_no_profile(tmp_path):
    stores = [Store.create(tmp_path / "all" / name, customers(), id="id", k=3) for name in "ab"]
    folder = Store(tmp_path / "all")
    for number in range(8):
        folder.forget([f"person-000{number}", "person-0000"])
    for store in stores:
        store.add(customers()[:1], readmit=True)
        store.update(customers(seed=1)[:100], complete=True)
    page = tmp_path / "page.html"
    assert folder.report(page, evidence=True)
    for text in ("Verified. All 13 checks passed", " 7 people erased", "bit for bit", "does not cover"):
        assert text in first_screen(page)
    assert not any(text in page.read_text() for text in ("spend", "Oslo", "person-"))
    for store, id_ in zip(stores, ["person-0050", "person-0051"], strict=True):
        store.forget(id_)
    folder.report(page, evidence=True)
    assert "at least 8 people" in first_screen(page)


def test_it_fails_after_a_restore_and_tells_of_the_repair(tmp_path, store):
    backup, page = copy_of(store, "backup"), tmp_path / "page.html"
    store.forget("person-0001")
    shutil.copytree(backup.path, store.path, dirs_exist_ok=True)
    assert not store.report(page, evidence=True)
    assert "Not verified" in first_screen(page)
    (store.path / "manifest.json").write_text("")
    assert not store.report(page, evidence=True)
    assert "could not be opened" in page.read_text()
    shutil.copy(backup.path / "manifest.json", store.path)
    store.repair()
    assert store.report(page, evidence=True)
    assert "1 erased person had come back" in page.read_text()
    (store.path / "log" / "key").unlink()
    store.repair(new_key=True)
    store.report(page, evidence=True)
    assert "with a gap in the log" in first_screen(page)


@needs_browser
def test_a_long_history_is_folded_and_the_page_asks_for_nothing(tmp_path, store):
    for number in range(20):
        store.forget(f"person-{number:04}", request=MARKUP)
    store.report(tmp_path / "page.html", evidence=True)
    dom, console, asked = load(tmp_path / "page.html")
    assert "<summary>6 earlier entries" in dom
    assert (console, asked) == ([], [])


def test_it_lists_guarantees_what_is_pending_and_who_matched_nobody_all_as_text(tmp_path, monkeypatch):
    folder = new_folder(tmp_path / "all")
    folder.track(MARKUP, ["person-0001"])
    folder.forget(["person-0001", "person-0099"], request=MARKUP, ignore_missing=True)
    (folder.path / "dump.csv").write_text("id")
    later = (datetime.now(UTC) + timedelta(days=12, hours=1)).strftime("%Y-%m-%dT%H:%M:%SZ")
    monkeypatch.setattr("delible.report.evidence.timestamp", lambda: later)
    assert not folder.report(page := tmp_path / "page.html", evidence=True)
    for text in ("1 person erased", "1 pending", "1 matched nobody", "12Train it", "trackeddeclared", "dump.csv"):
        assert text in first_screen(page)
    assert MARKUP not in page.read_text()
