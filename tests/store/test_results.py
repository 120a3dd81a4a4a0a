"""Results carry their notices and receipt, and errors a code. Each front end spells settings its own way."""

import json
import logging
import pickle

import pytest

from delible import InputError, Store, UnknownIdError
from delible.store.files import layout
from delible.store.models.forest import Forest
from tests.store.support import customers, run, run_json


def test_a_result_has_its_own_notices_even_if_the_logger_is_quiet(tmp_path, caplog):
    caplog.set_level(logging.ERROR, "delible")
    store = Store.create(tmp_path / "store", customers().assign(same=1), id="id", k=1)
    assert store.notices == ["Left out (constant): 'same'."]
    assert store.forget("nobody", ignore_missing=True).notices == ["Passed over 1 unknown id: 'nobody'."]
    assert store.forget("person-0001").notices == []
    assert "Check the spelling" in store.verify(absent="other").notices[0]


def test_the_receipt_needs_no_file(tmp_path, store):
    receipt = store.forget("person-0001", name_people=True).receipt
    (tmp_path / "receipt.json").write_text(json.dumps(receipt))
    assert receipt["people"] == ["person-0001"]
    assert store.verify(absent="person-0001", receipt=tmp_path / "receipt.json")
    assert store.forget("person-0002", dry_run=True).receipt is None
    assert store.forget("person-0002", receipt=tmp_path / "2.json").receipt == json.loads(
        (tmp_path / "2.json").read_text()
    )


def test_python_reads_a_keyword_and_the_terminal_a_flag(store):
    with pytest.raises(UnknownIdError, match=r"give ignore_missing=True\.$") as caught:
        store.forget("nobody")
    copy = pickle.loads(pickle.dumps(caught.value))  # as from a worker
    assert (copy.code, copy.marked, str(copy)) == ("unknown_id", caught.value.marked, str(caught.value))
    printed = run_json("forget", store.path, "ignore_missing=True", status=2)
    assert printed["code"] == "unknown_id"
    assert (
        "'ignore_missing=True'. Nothing was erased. To pass over unknown ids, give --ignore-missing."
        in printed["error"]
    )


def test_a_way_of_reading_is_spelled_for_each(tmp_path):
    (data := tmp_path / "data.csv").write_text("id,x\na,01/02/2024\nb,03/04/2024\n")
    with pytest.raises(InputError, match=r"Reading\(dates='dmy'\)"):
        Store.create(tmp_path / "store", data, id="id", k=1)
    assert "--dates dmy" in run("fit", data, "--id", "id", "-k", 1, "--store", tmp_path / "store", status=2).stderr


def test_a_request_to_a_folder_decodes_each_manifest_once(tmp_path, monkeypatch):
    for name in "ab":
        Store.create(tmp_path / "all" / name, customers(), id="id", k=2)
    (tmp_path / "ids.txt").write_text("person-0001\n")
    decoded, real = [], layout.decode_manifest
    monkeypatch.setattr(
        layout, "decode_manifest", lambda path, text: decoded.append(path.parent.name) or real(path, text)
    )
    run("forget", tmp_path / "all", "--ids-file", tmp_path / "ids.txt")
    assert decoded == ["a", "b"]


@pytest.mark.parametrize(("flags", "fits"), [([], 1), (["--json"], 2)])
def test_a_fit_trains_a_trial_model_only_for_the_json(tmp_path, monkeypatch, flags, fits):
    customers().to_csv(data := tmp_path / "data.csv", index=False)
    calls, real = [], Forest.update
    monkeypatch.setattr(Forest, "update", lambda *arguments: calls.append(1) or real(*arguments))
    run("fit", data, "--id", "id", "--target", "member", "--store", tmp_path / "store", *flags)
    assert len(calls) == fits


def test_a_released_pickle_of_a_store_opens(store):
    released = pickle.dumps(store, protocol=0).replace(b"delible.folder.store", b"delible.store.store")
    assert b"delible.store.store" in released
    assert pickle.loads(released).verify()
