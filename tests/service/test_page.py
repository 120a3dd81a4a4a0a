"""The privacy officer's page: by keyboard in Chromium, at a phone's width; and what its screens may say."""

import html
import json
import re
import threading

import pytest

from delible import Store
from delible.folder.members.tracked import TrackedMember
from delible.service.access import Role
from tests.folder.support import email, fit, ids_in, person
from tests.service.browser import needs_driver, opened
from tests.service.support import bearer, running, wait_for
from tests.store.support import customers

HOSTILE = '"><img src=x onerror=alert(1)><script>alert(2)</script>'


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with opened(tmp_path_factory.mktemp("downloads")) as browser:
        browser.resize(360)
        yield browser


def downloaded(browser, label, name):
    browser.press(label, label)
    wait_for((browser.downloads / name).exists)
    return browser.downloads / name


def assert_sound(browser):
    """It fits the screen, has nothing that was injected, and has asked for nothing that its policy forbids."""
    assert not browser.overflows()
    assert browser.execute_script("return document.querySelectorAll('script, img').length") == 0
    assert [one for one in browser.get_log("browser") if one["source"] not in ("network", "recommendation")] == []


@needs_driver
def test_an_officer_answers_a_request_by_keyboard(browser, client, folder, monkeypatch):
    folder.track(HOSTILE[:28], [person(2)])
    folder.forget(person(2), request="W" * 200)
    browser.sign_in(client.address, Role.FULL)
    assert HOSTILE[:28] in browser.text
    assert_sound(browser)
    browser.type("Search by", "e")
    browser.type("Their id", email(1))
    browser.press("Look up", "would be erased")
    assert_sound(browser)
    rows = json.loads(downloaded(browser, "Download their data", "data.json").read_text())
    assert rows["ids"] == [person(1)]
    browser.type("Your reference", HOSTILE)
    browser.press("Continue", "Erase 1 person?")
    assert_sound(browser)
    assert person(1) in ids_in(folder.path / "a")
    browser.press("Yes, erase", "Complete.")
    assert person(1) not in ids_in(folder.path / "a")
    assert HOSTILE in browser.text
    assert_sound(browser)
    receipt = downloaded(browser, "Download the receipt", f"receipt-{re.sub('[^a-z0-9]', '_', HOSTILE)}.json")
    folder.track(HOSTILE[:28], [person(3)])
    assert folder.verify(absent=person(1), receipt=receipt)

    go_on, real = threading.Event(), TrackedMember.verify
    monkeypatch.setattr(TrackedMember, "verify", lambda *given: go_on.wait(60) and real(*given))
    browser.press("Checks", "have not been run")
    browser.press("Run the checks", "Checking model 3 of 3")
    go_on.set()
    wait_for(lambda: "Verified, with tracked models taken on trust." in browser.text)
    assert_sound(browser)
    assert "Evidence of erasure" in downloaded(browser, "Download the auditor", "evidence.html").read_text()
    browser.press("Sign out", "Sign in")


def said(response):
    return " ".join(html.unescape(re.sub(r"(?s)<style.*</style>|<[^>]*>", " ", response.text)).split())


def asked_in(response):
    return {"asked": html.unescape(re.search(r'name="asked" value="(.*?)"', response.text)[1])}


def checked(client):
    client.post("/checks")
    wait_for(lambda: "refresh" not in client.get("/checks").headers)
    return client.get("/checks")


def test_a_pending_request_is_never_shown_as_complete_or_verified(client, folder, monkeypatch):
    assert "notice good" in checked(client).text.partition("<body>")[2]
    folder.track("ranker", [person(1)])
    found = client.post("/look-up", data={"ids": person(1)})
    assert "cannot erase at once" in said(found)
    erased = client.post("/erase", data=asked_in(found) | {"reference": "DSR-1"})
    for response in (erased, client.get("/request?reference=DSR-1")):
        assert "Not complete." in said(response)
        assert "Train it on filtered data" in said(response)
        assert "notice good" not in response.text
    assert "out of date" in said(old := client.get("/checks"))
    assert "notice good" not in old.text
    assert "Not verified." in said(checked(client))
    assert "0 of 30 days Train" in said(client.get("/"))
    for days, words in [(23, "23 of 30 days, due soon"), (31, "31 of 30 days, overdue")]:
        monkeypatch.setattr("delible.service.page.days_between", lambda *_, days=days: days)
        assert words in said(client.get("/"))
    folder.track("ranker", [person(2)])
    declared = client.get("/request?reference=DSR-1")
    assert "The guarantee of ranker is declared, not exact." in said(declared)
    assert "notice good" not in declared.text


def test_someone_who_is_not_found_is_not_shown_as_erased(client, folder):
    mistaken = said(client.post("/look-up", data={"ids": email(1)}))
    assert "Choose “email” under “Search by”." in mistaken
    assert "Go on with" not in mistaken
    unknown = client.post("/look-up", data={"ids": person(1).upper()})
    assert person(1) in said(unknown)
    form = asked_in(unknown) | {"reference": "DSR-1"}
    assert "Record this request?" in said(client.post("/confirm", data=form))
    for response in (client.post("/erase", data=form), client.get("/request?reference=DSR-1")):
        assert "Matched nobody." in said(response)
        assert "Complete" not in said(response)
    assert "belongs to a request for other people" in said(
        client.post("/confirm", data={"ids": person(2), "reference": "DSR-1"})
    )


def test_the_person_who_is_erased_is_the_one_who_was_shown(client, folder):
    twins = ["ab\u200dc", "ab\\u200dc"]  # a page spells the first as the second
    fit(folder, "odd", customers(6).assign(id=[*twins, *"wxyz"]))
    form = asked_in(client.post("/look-up", data={"ids": twins[0]})) | {"reference": "DSR-1"}
    client.post("/erase", data=asked_in(client.post("/confirm", data=form)) | {"reference": "DSR-1"})
    assert ids_in(folder.path / "odd") == {twins[1], *"wxyz"}
    for bad in ({"asked": "!"}, {"asked": "WzFd"}, {"ids": ""}, {"ids": "w", "reference": ""}):
        assert client.post("/erase", data={"reference": "DSR-2"} | bad).status_code == 422


def test_an_auditor_sees_the_log_and_no_way_to_a_person(client):
    client.erase(person(1), "DSR-1")
    page = client.get("/", headers=bearer(Role.READ))
    assert "DSR-1" in said(page)
    assert "look-up" not in page.text
    assert "frame-ancestors 'none'" in page.headers["content-security-policy"]
    assert page.headers["cache-control"] == "no-store"


def test_an_empty_folder_and_a_damaged_one_say_so(folder, tmp_path):
    Store(tmp_path / "empty").init()
    with running(tmp_path / "empty") as client:
        assert "no models yet" in said(client.get("/"))
    (folder.path / "delible-register" / "log" / "head").write_text("{")
    with running(folder.path) as client:
        assert "The register is damaged" in said(client.get("/"))
        assert "Not verified." in said(checked(client))
        assert client.predict("a", {"id": "new"}).status_code == 503
