"""Requests over the API: each is on disk when it is answered, has its own receipt, and is never taken for another."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from delible import Store
from delible.service import limits
from tests.folder.support import REGISTER, email, ids_in, pending, person
from tests.service.support import wait_for
from tests.store.support import assert_fresh, customers, holders


def fault(response):
    return response.status_code, response.json()["code"]


def test_an_erasure_gives_forgets_result_and_a_receipt_that_an_outsider_can_check(client, folder, tmp_path):
    expected = folder.forget(person(1), request="DSR-1", dry_run=True)
    assert client.erase(person(1), "DSR-1", dry_run=True).json().items() >= expected.items()
    assert person(1) in ids_in(folder.path / "a")
    result = client.erase(person(1), "DSR-1").json()
    assert (result["erased"], result["rows_removed"], result["complete"], result["repeat"]) == (1, 2, True, False)
    assert not holders(folder.path, person(1))
    (tmp_path / "key.pem").write_text(client.get("/api/key").text)
    for receipt in (result["receipt"], client.get("/api/requests/DSR-1/receipt").json()):
        (tmp_path / "receipt.json").write_text(json.dumps(receipt))
        assert Store.receipt(tmp_path / "receipt.json", key=tmp_path / "key.pem")
        assert client.post("/api/verify", json={"absent": [person(1)], "receipts": [receipt]}).json()["ok"]
    assert not client.post("/api/verify", json={"absent": [person(2)]}).json()["ok"]
    for forged in (receipt | {"erased": 2}, {"delible": "receipt", "format": 3}):
        assert not client.post("/api/verify", json={"receipts": [forged]}).json()["ok"]
    assert client.get("/api/status").json() == folder.status() | {"notices": []}


def test_a_reference_is_a_repeat_for_the_same_people_and_refused_for_others(client, folder):
    first = client.erase([person(1), person(2)], "DSR-1").json()
    folder.forget(email(3), by="email", request="BY-COMMAND")
    entries = len(folder.log())
    again = client.erase([person(2), person(1)], "DSR-1").json()
    assert (again["repeat"], again["erased"], again["already_erased"]) == (True, 0, 2)
    assert again["receipt"]["seal"] == first["receipt"]["seal"]
    assert client.erase(email(3).upper(), "BY-COMMAND", by="email").json()["repeat"]
    for ids in ([person(1)], [person(4)], [person(1), person(2), person(4)]):
        assert fault(client.erase(ids, "DSR-1")) == (409, "reference_taken")
    assert fault(client.erase(email(4), "BY-COMMAND", by="email")) == (409, "reference_taken")
    assert len(folder.log()) == entries


def test_a_repeat_erases_someone_who_has_returned(client, folder):
    client.erase(person(1), "DSR-1")
    Store(folder.path / "a").add(customers(40)[1:2], readmit=True)
    assert client.erase(person(1), "DSR-1").json()["erased"] == 1
    assert not holders(folder.path, person(1))


def test_an_unknown_id_stops_a_request_unless_it_is_to_be_barred(client, folder):
    refused = client.erase([person(1), "nobody"], "DSR-1")
    assert fault(refused) == (422, "unknown_id")
    assert '"ignore_missing": true' in refused.json()["error"]
    assert fault(client.get("/api/requests/DSR-1")) == (404, "unknown_request")
    assert fault(client.erase(email(1), "DSR-1", ignore_missing=True)) == (422, "unknown_id")
    result = client.erase([person(1), "nobody"], "DSR-1", ignore_missing=True).json()
    assert (result["erased"], result["unmatched"], folder.barred(["nobody"])[0]) == (1, 1, True)
    assert "matched nobody" in result["notices"][0]
    assert client.erase([person(1), "nobody"], "DSR-1", ignore_missing=True).json()["repeat"]


def test_an_access_request_gives_every_members_rows_and_erases_nothing(client, folder):
    answer = client.erase(email(1), "DSAR-1", by="email", type="access").json()
    assert answer["members"] == folder.rows(person(1))["members"] != []


def test_requests_that_wait_together_are_one_change_with_an_entry_and_a_receipt_each(client, folder, tmp_path):
    asked = [
        *((person(number), f"DSR-{number}") for number in range(14, 26)),
        ("nobody", "BAD"),
        (person(14), "DSR-14"),
    ]
    with ThreadPoolExecutor(len(asked)) as pool, client.writer_held():
        calls = [pool.submit(client.erase, *one) for one in asked]
        wait_for(lambda: client.service.writer.waiting == len(asked))
    results = [call.result().json() for call in calls]
    assert results.pop(12)["code"] == "unknown_id"
    assert [one["request"] for one in results] == [one[1] for one in asked if one[1] != "BAD"]
    assert sum(one["repeat"] for one in results) == 1
    assert len({one["stores"][0]["fingerprint"] for one in results}) == 1
    assert len({one["receipt"]["entry"] for one in results}) == 12
    for one, (id_, _) in zip(results[:2], asked, strict=False):
        (tmp_path / "receipt.json").write_text(json.dumps(one["receipt"]))
        assert folder.verify(absent=id_, receipt=tmp_path / "receipt.json")
        assert not folder.verify(absent=person(25), receipt=tmp_path / "receipt.json")
    metrics = client.get("/metrics").text
    assert "delible_erasure_batches_total 2\n" in metrics
    assert "delible_people_erased_total 12\n" in metrics
    assert 'delible_responses_total{method="POST",route="/api/requests",status="422"} 1\n' in metrics
    assert_fresh(Store(folder.path / "deep" / "b"), customers(40)[:14])


def test_a_full_queue_is_refused_at_once_and_the_rest_is_done(client, folder, monkeypatch):
    monkeypatch.setattr(limits, "ERASURES", 2)
    monkeypatch.setattr(limits, "OTHER_WORK", 1)
    with ThreadPoolExecutor(3) as pool, client.writer_held():
        calls = [pool.submit(client.get, "/api/status")]
        wait_for(lambda: client.service.writer.waiting == 1)
        assert fault(client.get("/api/status")) == (503, "busy")
        calls += [pool.submit(client.erase, person(number), f"DSR-{number}") for number in (1, 2)]
        wait_for(lambda: client.service.writer.waiting == 3)
        assert fault(refused := client.erase(person(3), "DSR-3")) == (503, "busy")
        assert refused.headers["retry-after"]
        assert client.get("/health").json() == {"ok": True}
    assert [call.result().status_code for call in calls] == [200] * 3
    assert folder.barred(list(map(person, (1, 2, 3)))).tolist() == [True, True, False]


def test_a_damaged_or_tracked_member_is_pending_until_it_is_dealt_with(client, folder):
    folder.track("ranker", [person(1), person(2)])
    (manifest := folder.path / "deep" / "b" / "manifest.json").write_text(sound := manifest.read_text())
    manifest.write_text("{")
    result = client.erase(person(1), "DSR-1").json()
    assert (result["complete"], result["receipt"]["complete"]) == (False, False)
    assert sorted(pending(result)) == [("DSR-1", "deep/b"), ("DSR-1", "ranker")]
    assert person(1) not in ids_in(folder.path / "a")
    assert sorted(pending(client.erase(person(1), "DSR-1").json())) == sorted(pending(result))
    assert not client.post("/api/verify").json()["ok"]
    manifest.write_text(sound)
    assert client.erase(person(30), "DSR-2").json()["complete"]
    assert client.get("/api/requests/DSR-2").json()["complete"]
    assert client.get("/api/requests/DSR-2/receipt").json()["complete"]
    assert pending(client.get("/api/requests/DSR-1").json()) == [("DSR-1", "ranker")]
    assert [one["complete"] for one in client.get("/api/requests").json()["requests"]] == [True, False]
    folder.track("ranker", [person(2)])
    assert client.get("/api/requests/DSR-1/receipt").json()["complete"]
    checks = client.post("/api/verify").json()
    assert (checks["ok"], checks["verdict"]) == (True, "Verified, with tracked models taken on trust")


def test_without_its_register_the_service_takes_no_request(client, folder):
    client.erase(person(1), "DSR-1")
    shutil.rmtree(folder.path / REGISTER)
    assert fault(client.erase(person(2), "DSR-2")) == (503, "damaged")
    assert not client.post("/api/verify").json()["ok"]
    folder.repair()
    assert client.erase(person(2), "DSR-2").json()["complete"]
    assert [one["request"] for one in client.get("/api/requests").json()["requests"]] == ["DSR-2"]


def test_the_log_is_paged_newest_first_and_any_reference_has_its_address(client, folder):
    references = ["2024/17", "a b?c#d%2F", "Größe <b>", "receipt", "x" * 200]
    for number, reference in enumerate(references):
        client.erase(person(number), reference)
        assert client.get(f"/api/requests/{quote(reference, safe='')}").json()["request"] == reference
        assert client.get(f"/api/requests/{quote(reference, safe='')}/receipt").json()["request"] == reference
    folder.forget(person(9))
    seen, options = [], {"limit": 2}
    while options.get("before", True):
        page = client.get("/api/requests", params=options).json()
        seen, options["before"] = seen + [one["request"] for one in page["requests"]], page["next"]
    assert seen == [None, *reversed(references)]


SECRET = person(7)
BAD = [
    (f'{{"ids": ["{SECRET}"', 400, "bad_json"),
    (f'{{"ids": ["a"], "ids": ["{SECRET}"], "request": "R"}}', 400, "bad_json"),
    ("[" * 100_000, 400, "bad_json"),
    (b"\xff\xfe\xfd", 400, "bad_json"),
    ('{"request": "R", "ids": ["\\ud800"]}', 422, "bad_input"),
    (json.dumps({"ids": ["x" * limits.BODY_BYTES], "request": "R"}), 413, "too_large"),
    (json.dumps({"ids": [SECRET] * (limits.IDS + 1), "request": "R"}), 422, "too_many"),
    *(
        (json.dumps(body), 422, "bad_input")
        for body in [
            [SECRET],
            {"ids": [SECRET]},
            {"ids": SECRET, "request": "R"},
            {"ids": [SECRET], "request": "R", "dryrun": True},
            {"ids": [SECRET], "request": "R", SECRET: 1},
            {"ids": [SECRET], "request": "R", "dry_run": "no"},
            {"ids": [SECRET], "request": "R", "type": SECRET},
            {"ids": [SECRET], "request": "R", "by": ""},
            *({"ids": ids, "request": "R"} for ids in ([], [SECRET, 7.0], [SECRET, True], [SECRET, " "], [[SECRET]])),
            *({"ids": [SECRET], "request": text} for text in ("", "a\r\nb", "../key", "a/receipt", "x" * 201, 7)),
        ]
    ),
]


def test_bad_bodies_get_a_code_that_echoes_nothing_and_change_nothing(client, folder):
    entries = folder.log()
    for body, *expected in BAD:
        response = client.post("/api/requests", content=body)
        assert list(fault(response)) == expected, body[:80]
        assert SECRET not in response.text
    assert fault(client.post("/api/requests?dry_run=1", json={"ids": [SECRET], "request": "R"})) == (422, "bad_input")
    assert fault(client.post("/api/requests", content=iter([b" " * 2**19] * 3))) == (413, "too_large")
    assert fault(client.get("/api/requests?limit=0")) == (422, "bad_input")
    assert fault(client.get("/api/nothing")) == (404, "no_route")
    assert fault(client.delete("/api/requests")) == (405, "no_method")
    assert folder.log() == entries


@pytest.mark.parametrize(
    ("error", "expected"), [(KeyError(SECRET), (500, "internal")), (OSError(28, "Full"), (503, "system"))]
)
def test_a_fault_in_the_writer_reaches_no_log_and_the_request_can_be_sent_again(
    client, folder, monkeypatch, capfd, error, expected
):
    def fail(*_):
        raise error

    with monkeypatch.context() as patch:
        patch.setattr("delible.store.files.transaction.edit_table", fail)
        assert fault(response := client.erase(SECRET, "DSR-1")) == expected
    assert SECRET not in response.text + "".join(capfd.readouterr())
    assert client.erase(SECRET, "DSR-1").json()["complete"]
    assert folder.verify(absent=SECRET)
