"""A recommender in a store, and in a folder."""

import gc
import json
from base64 import b64decode

import numpy as np
import pandas as pd
import pytest

from delible import InputError, Reading, Recommender, Store
from delible.recommend import limits
from delible.store.models.recommender import Recommending
from tests.contract import kept_bytes
from tests.store.family import Family, InMemory
from tests.store.support import assert_fresh, customers, failed, files, holders, purchases, run, run_json

ROWS, SETTINGS = purchases(1500, each=12), {"item": "item", "amount": "spend"}
both_methods = pytest.mark.parametrize("algorithm", ["neighbours", "ridge"])


def create(path, rows=ROWS, **settings):
    return Store.create(path, rows, id="id", **SETTINGS | settings)


def with_rows(*rows, among=ROWS):
    return pd.concat([among, pd.DataFrame(rows, columns=ROWS.columns)])


@pytest.fixture
def store(tmp_path):
    return create(tmp_path / "store")


class TestNeighbours(Family, InMemory):
    settings = SETTINGS | {"options": {"n_neighbours": 3}}
    #: They need other columns. `test_an_item_that_only_the_erased_had...` and `test_an_export...` stand for them.
    test_a_person_with_an_extreme_a_blank_and_a_category_of_their_own_leaves_no_trace = None
    test_an_export_predicts_as_its_store_does = None

    def rows(self, *arguments, **keywords):
        return purchases(*arguments, **keywords)

    def check_predictions(self, store, rows, stored):
        assert set(store.predict()["id"].to_pylist()) <= set(rows["id"][:stored])
        assert store.predict().equals(store.recommend())


class TestRidge(TestNeighbours):
    settings, interrupted = SETTINGS | {"algorithm": "ridge"}, ()

    def test_any_run_of_changes(self, tmp_path, monkeypatch):
        super().test_any_run_of_changes(tmp_path, monkeypatch, kept_open=True, threads="1")

    test_killed_at_any_step = test_a_full_disk_at_any_step = None


@both_methods
def test_it_recommends_as_the_estimator_does(tmp_path, algorithm):
    store, ids = create(tmp_path / "store", algorithm=algorithm), ["person-0009", "nobody", "person-0002"]
    model = Recommender(algorithm).fit(ROWS, ids="id", amounts="spend")
    assert store.forget("person-0002")["rows_removed"] == model.forget("person-0002").rows_removed
    for choices in ({}, {"allow": ["001", "004", "039"]}, {"exclude": "000"}):
        expected = [
            {"id": id_, "rank": rank, "item": item, "score": score} | {"basis": own.basis if score > 0 else "popular"}
            for id_, own in zip(ids, model.recommend(ids, 40, **choices), strict=True)
            for rank, (item, score) in enumerate(own, 1)
        ]
        assert store.recommend(ids, 40, **choices).to_pylist() == expected
    assert {row["basis"] for row in expected if row["id"] != ids[0]} == {"popular"}


@both_methods
def test_an_item_that_only_the_erased_had_is_in_no_file_and_nowhere_in_an_open_store(tmp_path, algorithm):
    theirs = [("person-0005", "Only mine", 987654.25), ("person-0005", "Sent back", -1)]
    store = create(tmp_path / "all" / "store", with_rows(*theirs), algorithm=algorithm)
    (folder := Store(tmp_path / "all")).init()
    for id_ in ("person-0001", "person-0002", "person-0003"):  # so that it holds its model and its shards
        folder.forget(id_)
    marks = ["Only mine", "Sent back", "person-0005"]
    store.predict(ROWS[:1])
    assert b"Only mine" in kept_bytes(store)
    assert all(holders(folder.path, mark) for mark in marks)
    assert algorithm == "ridge" or b"Only mine" in kept_bytes(folder)
    assert folder.forget("person-0005")["complete"]
    assert store.recommend("person-0005")["basis"].unique().to_pylist() == ["popular"]
    gc.collect()
    assert not any(holders(folder.path, mark) or mark.encode() in kept_bytes([folder, store]) for mark in marks)
    assert folder.verify(absent="person-0005")
    assert store.update(with_rows(*theirs))["skipped_erased"] == 4
    assert not holders(folder.path, "Only mine")


def test_someone_barred_gets_nothing_personal_from_a_store_that_has_not_joined_the_register(store, tmp_path):
    (folder := Store(tmp_path / "all")).init()
    folder.forget("person-0001", ignore_missing=True)
    stranger = Store(store.path.rename(folder.path / "store"))
    for ids in (None, ["person-0001", "person-0002"]):
        bases = {row["id"]: row["basis"] for row in stranger.recommend(ids, 1).to_pylist()}
        assert (bases["person-0001"], bases["person-0002"]) == ("popular", "history")
    assert len(stranger.rows("person-0001")) == 12


def test_an_erasure_amends_the_saved_lists_and_verify_finds_one_that_is_wrong(store, monkeypatch):
    monkeypatch.setattr("delible.recommend.neighbours.make_lists", None)
    Store(store.path).forget("person-0001")
    monkeypatch.undo()
    assert_fresh(store, ROWS[ROWS["id"] != "person-0001"])
    update = Recommending.update

    def forged(*arguments):
        (state := update(*arguments)).result["counts"][0, 0] += 1
        return state

    with monkeypatch.context() as patch:
        patch.setattr(Recommending, "update", forged)
        store.forget("person-0002")
    assert list(failed(store.verify())) == ["refit"]
    store.repair()
    assert store.verify()


def test_show_the_fit_and_the_page_give_quality_and_name_no_rare_item(tmp_path):
    rare = [(f"person-{number:04}", "four-people", 1) for number in range(4) for _ in range(9)]
    rare += [("person-0004", "four-people", amount) for amount in (1, -1)]
    common = [(f"person-{number:04}", "<b>all</b>", 1) for number in range(125)]
    few = with_rows(*rare, *common[:6], among=ROWS[:0])
    for name, rows in (("many", with_rows(*rare, *common)), ("few", few)):
        rows.to_csv(data := tmp_path / f"{name}.csv", index=False)
        printed = run("fit", data, "--id=id", "--item=item", "--amount=spend", "--store", tmp_path / name).output
        run("report", tmp_path / name, "-o", page := tmp_path / f"{name}.html")
        shown = run_json("show", tmp_path / name)
        printed += run("show", tmp_path / name).output + page.read_text() + json.dumps(shown)
        assert "four-people" not in printed
        assert "&lt;b&gt;all" in page.read_text()
    assert (shown["quality"], shown["items"], shown["rare_items"], shown["pairs"]) == (None, 2, 1, 10)
    assert shown["examples"] == [{"item": "<b>all</b>", "people": 6, "similar": []}]
    quality = Store(tmp_path / "many").show()["quality"]
    assert all(0 < quality["baseline"][name] < quality[name] <= 1 for name in ("recall", "ndcg", "coverage"))
    assert f"{quality['ndcg']:.3f}" in (tmp_path / "many.html").read_text()


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx", "jsonl"])
def test_an_item_keeps_its_text_through_each_format(tmp_path, suffix):
    items = ["007", "7", "85123A", "85123a", "NA", "null", "1.50", "=1+1", "2024-01-02"]
    store = create(tmp_path / "store", pd.DataFrame({"id": 1, "item": items, "spend": 1.5}))
    store.rows(output=(path := tmp_path / f"rows.{suffix}"))
    again = Store.create(tmp_path / "again", path, like=store)
    assert again.recommend(2)["item"].to_pylist() == sorted(items)
    assert files(again.path) == files(store.path)


def test_rows_with_a_blank_are_kept_but_not_trained_on(tmp_path):
    rows = with_rows(("a", "mug", 1), ("a", None, 1), ("b", "urn", None), ("b", "-", 1), among=ROWS[:0])
    store = create(tmp_path / "store", rows, reading=Reading(blank=["-"]))
    assert [notice.partition(":")[0] for notice in store.notices] == [
        "2 rows with a blank 'item'",
        "1 row with a blank 'spend'",
    ]
    assert (store.recommend("b")["item"].to_pylist(), len(store.rows("b"))) == (["mug"], 2)
    assert store.forget("b")["rows_removed"] == 2
    assert store.verify()


def test_more_items_than_categories_and_no_amounts(tmp_path):
    rows = pd.DataFrame({"id": np.arange(2400) % 7, "item": np.arange(2400) // 2, "note": "unused"})
    store = Store.create(tmp_path / "store", rows, id="id", item="ITEM")
    assert (store._outline()["items"], store.rows().column_names) == (1200, ["id", "item"])
    assert "Column 'item' has 1 new item." in store.add({"id": ["new"] * 2, "item": ["7", "007"]}).notices
    store.forget(3)
    assert "column 'item' has the text '3'" in store.verify(absent=3).notices[0]


def test_an_export_has_no_id_and_its_rule_gives_the_stores_answers(store, tmp_path):
    saved, own = store.export(path := tmp_path / "model.json"), ROWS[:12]
    assert "person-" not in path.read_text()
    assert "can show what else a person has" in saved.notices[0]
    answers = Store.open(path).predict(own)
    assert answers == store.predict(own) == store.recommend("person-0000")
    others, counts = (np.frombuffer(b64decode(saved[name]), "<i4").reshape(-1, 25) for name in ("neighbours", "counts"))
    totals, people, best = own.groupby("item")["spend"].sum(), np.array(saved["holders"]), answers.to_pylist()[0]
    basket = [saved["items"].index(item) for item in totals.index[totals > 0]]
    c, m = counts[basket], people[basket, None]
    votes = np.sqrt(c * c / (m * people[others[basket]])) * (c / m)
    assert votes[others[basket] == saved["items"].index(best["item"])].sum() == pytest.approx(best["score"])
    with pytest.raises(InputError, match="knows nobody's items"):
        Store.open(path).recommend("person-0000")
    for harm in ({"holders": [0] * len(people)}, {"items": saved["items"][1:]}, {"counts": "AAAA"}, {"item": "other"}):
        path.write_text(json.dumps(saved | harm))
        with pytest.raises(InputError, match="damaged export"):
            Store.open(path)


def test_a_refit_changes_the_method_or_the_family(store, tmp_path):
    first = files(store.path)
    store.refit(algorithm="ridge", options={"alpha": 5})
    assert files(store.path) == files(create(tmp_path / "ridge", algorithm="ridge", options={"alpha": 5.0}).path)
    with pytest.raises(InputError, match="Ridge cannot be exported"):
        store.export(tmp_path / "model.json")
    assert not (tmp_path / "model.json").exists()
    store.refit(target="spend", task="regression", options={"n_estimators": 1})
    with pytest.raises(InputError, match="recommends nothing"):
        store.recommend()
    store.refit(**SETTINGS)
    assert files(store.path) == first


def test_the_command_writes_a_table_and_points_out_ids_and_items_that_match_nothing(store):
    result = run("recommend", store.path, "PERSON-0001", "-n", 1, "--allow", "001,1", "--exclude", "002", "-o", "-")
    share = store.recommend("nobody", allow="001")["score"][0]
    assert result.stdout.splitlines() == ["id,rank,item,score,basis", f"PERSON-0001,1,001,{share},popular"]
    assert "Nobody has '1', in --allow" in result.stderr
    assert "has 'person-0001' but not 'PERSON-0001'" in result.stderr


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (ROWS, {"id": None}, "whose each row is"),
        (ROWS, {"item": None}, "needs the column of items"),
        (ROWS, {"amount": "item"}, "different columns"),
        (ROWS, {"columns": ["spend"]}, "does not take columns"),
        (ROWS, {"algorithm": "forest"}, "does not take amount=, item="),
        (ROWS, {"options": {"alpha": 1}}, "no option 'alpha'"),
        (ROWS[:0], {}, "no rows"),
        (ROWS.assign(item=1.0), {}, "items in column 'item'"),
        (ROWS.assign(item="5.01E+12"), {}, "item was saved as a rounded number"),
        (customers(), {"item": "visits", "amount": "city"}, "something other than a number"),
    ],
)
def test_bad_settings_and_data_are_refused(tmp_path, rows, settings, message):
    with pytest.raises(InputError, match=message):
        Store.create(tmp_path / "store", rows, **{"id": "id"} | SETTINGS | settings)
    assert not (tmp_path / "store").exists()


def test_an_addition_past_a_limit_changes_nothing(store, monkeypatch):
    monkeypatch.setattr(limits, "ONE_PERSONS_ITEMS", 12)
    before = files(store.path)
    with pytest.raises(InputError, match="'guest' has"):
        store.add(ROWS.assign(id="guest"))
    assert (files(store.path), len(store.log())) == (before, 1)
