"""A pretrained MiniLM on Banking77: the default `unlearn` beside a retrain, and the frozen route."""

import functools
import hashlib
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
from torch import nn

from delible import neural

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
CLASSES, TOKENS = 12, 12  # the commonest intents, and their queries of at most this many tokens
AUTHORS, EACH = 72, 4  # in training
NOISY, WRONG = 4, 2  # one author in four has two wrong labels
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


def build(kind: str) -> nn.Module:
    model = transformers.AutoModelForSequenceClassification.from_pretrained(MODEL, num_labels=CLASSES)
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
