"""The service: erasures and predictions over HTTP beside their peers, kills under load, and its memory."""

import argparse
import asyncio
import itertools
import json
import logging
import multiprocessing
import os
import pickle
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from statistics import mean, median
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import psutil
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import common
from benchmarks.common import Targets, figure, print_table, seconds
from benchmarks.processes import DELIBLE, timed
from benchmarks.register import PEOPLE, folder_of
from benchmarks.serving import generated
from delible import Store
from delible.service.access import Role
from delible.service.app import create_app
from delible.service.core import Service
from delible.service.server import listening, serve

TOKEN, CALLERS, ROUNDS = "benchmark", 16, 5
#: scikit-learn's quickest way to a prediction, behind the service's own check of the token and the body, or bare.
PEER = """
import os, pickle, sys
import numpy as np
from fastapi import FastAPI, Request
from delible.service import access, bodies, errors, gate, metrics, server

(model, columns), is_bare = pickle.load(open(sys.argv[1], "rb")), sys.argv[2] == "bare"
app = FastAPI(openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False})

@app.post("/api/models/{name:path}/predict")
async def predict(request: Request):
    rows = (await request.json())["rows"] if is_bare else (await bodies.parsed(request, bodies.Rows)).rows
    scores = model.predict_proba(np.array([[row[column] for column in columns] for row in rows]))
    return errors.as_json({"predictions": scores.tolist()})

if not is_bare:
    app.add_middleware(gate.Gate, app.routes, access.Access(access.tokens_in(os.environ)), metrics.Metrics(), None)
listener = server.listening("127.0.0.1", 0)
print(server.address_of(listener), flush=True)
server.serve(app, listener)
"""


class Server(NamedTuple):
    process: Any
    port: int


@contextmanager
def started(*command: object) -> Iterator[Server]:
    """Its first line ends in its port."""
    environment = os.environ | {"DELIBLE_TOKEN": TOKEN}
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, env=environment) as process:
        try:
            yield Server(process, int(process.stdout.readline().rpartition(b":")[2]))
        finally:
            process.terminate()


def serving(folder: Path) -> Any:
    return started(*DELIBLE, "serve", folder, "--port", 0)


@contextmanager
def forked(folder: Path) -> Iterator[Server]:
    """The same service, without the seconds that a new interpreter takes to import it."""

    def run() -> None:
        serve(create_app(Service(folder, {Role.FULL: TOKEN})), listener)

    with listening("127.0.0.1", 0) as listener:
        (process := multiprocessing.get_context("fork").Process(target=run, daemon=True)).start()
        port = listener.getsockname()[1]
    try:
        yield Server(process, port)
    finally:
        process.terminate()
        process.join()


@asynccontextmanager
async def connected(server: Server) -> AsyncIterator[Callable]:
    """A client library would take more of the shared cores than a prediction does."""
    reader, writer = await asyncio.open_connection("127.0.0.1", server.port)

    async def post(path: str, body: dict) -> tuple[float, bytes]:
        content, start = json.dumps(body).encode(), time.perf_counter()
        head = f"POST {path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: {len(content)}"
        writer.write(f"{head}\r\n\r\n".encode() + content)
        headers = await reader.readuntil(b"\r\n\r\n")
        answer = await reader.readexactly(int(headers.partition(b"content-length:")[2].split()[0]))
        if headers.split()[1] != b"200":
            raise RuntimeError(answer)
        return time.perf_counter() - start, answer

    try:
        yield post
    finally:
        writer.close()


async def erasing(server: Server, ids: Iterator[int], answered: Callable = lambda *_: None) -> list[float]:
    """One caller, who sends each request as soon as the last is answered."""
    times = []
    async with connected(server) as post:
        for id_ in ids:
            took, answer = await post("/api/requests", {"ids": [str(id_)], "request": f"DSR-{id_}"})
            if not (result := json.loads(answer))["complete"] or result["erased"] != 1:
                raise RuntimeError(answer)
            answered(id_, result["receipt"])
            times.append(took)
    return times


async def crowd(server: Server, ids: Iterator[int], answered: Callable = lambda *_: None) -> float:
    """Erasures a second."""
    start = time.perf_counter()
    times = await asyncio.gather(*(erasing(server, ids, answered) for _ in range(CALLERS)))
    return sum(map(len, times)) / (time.perf_counter() - start)


async def predicting(server: Server, row: dict, count: int, meanwhile: Iterator[int] | None = None) -> list[float]:
    """One caller, with a millisecond between calls. `meanwhile`, another erases these without a pause."""
    times = list[float]()
    ids = itertools.takewhile(lambda _: len(times) < count, meanwhile or ())
    other = asyncio.create_task(erasing(server, ids))
    async with connected(server) as post:
        while len(times) < count:
            times.append((await post("/api/models/linear/predict", {"rows": [row]}))[0])
            await asyncio.sleep(0.001)
    await other
    return times


def erasures(root: Path, targets: Targets) -> None:
    """The ways take turns, on copies of one folder and with the same people, so that all meet the same disk."""
    store = Store.open(shutil.copytree(root / "stores", root / "open"))
    shutil.copytree(root / "stores", root / "cold")
    opened, served, rates, cold = [], [], [], []
    with serving(shutil.copytree(root / "stores", root / "served")) as server:
        asyncio.run(erasing(server, iter(range(5))))  # the first few load the models
        for id_ in range(5):
            store.forget(id_)
        for first in range(1000, 1000 * ROUNDS + 1, 1000):
            opened += [seconds(store.forget, id_) for id_ in range(first, first + 30)]
            served += asyncio.run(erasing(server, iter(range(first, first + 30))))
            rates.append(asyncio.run(crowd(server, iter(range(first + 100, first + 100 + 20 * CALLERS)))))
            store.forget(range(first + 100, first + 100 + 20 * CALLERS))
            cold.append(timed(*DELIBLE, "forget", root / "cold", first).seconds)
    if not Store(root / "served").verify():
        raise SystemExit("The served folder does not verify.")
    rows = [
        [name, figure(1e3 * median(times)), figure(1e3 * mean(times))]
        for name, times in {"The service": served, "An open Store": opened, "The command": cold}.items()
    ]
    print_table("One erasure, ms", ["", "Median", "Mean"], rows)
    print_table(
        "Erasures a second", ["One caller", f"{CALLERS} callers"], [map(figure, (1 / mean(served), mean(rates)))]
    )
    targets.at_most("one erasure, over an open store's", median(served) / median(opened), 1.5)
    targets.at_most("one erasure, over the command's", median(served) / median(cold), 0.1)
    targets.at_least(f"{CALLERS} callers' erasures a second, over one's", mean(rates) * mean(served), 5)


def predictions(root: Path, targets: Targets) -> None:
    table = generated(PEOPLE, target=True)
    columns, row = list(table.filter(regex="^x")), table.drop(columns="y").iloc[-1].to_dict()
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(table[columns].to_numpy(), table["y"])
    (root / "peer.pickle").write_bytes(pickle.dumps((model, columns)))
    with (
        serving(shutil.copytree(root / "stores", root / "predicting")) as ours,
        started(sys.executable, "-c", PEER, root / "peer.pickle", "same") as theirs,
        started(sys.executable, "-c", PEER, root / "peer.pickle", "bare") as bare,
    ):
        asyncio.run(erasing(ours, itertools.islice(ids := itertools.count(), 5)))
        ways = {"scikit-learn, bare": (bare, None), "scikit-learn": (theirs, None), "delible": (ours, None)}
        ways["delible, during erasures"] = ours, ids
        times = {name: [] for name in ways}
        for turn in range(ROUNDS + 1):  # the first warms up
            for name, (server, meanwhile) in ways.items():
                times[name] += asyncio.run(predicting(server, row, 1000, meanwhile)) * bool(turn)
    _, peer, quiet, busy = figures = [1e3 * np.percentile(some, [50, 99, 100]) for some in times.values()]
    rows = [[name, *map(figure, some)] for name, some in zip(times, figures, strict=True)]
    print_table("One row's prediction, ms", ["", "Median", "99th percentile", "Longest"], rows)
    targets.at_most("one row's prediction, over scikit-learn's", quiet[0] / peer[0], 1)
    targets.at_most("its 99th percentile during erasures, over that without", busy[1] / quiet[1], 3)


def small_folder(path: Path, people: int) -> Store:
    """Stores so small that most of an erasure is the steps of its commit."""
    (folder := Store(path)).init()
    table = generated(people, target=True)[["id", "x0", "x1", "y"]]
    Store.create(path / "segments", table, id="id", k=3)
    Store.create(path / "risk", table, id="id", target="y", algorithm="linear")
    folder.link(pd.DataFrame({"id": table["id"], "email": table["id"] + "@example.com"}), id="id", columns="email")
    for id_ in range(people - 3, people):  # which loads the kernels, once for all that are forked from here
        folder.forget(id_)
    return Store(path)


async def killed(server: Server, ids: Iterator[int], answers: dict[int, dict], share: float) -> None:
    """The time of a warm change is taken first, so that on any machine the kill falls anywhere in the next."""
    callers = [asyncio.create_task(erasing(server, ids, answers.__setitem__)) for _ in range(CALLERS)]
    times = []
    for count in (CALLERS, 2 * CALLERS):
        while len(answers) < count and not any(one.done() for one in callers):
            await asyncio.sleep(0.001)
        times.append(time.perf_counter())
    await asyncio.sleep(share * (times[1] - times[0]))
    server.process.kill()
    for error in await asyncio.gather(*callers, return_exceptions=True):
        if not isinstance(error, asyncio.IncompleteReadError | ConnectionError):
            raise RuntimeError(f"A caller did not end by the kill: {error!r}")


async def holds_good(server: Server, answers: dict[int, dict]) -> bool:
    async with connected(server) as post:
        body = {"absent": list(answers), "receipts": list(answers.values())}
        return json.loads((await post("/api/verify", body))[1])["ok"]


def kill_repeatedly(folder: Store, times: int) -> dict[str, int]:
    """After each restart the service itself checks the folder, and the people and receipts of the last answers."""
    ids, chance, answers, every = itertools.count(), random.Random(0), {}, {}
    counts = {"Kills": times, "In the middle of a change": 0, "Restarts that did not verify": 0}
    for turn in range(times + 1):
        with forked(folder.path) as server:
            counts["Restarts that did not verify"] += not asyncio.run(holds_good(server, answers))
            if turn < times:
                asyncio.run(killed(server, ids, answers := {}, chance.random()))
                server.process.join()
                counts["In the middle of a change"] += (folder.path / "delible-register" / "unfinished").exists()
                every |= answers
    stores = [Store(folder.path / one["name"]) for one in folder.status()["members"]]
    held = {int(id_) for store in stores for id_ in store.rows()[0].to_pylist()}
    logged = {entry.get("request") for entry in folder.log()}
    lost = [id_ for id_ in every if id_ in held or f"DSR-{id_}" not in logged]
    return counts | {"Requests answered": len(every), "Lost": len(lost)}


def kills(root: Path, targets: Targets, times: int) -> None:
    """Each folder takes 20 kills, since `verify` reads whole logs."""
    counts = Counter[str]()
    for done in range(0, times, 20):
        counts.update(kill_repeatedly(small_folder(root / f"killed-{done}", 3000), min(20, times - done)))
    print_table("Killed under load", counts, [[f"{one:,}" for one in counts.values()]])
    targets.at_most("answered requests that a kill lost", counts["Lost"], 0)
    targets.at_most("restarts that did not verify", counts["Restarts that did not verify"], 0)


def memory(root: Path, targets: Targets) -> None:
    row, sizes = generated(1, target=False).iloc[0].to_dict() | {"id": "new"}, []
    with serving(shutil.copytree(root / "stores", root / "memory")) as server:
        for first in range(0, 11_000, 1000):
            asyncio.run(crowd(server, iter(range(first, first + 1000))))
            asyncio.run(predicting(server, row, 1000))
            sizes.append(psutil.Process(server.process.pid).memory_info().rss / 1e6)
    header = [f"{1000 * turn:,}" for turn in range(1, 12)]
    print_table("Resident MB, after this many erasures and as many predictions", header, [map(figure, sizes)])
    targets.at_most("memory after 10,000 more erasures, over that after 1,000", sizes[-1] / sizes[0], 1.1)


def main() -> int:
    parts = {"erasures": erasures, "predictions": predictions, "memory": memory}
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--parts", nargs="+", choices=[*parts, "kills"], default=[*parts, "kills"])
    options.add_argument("--kills", type=int, default=200)
    chosen, targets = options.parse_args(), Targets()
    logging.getLogger("delible").setLevel(logging.ERROR)
    print(common.machine("fastapi", "uvicorn", "scikit-learn"))
    with tempfile.TemporaryDirectory() as name:
        if parts.keys() & chosen.parts:
            folder_of(Path(name, "stores"))
        for part in chosen.parts:
            kills(Path(name), targets, chosen.kills) if part == "kills" else parts[part](Path(name), targets)
    return targets.report()


if __name__ == "__main__":
    sys.exit(main())
