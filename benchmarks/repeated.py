"""Ten default erasures in a row from a fine-tuned MiniLM, beside one retrain without all ten authors."""

import argparse
import functools
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import datasets
import numpy as np
import torch
import transformers

from benchmarks import banking, common
from benchmarks.banking import accuracy, queries, timed
from benchmarks.common import Targets, figure, print_table
from delible import neural

INTENTS, AUTHORS = 77, 10
FEW = 40  # intents, in all but the whole case


class Case(NamedTuple):
    kind: str  # one of `banking.KINDS`
    epochs: int
    whole: bool = False  # all of Banking77, or else 10 short queries of each of a few intents


CASES = {
    "long": Case("full", 12),
    "long-lora": Case("lora", 12),
    "short": Case("full", 4),
    "short-lora": Case("lora", 4),
    "whole": Case("full", 4, True),
}


def dataset(folder: Path, part: str, whole: bool) -> datasets.Dataset:
    """Each made-up author has four queries."""
    table = queries(folder, part).sample(frac=1, random_state=0)
    table = table.assign(label=table["category"].astype("category").cat.codes)
    if not whole:
        table = table[(table["input_ids"].map(len) <= banking.TOKENS) & (table["label"] < FEW)]
        table = table.groupby("label").head(10) if part == "train" else table
    columns = banking.tokenizer()(table["text"].tolist(), truncation=True, max_length=24)
    authors = [f"a{place // banking.EACH}" for place in range(len(table))]
    return datasets.Dataset.from_dict({**columns, "label": table["label"].tolist(), "author": authors})


def recipe_of(case: Case) -> neural.Recipe:
    return neural.Recipe(
        functools.partial(banking.build, case.kind, INTENTS if case.whole else FEW),
        case.epochs,
        batch_size=32 if case.whole else 16,
        lr=3e-3 if case.kind == "lora" else 2e-4 if case.whole else 3e-4,
        optimizer=functools.partial(torch.optim.AdamW, fused=True),
        collate=transformers.DataCollatorWithPadding(banking.tokenizer()),
    )


def run(folder: Path, name: str, at_once: int, work: Path, targets: Targets) -> list[str]:
    case, authors = CASES[name], [f"a{number}" for number in range(AUTHORS)]
    train, test, recipe = dataset(folder, "train", case.whole), dataset(folder, "test", case.whole), recipe_of(case)
    if not (path := work / f"repeated-{name}.safetensors").exists():
        neural.save_weights(recipe.fit(train, checkpoint=f"{path}.checkpoint"), path)
    neural.load_weights(model := recipe.build().eval(), path)
    original, scores, seconds, methods = accuracy(model, test), [], [], Counter[str]()
    erase = functools.partial(neural.unlearn, dataset=train, ids="author", recipe=recipe, checkpoint=f"{path}.erasing")
    first = model
    for start in range(0, AUTHORS, at_once):
        result, taken = timed(erase, model, forget=authors[start : start + at_once])
        model = result.model
        methods[result.method + ", for longer" * any("longer" in one for one in result.notices)] += 1
        scores.append(accuracy(model, test))
        seconds.append(taken)
        print(name, f"{original:.1%}", result.method, f"{scores[-1]:.1%}", figure(taken), file=sys.stderr, flush=True)
    if result.method != "retrain":  # or else it is that retrain, bit for bit
        result, taken = timed(erase, first, forget=authors, method="retrain")
    retrained = accuracy(result.model, test)
    targets.at_most(f"{name}: points under a retrain, after the last erasure", 100 * (retrained - scores[-1]), 2)
    return [
        f"{name}: {len(train):,} queries, {case.epochs} epochs",
        "; ".join(f"{method} × {count}" for method, count in methods.items()),
        *(f"{one:.1%}" for one in (original, min(scores), scores[-1], retrained)),
        figure(np.mean(seconds)),
        figure(taken),
    ]


def main() -> int:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--data", type=Path, default=Path("data"), help="the folder with Banking77")
    options.add_argument("--work", type=Path, default=banking.WORK, help="where the trained models are kept")
    options.add_argument("--cases", nargs="+", choices=list(CASES), default=list(CASES))
    options.add_argument("--at-once", type=int, default=1, help="authors in each request")
    given, targets = options.parse_args(), Targets()
    torch.set_num_threads(1)
    given.work.mkdir(parents=True, exist_ok=True)
    print(common.machine("torch", "transformers", "peft"))
    header = ["", "Methods", "Original", "Worst", "Last", "Retrain", "CPU s, an erasure", "CPU s, a retrain"]
    for name in given.cases:
        print_table("Test accuracy", header, [run(given.data, name, given.at_once, given.work, targets)])
    return targets.report()


if __name__ == "__main__":
    sys.exit(main())
