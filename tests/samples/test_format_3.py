"""What delible 0.3 saved opens whole, and goes on erasing. None of the digests here may ever change."""

import json
import pickle
import shutil
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from sklearn.base import clone

from delible import Store, neural
from delible.evidence.tickets import Tickets
from delible.service.opendsr.processor import Processor
from delible.service.opendsr.routes import routes
from tests.folder.support import REGISTER, email, person
from tests.neural import chats
from tests.samples import NEWER_ESTIMATORS, NEWER_STORES, arrays, table_for
from tests.service.controller import certified
from tests.service.support import running, wait_for
from tests.store.support import failed

# The first 24 digits, as saved; and then without person 2 as well. Other libraries' models have none.
FINGERPRINTS = {'all/sets': ('8e4dfa9b8daf22315dca62b4', 'f2a4a55355365c46cfed9245'), 'all/forest': ('0452fdd3d5f960cfdabf1a85', '1ced794b59f2cf882008a86a'), 'all/linear': ('ffc3b6cdee690e5d18696f72', 'a9701a71f2bb83338d400a89'), 'all/additive': ('92a8ab2291059bd2986eeaba', '6222ced1f061e03c6a6ef62b'), 'all/blend': ('0cdba6b0b2be16bccec0e15c', '53eac60a1d4d3ed192422b58'), 'all/neighbours': ('de2dee21e784a7a65ea984d5', '9294e485d620e8d3325ace8d'), 'all/ridge': ('12b357cc06ac17da9a4619ae', '13063a1c7afde4f066ce62ba'), 'all/text': ('de0c0b0f812f9f5b0e192725', '7b2dba20013955b218c64a97'), 'additive': ('f462912fd489c7cc62748042', '8152620bc44e46d373df7289'), 'additive-values': ('8f89fb3fea38971f955baaf3', '91741e7c7d3eca93adee881f'), 'blend': ('48499e51d085ed78da78e0a9', 'fae840d6f06c371d85b0a4ee'), 'blend-values': ('95db67a141f9ab2964533fbd', '32f4ea54353dd4ddcd23c9ef'), 'forest-categories': ('59af84d6d0d2834197cfcd00', '04ef52a43ccbc8e9287c0a45'), 'ridge-balanced': ('7fd1e61df2a1cb19e2e03354', '9dfa6672e88d53cc24ef82f6'), 'neighbours': ('793d0020e900a446146302e7', '4aa72cd6331f03ceb7f9606d'), 'ridge': ('2930a25dc4c5fcf01b10ca5f', 'cfb24988c5f378f25f2ce102')}
ENSEMBLE = 'b2c5565ddb7ff33c5ee2ba6c793338043981950b311f17da912aca622db3bc3a'


@pytest.fixture(autouse=True)
def samples(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("format-3"), tmp_path / "samples"))


def saved(name):
    return json.loads(Path(f"{name}.json").read_text())


def test_a_register_keeps_its_key_its_barred_and_its_links():
    folder = Store("all")
    assert folder.key() == Path("public.pem").read_text()
    assert folder.barred([person(1), person(3), "gone", "nobody", person(39)]).tolist() == [1, 1, 1, 0, 0]
    assert folder.rows(email(2), by="email")["members"][:-1] == saved("rows")["members"]
    assert Store.create("all/new", "customers.csv", id="id", k=2).show()["subjects"] == 38


def test_a_pending_request_is_finished_and_earlier_receipts_hold(monkeypatch):
    folder, tickets = Store("all"), Tickets(Path("all", REGISTER))
    received = tickets.read(*tickets.open_ids()).received
    monkeypatch.setattr("delible.folder.pending.time", SimpleNamespace(time=lambda: received))  # it is still held
    assert Store.receipt("receipt.json", key="public.pem")
    assert [saved(name)["complete"] for name in ("receipt", "pending-receipt")] == [True, False]
    assert [one["member"] for one in folder.status()["pending"]] == ["adapter", "bought", "ensemble"]
    assert not folder.verify()
    Path("bought.bin").write_text("trained again")
    folder.track("bought", [person(6)], file="bought.bin")
    assert folder.finish()["complete"]
    Store("all/lightgbm").forget(person(2))  # so that the installed LightGBM has fitted it
    assert failed(folder.verify(absent=[person(1), person(3)], receipt="receipt.json")) == {}


def test_a_ticket_that_was_held_is_carried_out(tmp_path):
    tickets = Tickets(Path("all", REGISTER))
    (ticket := tickets.read(*tickets.open_ids())).due = 0
    tickets.write(ticket)
    with running("all", lambda one: [routes(Processor(one, *certified(tmp_path), [], 0))]):
        wait_for(lambda: tickets.read(ticket.id).references)
    assert Store("all").barred([person(4), person(5)]).tolist() == [True, False]


@pytest.mark.parametrize("name", NEWER_STORES)
def test_a_store_and_its_export(name):
    store, settings = Store(f"all/{name}"), NEWER_STORES[name]
    rows, more = pd.read_csv(table_for(settings), dtype=str), {"encoder": "encoder"} if name == "text" else {}
    rows = rows[~rows["id"].isin(map(person, [1, 3, 39]))]
    if name != "ridge":  # which has no export
        assert store.predict(rows, **more) == Store(f"{name}-export.json").predict(rows, **more)
    first, later = store.show()["fingerprint"], store.forget(person(2))["fingerprint"]
    assert name == "lightgbm" or (first[:24], later[:24]) == FINGERPRINTS[f"all/{name}"]
    assert store.update(table_for(settings), **more)["skipped_erased"] == 3


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", [*NEWER_ESTIMATORS, "neighbours", "ridge"])
def test_a_pickled_estimator(name):
    model = pickle.loads(Path(f"{name}.pickle").read_bytes())
    first = model.fingerprint()
    model.forget(person(2))
    assert (first[:24], model.fingerprint()[:24]) == FINGERPRINTS[name]
    if name in NEWER_ESTIMATORS:
        X, y, weights, ids = arrays(model, without=[1, 2])
        assert model.fingerprint() == clone(model).fit(X, y, weights, ids=ids).fingerprint()
    else:
        assert model.verify()


def test_a_language_models_ensemble_and_adapter():
    assert neural.SISA.load("all/ensemble", chats.LORA).fingerprint() == ENSEMBLE
    for name in ("ensemble", "adapter"):
        model = chats.peft.PeftModel.from_pretrained(chats.with_lora().unload(), f"all/{name}")
        assert any(weight.any() for key, weight in model.named_parameters() if "lora_B" in key)


def test_an_audit_of_text_has_the_keys_of_todays():
    found = neural.audit(chats.trained(), chats.TRAIN, ["c"], ids="author", recipe=chats.WHOLE, unseen=chats.UNSEEN)
    now, then = found.to_dict(), saved("text-audit")
    assert now["verdict"] == then["verdict"] == "leak_found"
    for part in (lambda one: one, lambda one: one["people"][0], lambda one: one["people"][0]["secrets"][0]):
        assert part(now).keys() >= part(then).keys()
