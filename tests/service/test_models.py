"""Predictions never wait and never use an old model; and no caller's text is taken for a path."""

import io
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import quote

import pytest

from delible import Store
from delible.evidence.log import Log
from delible.service import limits
from tests.folder.support import REGISTER, copy, email, fit, ids_in, person
from tests.service.test_requests import fault
from tests.store.support import customers

ROWS = customers(40)[["id", "spend", "visits"]]
VISITOR = {"id": "new", "visits": 5}


@pytest.fixture
def risk(folder):
    """A regression, whose every prediction moves with each erasure."""
    return fit(folder, "risk", ROWS, k=None, target="spend", algorithm="linear")


def served(client):
    return client.predict("risk", VISITOR).json()["predictions"]


def on_disk(risk):
    return Store(risk.path).predict(VISITOR).to_pylist()


def test_predictions_are_the_stores_in_order_with_null_for_the_barred(client, folder, risk):
    client.erase(person(1), "DSR-1")
    risk.forget(person(2))
    client.erase("1", "DSR-2", ignore_missing=True)
    for count in (4, 40):
        rows = ROWS[:count].to_dict("records")
        expected = [None if n in (1, 2) else one for n, one in enumerate(risk.predict(rows).to_pylist())]
        assert client.predict("risk", *rows).json()["predictions"] == expected
    assert client.predict("risk", VISITOR | {"id": person(1).upper()}).json()["predictions"] == [None]
    unnamed = client.predict("risk", {"visits": 5}).json()
    assert unnamed["predictions"][0]["row"] == "1"
    assert "no column 'id'" in unnamed["notices"][0]


def test_someone_who_was_erased_by_id_is_null_in_a_store_of_emails(client, folder):
    fit(folder, "mail", ROWS.assign(email=[*map(email, range(40))]).drop(columns="id"), id="email")
    client.erase(person(1), "DSR-1")
    answer = client.predict("mail", *({"email": email(n), "spend": 1, "visits": 1} for n in (1, 2))).json()
    assert [one and one["email"] for one in answer["predictions"]] == [None, email(2)]


@contextmanager
def paused(monkeypatch, folder, method):
    """The next change of this log stops before the method, until the block ends. It yields a wait for that."""
    inside, go_on, real = threading.Event(), threading.Event(), getattr(Log, method)

    def pausing(log, *more):
        if log.folder == folder / "log" and not inside.is_set():
            inside.set()
            assert go_on.wait(60)
        return real(log, *more)

    with monkeypatch.context() as patch:
        patch.setattr(Log, method, pausing)
        try:
            yield lambda: inside.wait(60)
        finally:
            go_on.set()


def test_a_prediction_waits_for_no_step_of_an_erasure_and_follows_each_answer(client, folder, risk, monkeypatch):
    steps = [(REGISTER, "confirm"), ("a", "intend"), ("risk", "intend"), ("risk", "confirm")]
    cases = [(lambda id_: client.erase(id_, id_), step) for step in steps] + [
        (folder.forget, step) for step in steps[:3]
    ]
    for number, (erase, (name, method)) in enumerate(cases):
        before = served(client)
        with ThreadPoolExecutor(1) as pool, paused(monkeypatch, folder.path / name, method) as reached:
            erasure = pool.submit(erase, person(number))
            assert reached()
            assert served(client) == before
            assert not erasure.done()
        assert served(client) == on_disk(risk) != before


def test_a_store_that_missed_a_request_does_not_predict_even_while_another_runs(
    client, folder, risk, tmp_path, monkeypatch
):
    before, key = served(client), risk.path / "log" / "key"
    key.rename(tmp_path / "key")
    assert not folder.forget(person(1))["complete"]
    with folder._folder():
        (folder.path / REGISTER / "unfinished").touch()  # as when the next command is about to log its request
        assert client.service.folder.views.from_files("risk") is None
    assert fault(client.predict("risk", VISITOR)) == (503, "damaged")
    with ThreadPoolExecutor(1) as pool, paused(monkeypatch, folder.path / "a", "intend") as reached:
        pool.submit(client.erase, person(2), "DSR-2")
        assert reached()
        assert fault(client.predict("risk", VISITOR)) == (503, "damaged")
    (tmp_path / "key").rename(key)
    client.erase(person(3), "DSR-3")
    assert served(client) == on_disk(risk) != before


def test_the_service_follows_what_commands_and_restores_do_to_the_folder(client, folder, risk, tmp_path):
    served(client)
    backup = copy(risk.path, tmp_path / "backup")
    client.erase(person(1), "DSR-1")
    copy(backup, risk.path)
    assert fault(client.predict("risk", VISITOR)) == (503, "damaged")
    folder.repair()
    assert served(client) == on_disk(risk)
    Store(risk.path).update(ROWS.assign(spend=ROWS["spend"] + 1))
    assert served(client) == on_disk(risk)
    folder.retire("risk")
    assert fault(client.predict("risk", VISITOR)) == (404, "unknown_model")


def test_an_update_takes_json_csv_or_parquet_and_leaves_out_the_barred(client, folder, risk):
    client.erase(person(1), "DSR-1")
    tables = [ROWS[:3].assign(visits=visits) for visits in (50, 60, 70)]
    tables[2].to_parquet(parquet := io.BytesIO())
    bodies = [f'{{"rows": {tables[0].to_json(orient="records")}}}', tables[1].to_csv(index=False), parquet.getvalue()]
    for body, table in zip(bodies, tables, strict=True):
        result = client.post("/api/models/risk/update", content=body).json()
        assert (result["updated"], result["skipped_erased"]) == (2, 1)
        assert risk.rows(person(2))["visits"].to_pylist() == [table["visits"][2]]
        assert served(client) == on_disk(risk)
    for options in ({"complete": True, "max_dropped": 0.1}, {"dryrun": True}):
        assert client.post("/api/models/risk/update", content=bodies[0], params=options).status_code == 422
    for body in (b"", b"\0\1\2", b"PAR1", b"PK\3\4", b'{"rows": ['):
        assert client.post("/api/models/risk/update", content=body, params={"complete": True}).status_code == 422
    assert len(ids_in(risk.path)) == 39
    assert folder.verify()


def test_an_export_has_an_etag_that_an_erasure_changes(client, folder):
    first = client.get("/api/models/deep/b/export")
    assert first.json() == Store(folder.path / "deep" / "b").export()
    known = {"If-None-Match": first.headers["etag"]}
    assert client.get("/api/models/deep/b/export", headers=known).status_code == 304
    client.erase(person(1), "DSR-1")
    assert client.get("/api/models/deep/b/export", headers=known).json() != first.json()


def test_no_name_or_body_leads_to_a_path(client, folder, risk, tmp_path):
    copy(risk.path, outside := tmp_path / "outside")
    ROWS.assign(visits=99).to_csv(table := tmp_path / "table.csv", index=False)
    for name in ("../outside", str(outside), "a/../../outside", "risk/", "deep", REGISTER, "\0", "x" * 5000):
        for method, verb in [("POST", "predict"), ("POST", "update"), ("GET", "export")]:
            response = client.request(method, f"/api/models/{quote(name, safe='')}/{verb}", json={"rows": [VISITOR]})
            assert fault(response) == (404, "unknown_model")
    for rows in (str(table), [str(table)], [{"id": [str(table)]}], [{}], []):
        assert fault(client.post("/api/models/risk/predict", json={"rows": rows})) == (422, "bad_input")
    for body in (str(table), f'"{table}"', f'["{table}"]', f'{{"rows": "{table}"}}'):
        assert client.post("/api/models/risk/update", content=body).status_code == 422
    assert 99 not in risk.rows()["visits"].to_pylist()
    assert fault(client.predict("risk", *[VISITOR] * (limits.ROWS + 1))) == (422, "too_many")
    assert fault(client.predict("risk", {"id": "new"})) == (422, "bad_input")
