"""A pretrained MiniLM on Banking77: `rewind` beside a retrain, and the frozen route."""

import argparse
import functools
import hashlib
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import datasets
import numpy as np
import pandas as pd
import peft
import torch
import transformers
from sklearn import linear_model
from threadpoolctl import threadpool_limits
from torch import nn

import delible
from benchmarks import common
from benchmarks.common import Targets, figure, print_table
from delible import neural
from delible.disk import replacing

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
CLASSES, TOKENS = 12, 12  # the commonest intents, and their queries of at most this many tokens
AUTHORS, EACH = 72, 4  # in training
NOISY, WRONG = 4, 2  # one author in four has two wrong labels
ERASURES = 20
KINDS = ("full", "lora")
WORK = Path("build/banking")

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


@functools.cache
def tokenizer() -> Any:
    return transformers.AutoTokenizer.from_pretrained(MODEL)


@functools.cache
def queries(folder: Path, part: str) -> pd.DataFrame:
    """All of "train" or "test", with their tokens."""
    table = pd.read_csv(folder / f"banking77_{part}.csv.gz")
    return table.assign(**tokenizer()(table["text"].tolist()))


class Banking(NamedTuple):
    """Each set has the columns input_ids, attention_mask, label and author."""

    train: datasets.Dataset
    unseen: datasets.Dataset  # other authors, with the same share of wrong labels
    test: datasets.Dataset  # the published test queries of these classes, with true labels
    request: list[str]  # half of the training authors who have wrong labels
    planted: list[int]  # the positions of their wrong labels


def banking(folder: Path, seed: int) -> Banking:
    """A part of Banking77 that one core fine-tunes on in under a minute, with made-up authors."""
    short, test = (
        table[table["input_ids"].map(len) <= TOKENS] for table in (queries(folder, "train"), queries(folder, "test"))
    )
    classes = {name: number for number, name in enumerate(short["category"].value_counts().index[:CLASSES])}
    random, rows = np.random.default_rng(seed), AUTHORS * EACH
    pool, test = (
        table.assign(label=table["category"].map(classes)).dropna().astype({"label": int}) for table in (short, test)
    )
    pool = pool.sample(len(pool) // EACH * EACH, random_state=random)
    author, turn = np.divmod(np.arange(len(pool)), EACH)
    wrong = (author % NOISY == 0) & (turn < WRONG)
    pool = pool.assign(
        label=(pool["label"] + wrong * random.integers(1, CLASSES, len(pool))) % CLASSES,
        author=[f"a{n}" for n in author],
    )
    asking = (author % (2 * NOISY) == 0) & (author < AUTHORS)
    parts = pool[:rows], pool[rows:], test.assign(author=[f"t{n}" for n in range(len(test))])
    columns = ["input_ids", "attention_mask", "label", "author"]
    sets = (datasets.Dataset.from_dict(part[columns].to_dict("list")) for part in parts)
    return Banking(*sets, pool["author"][asking].unique().tolist(), np.flatnonzero(asking & wrong).tolist())


def build(kind: str, classes: int = CLASSES) -> nn.Module:
    model = transformers.AutoModelForSequenceClassification.from_pretrained(MODEL, num_labels=classes)
    if kind == "full":
        return model
    return peft.get_peft_model(
        model, peft.LoraConfig(task_type="SEQ_CLS", r=16, lora_alpha=32, target_modules="all-linear")
    )


def recipe(kind: str) -> neural.Recipe:
    return neural.Recipe(
        functools.partial(build, kind),
        10,
        batch_size=16,
        lr={"full": 3e-4, "lora": 3e-3}[kind],
        optimizer=functools.partial(torch.optim.AdamW, fused=True),
        collate=transformers.DataCollatorWithPadding(tokenizer()),
    )


def trained(folder: Path, kind: str, seed: int, work: Path = WORK) -> nn.Module:
    """The recipe's model on `banking(folder, seed).train`. It is kept in `work`."""
    made = recipe(kind)
    settings = repr([CLASSES, TOKENS, AUTHORS, EACH, NOISY, WRONG, made.epochs, made.batch_size, made.lr])
    path = work / f"{kind}-{seed}-{hashlib.sha256(settings.encode()).hexdigest()[:8]}.safetensors"
    if not path.exists():
        work.mkdir(parents=True, exist_ok=True)
        neural.save_weights(made.fit(banking(folder, seed).train, seed), path)
    neural.load_weights(model := build(kind).eval(), path)
    return model


def accuracy(model: nn.Module, dataset: datasets.Dataset) -> float:
    logits = neural.logits(model, dataset, collate=transformers.DataCollatorWithPadding(tokenizer()))
    return float(np.mean(logits.argmax(1) == np.array(dataset["label"][:])))


def timed(function: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    """The result, and the processor's seconds."""
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def forgetting(folder: Path, kind: str, seeds: list[int], work: Path, targets: Targets) -> None:
    runs: dict[str, list[tuple[float, float, float]]] = {"original": [], "retrain": [], "rewind": []}
    for seed in seeds:
        case, model = banking(folder, seed), trained(folder, kind, seed, work)
        request = functools.partial(neural.unlearn, model, case.train, case.request, ids="author", recipe=recipe(kind))
        for name, found in runs.items():
            made, seconds = model, 0.0
            if name != "original":  # under another seed than the original's, as when that is not known
                result, seconds = timed(request, method=name, seed=100 + seed)
                made = result.model
            found.append((accuracy(made, case.test), accuracy(made, case.train.select(case.planted)), seconds))
            print(kind, seed, name, *map(figure, found[-1]), file=sys.stderr, flush=True)
    means = {name: np.mean(found, 0) for name, found in runs.items()}
    rows = [
        [
            name,
            f"{test:.1%}",
            f"{recalled:.0%} ({max(one[1] for one in runs[name]):.0%})",
            figure(seconds) if seconds else "",
        ]
        for name, (test, recalled, seconds) in means.items()
    ]
    print_table(
        f"{kind}: mean of {len(seeds)} seeds", ["", "Test accuracy", "Planted labels recalled (worst)", "CPU, s"], rows
    )
    targets.at_most(f"{kind}: points lost against a retrain", 100 * (means["retrain"][0] - means["rewind"][0]), 2)
    targets.at_most(f"{kind}: planted labels left, %", 100 * means["rewind"][1], 15)
    targets.at_most(f"{kind}: time over a retrain's", means["rewind"][2] / means["retrain"][2], 0.5)


def frozen_features(folder: Path, part: str, work: Path = WORK) -> np.ndarray:
    """Of all of "train" or "test". They are kept in `work`."""
    if not (path := work / f"features-{part}.npy").exists():
        samples = queries(folder, part)[["input_ids", "attention_mask"]].to_dict("records")
        rows, seconds = timed(neural.features, transformers.AutoModel.from_pretrained(MODEL), samples)
        print(f"Features of {len(rows):,} queries: {figure(seconds)} s of CPU.", flush=True)
        work.mkdir(parents=True, exist_ok=True)
        with replacing(path) as stream:
            np.save(stream, rows)
    return np.load(path)


def frozen(folder: Path, work: Path, targets: Targets) -> None:
    """On all of Banking77. Each made-up author has four queries."""
    (rows, unseen), (labels, truth) = zip(
        *(
            (frozen_features(folder, part, work), queries(folder, part)["category"].to_numpy(str))
            for part in ("train", "test")
        ),
        strict=True,
    )
    authors = np.random.default_rng(0).permutation(len(rows)) // EACH
    table, kept = [], authors >= ERASURES
    for make, target in ((delible.RidgeClassifier, 88), (delible.LogisticRegression, 92)):
        make().fit(rows[::20, :8], labels[::20]).forget(0)  # so that its kernels are loaded
        model, fit = timed(make(n_jobs=1).fit, rows, labels, ids=authors)
        right, peer = (
            100 * model.score(unseen, truth),
            timed(getattr(linear_model, make.__name__)().fit, rows, labels)[1],
        )
        erasures = [timed(model.forget, author)[1] for author in range(ERASURES)]
        exact = (
            model.fingerprint()
            == make(n_jobs=1).fit(rows[kept][::-1], labels[kept][::-1], ids=authors[kept][::-1]).fingerprint()
        )
        table.append(
            [
                make.__name__,
                f"{right:.1f}%",
                f"{figure(fit)}; {figure(peer)}",
                figure(1000 * np.median(erasures)),
                figure(1000 * np.mean(erasures)),
                "yes" if exact else "NO",
            ]
        )
        targets.at_least(f"{make.__name__}: test accuracy, %", right, target)
        targets.at_least(f"{make.__name__}: equals a fresh fit", exact, 1)
        targets.at_most(f"{make.__name__}: fit over scikit-learn's", fit / peer, 3)
        targets.at_least(f"{make.__name__}: erasure, cheaper than its fit", peer / np.mean(erasures), 30)
    header = [
        "",
        "Test accuracy",
        "Fit, s: ours; scikit-learn's",
        f"One erasure, ms: median of {ERASURES}",
        "mean",
        "Equals a fresh fit",
    ]
    print_table(f"Frozen features of {len(rows):,} queries; CPU time", header, table)


def text(folder: Path, work: Path, targets: Targets) -> None:
    """The same in a store, from the text itself."""
    train, test = (queries(folder, part)[["text", "category"]] for part in ("train", "test"))
    train = train.assign(author=np.random.default_rng(0).permutation(len(train)) // EACH)
    shutil.rmtree(path := work / "intents", ignore_errors=True)
    work.mkdir(parents=True, exist_ok=True)
    store, fit = timed(delible.Store.create, path, train, id="author", text="text", encoder=MODEL, target="category")
    predicted, predict = timed(store.predict, test.assign(author="new"))
    right = 100 * np.mean(predicted["prediction"].to_numpy() == test["category"].to_numpy())
    erasures = [timed(store.forget, author)[1] for author in range(5)]
    row = [f"{right:.1f}%", figure(fit), figure(1000 * predict / len(test)), figure(np.median(erasures))]
    print_table(
        "A store of text; CPU time", ["Test accuracy", "Fit, s", "A query, ms", "Erasure, s: median of 5"], [row]
    )
    targets.at_least("A store of text: test accuracy, %", right, 92)


def main() -> int:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument(
        "--data",
        type=Path,
        default=Path("data"),
        help="the folder with banking77_train.csv.gz and banking77_test.csv.gz",
    )
    options.add_argument("--work", type=Path, default=WORK, help="where models and features are kept")
    options.add_argument("--parts", nargs="+", choices=(parts := [*KINDS, "frozen", "text"]), default=parts)
    options.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    given, targets = options.parse_args(), Targets()
    torch.set_num_threads(1)
    print(common.machine("torch", "transformers", "peft"))
    for part in given.parts:
        if part not in KINDS:
            with threadpool_limits(1):
                (frozen if part == "frozen" else text)(given.data, given.work, targets)
        else:
            forgetting(given.data, part, given.seeds, given.work, targets)
    return targets.report()


if __name__ == "__main__":
    sys.exit(main())
