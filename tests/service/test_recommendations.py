"""People are named in the body, and nobody who is barred gets anything personal."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from delible.evidence.guard import Guard
from delible.service import limits
from tests.folder.support import fit, person
from tests.service.test_models import paused
from tests.service.test_requests import fault
from tests.store.support import purchases

ADDRESS, ROWS = "/api/models/shelf/recommendations", purchases(400, each=10)


@pytest.fixture
def shelf(folder):
    return fit(folder, "shelf", ROWS, k=None, item="item", amount="spend")


def asked(client, *ids, **more):
    return client.post(ADDRESS, json={"ids": ids, **more}).json()["recommendations"]


def test_it_answers_as_the_store_does_and_the_barred_get_the_popular_items(shelf, client):
    ids, choices = [person(1), "nobody", person(2)], {"n": 3, "exclude": ["000"]}
    assert asked(client, *ids, **choices) == shelf.recommend(ids, **choices).to_pylist()
    assert asked(client, person(1))[0]["basis"] == "history"
    client.erase(person(1), "DSR-1")
    popular = client.get(ADDRESS, params={"n": 4}).json()["recommendations"]
    assert [row["basis"] for row in popular] == ["popular"] * 4
    assert asked(client, person(1), n=4) == [{"id": person(1)} | row for row in popular]
    assert client.predict("shelf", *ROWS[10:20].to_dict("records")).json()["predictions"] == []


def test_a_barred_persons_rows_are_not_used_even_if_the_store_has_them(shelf, client, monkeypatch):
    monkeypatch.setattr(Guard, "among", lambda _, ids: {person(1): True})
    assert [row["basis"] for row in asked(client, person(1), person(2), n=1)] == ["popular", "history"]


def test_it_does_not_wait_for_an_erasure_that_has_deleted_the_shard(shelf, client, monkeypatch):
    before = asked(client, person(2))
    with ThreadPoolExecutor(1) as pool, paused(monkeypatch, shelf.path, "confirm") as reached:
        erasure = pool.submit(client.erase, person(1), "DSR-1")
        assert reached()
        during = asked(client, person(1), person(2))
        assert not erasure.done()
    assert ({row["basis"] for row in during[:10]}, during[10:]) == ({"popular"}, before)


def test_an_id_in_the_address_and_other_bad_calls_are_refused(shelf, client):
    for response in (client.get(ADDRESS, params={"id": "secret"}), client.post(f"{ADDRESS}?ids=secret", json={})):
        assert (fault(response), "secret" in response.text) == ((422, "bad_input"), False)
    assert fault(client.post(ADDRESS, json={"ids": [1], "n": limits.RECOMMENDED + 1})) == (422, "bad_input")
    assert fault(client.post(ADDRESS, json={"ids": [1] * (limits.PEOPLE + 1)})) == (422, "too_many")
    assert fault(client.get("/api/models/a/recommendations")) == (422, "not_a_recommender")
    next((shelf.path / "records").iterdir()).unlink()
    assert fault(client.post(ADDRESS, json={"ids": ROWS["id"].tolist()})) == (503, "damaged")
