"""Make a sample of each format that the earlier folders lack, from generated data."""

import contextlib
import json
import pickle
import shutil
import sys
import tempfile
from pathlib import Path

import pandas as pd

import delible
from delible import Store, neural
from delible.service.access import Role
from delible.service.opendsr.processor import Processor
from delible.service.opendsr.routes import routes
from tests.folder.support import contacts, email, person
from tests.neural import chats
from tests.samples import NEWER_ESTIMATORS, NEWER_STORES, arrays, table_for
from tests.service.controller import Controller, certified, identity
from tests.service.support import TOKENS, running
from tests.store.support import customers, purchases, run

RECIPE_FILE = """from tests.neural.chats import LORA as chat
from tests.neural.chats import TRAIN

chats = [one | {"author": f"person-{ord(one['author']) - ord('a'):04}"} for one in TRAIN]
"""
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "card", "loan", "my"]


def inputs():
    rows = customers(40).assign(region=[f"r{at % 7}" for at in range(40)], tags=["a;b", "b", "c;a", None] * 10)
    rows.loc[5, "spend"] = None
    rows.to_csv("customers.csv", index=False)
    purchases(400, each=10).to_csv("purchases.csv", index=False)
    topics = ["card", "loan"] * 20
    texts = ["my " * (at % 3) + topic for at, topic in enumerate(topics)]
    rows[["id"]].assign(text=texts, topic=topics).to_csv("queries.csv", index=False)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes["max_position_embeddings"] = 16
    library = chats.transformers
    library.BertModel(library.BertConfig(vocab_size=len(WORDS), **sizes)).save_pretrained("encoder")
    library.BertTokenizer({word: at for at, word in enumerate(WORDS)}).save_pretrained("encoder")
    Path("recipe.py").write_text(RECIPE_FILE)
    Path("bought.bin").write_text("trained elsewhere")


def folder_of_every_kind():
    """Person 1 is erased. The request for person 3 is pending, and one for person 4 waits in a ticket."""
    (folder := Store("all")).init()
    for name, settings in NEWER_STORES.items():
        Store.create(f"all/{name}", table_for(settings), id="id", **settings)
    Store.create("all/retired", "customers.csv", id="id", k=2, columns=["visits"])
    data = ["recipe.py:chat", "--data", "recipe.py:chats", "--id", "author"]
    run("neural", "train", *data, "-o", "all/adapter")
    run("neural", "sisa", "fit", *data, "--ensemble", "all/ensemble", "--slices", 2)
    folder.link(contacts(range(6)), id="id", columns=["email"])
    folder.track("bought", [person(3), person(6)], file="bought.bin")
    Store("all/sets").refit(k=2)
    folder.forget(email(1), by="email", request="DSR-1")
    folder.finish()
    run("receipt", "all", "--request", "DSR-1", "-o", "receipt.json")
    folder.retire("retired")
    folder.forget(person(39), request="R-1", no_bar=True, reason="retention")
    folder.forget(["nobody", "gone"], request="DSR-2", ignore_missing=True)
    folder.readmit("nobody", request="C-1")
    folder.forget(person(3), request="DSR-3", receipt="pending-receipt.json")
    folder.key("public.pem")
    folder.rows(person(2), output="rows.json")
    Store("all/sets").export("all/tracked.json")
    for name in NEWER_STORES.keys() - {"ridge"}:
        Store(f"all/{name}").export(f"{name}-export.json")


def ticket():
    with tempfile.TemporaryDirectory() as scratch, contextlib.closing(Controller(TOKENS[Role.FULL])) as controller:
        pems = certified(Path(scratch))
        with running("all", lambda one: [routes(Processor(one, *pems, [], 24))]) as client:
            controller.discover(client.address)
            controller.submit(identity(email(4), "email"), status_callback_urls=None)


def in_memory():
    for name, estimator in NEWER_ESTIMATORS.items():
        X, y, weights, ids = arrays(estimator)
        estimator.fit(X, y, weights, ids=ids).forget(person(1))
        Path(f"{name}.pickle").write_bytes(pickle.dumps(estimator))
    bought = pd.read_csv("purchases.csv", dtype={"item": str})
    for method in ("neighbours", "ridge"):
        (model := delible.Recommender(method).fit(bought["item"], ids=bought["id"])).forget(person(1))
        Path(f"{method}.pickle").write_bytes(pickle.dumps(model))
    found = neural.audit(chats.trained(), chats.TRAIN, ["c"], ids="author", recipe=chats.WHOLE, unseen=chats.UNSEEN)
    Path("text-audit.json").write_text(json.dumps(found.to_dict()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as made:
        with contextlib.chdir(made):
            inputs()
            folder_of_every_kind()
            ticket()
            in_memory()
        shutil.copytree(made, sys.argv[1], ignore=shutil.ignore_patterns("__pycache__", "README.md"))
