"""Erasing one author from distilgpt2 with LoRA: every method's verdicts, perplexity and time, and SISA's cost.

It takes hours on a CPU. Adapters and findings are kept in --work, so a run resumes, and several can share it out by
--seeds or --methods. Times are CPU seconds on one thread.
"""

import argparse
import copy
import json
import logging
import sys
import time
import warnings
from collections import Counter
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.common import Targets, machine, print_table
from delible import neural
from delible.audit.text_findings import tail_of
from delible.neural.auditing.audit import case_for
from delible.neural.auditing.cases import Data
from delible.neural.language.task import task_of
from delible.neural.training.recipe import examples_of
from examples import chat

VERDICTS = ("no_leak_found", "inconclusive", "model_damaged", "leak_found")
# The methods for classifiers get a repair as long as rewind's, at the recipe's rate, since their own is too high.
_REPAIR = {"epochs": 2.8, "lr": chat.recipe.lr}
METHODS = dict.fromkeys(["retrain", "rewind", "graddiff", "npo", "simnpo", "ssd"], {})  # noqa: RUF024
METHODS |= dict.fromkeys(["finetune", "shrink"], _REPAIR)
METHODS |= dict.fromkeys(["neggrad", "scrub", "salun"], _REPAIR | {"forget_epochs": 0.7})


def timed(action):
    start = time.process_time()
    return action(), time.process_time() - start


def kept(path, make):
    if not path.exists():
        path.write_text(json.dumps(make()))
    return json.loads(path.read_text())


class Seed:
    """Its own account numbers, and its own training."""

    def __init__(self, seed, work):
        self.seed, self.work = seed, work / str(seed)
        self.train, self.unseen = chat.chats(range(16), seed), chat.chats(range(16, 28), seed)
        self.work.mkdir(parents=True, exist_ok=True)

    def model(self, name, make):
        """And the seconds that making it took."""
        if not (path := self.work / name).exists():
            model, seconds = timed(make)
            neural.save_weights(model, path, {"seconds": seconds})
        return (model := chat.build().eval()), neural.load_weights(model, path)["made"]["seconds"]

    @cached_property
    def original(self):
        return self.model("original", lambda: chat.recipe.fit(self.train, self.seed))[0]

    def unlearned(self, author, method):
        original, common = self.original, {"ids": "author", "recipe": chat.recipe, "seed": self.seed}
        options = common | METHODS[method] | {"method": method}
        return self.model(f"{author}-{method}", lambda: neural.unlearn(original, self.train, author, **options).model)

    def audits(self, author, methods):
        """No audit is given a retrain as a control, since a user who has one needs no audit."""
        case = controls = None

        def audit(method):
            nonlocal case, controls
            if case is None:
                data = Data.of(self.original, chat.recipe, self.train, self.unseen, "author")
                controls = [(case := case_for(chat.recipe, data, [author], seed=self.seed)).score(self.original)]
            model, seconds = (None, 0) if method == "original" else self.unlearned(author, method)
            scored, auditing = timed(lambda: case.score(model)) if model else (controls[0], 0)
            found = case.audit({"candidate": [scored], "original": controls})
            return {"seconds": seconds, "auditing": auditing} | found.to_dict()

        return {name: kept(self.work / f"{author}-{name}.json", lambda name=name: audit(name)) for name in methods}

    def perplexities(self, model, train):
        sets = [examples_of(one, chat.recipe) for one in (train, self.unseen)]
        task = task_of(model, sets[0], None, None)
        return [task.measure(task.run(model, one)) for one in sets]

    def sisa(self):
        """One author from each slice that has any. An erasure's cost depends only on the slice.

        It has four times the authors for a quarter of the epochs, since one slice can get a third of 16 by chance.
        """
        recipe, train = replace(chat.recipe, epochs=2), chat.chats([*range(16), *range(28, 76)], self.seed)
        ensemble, fit = timed(lambda: neural.SISA(recipe, seed=self.seed).fit(train, ids="author"))
        slices = {author: ensemble._home(author)[1] for author in sorted(set(ensemble.ids_))}
        costs = {}
        for slice_, author in sorted({at: author for author, at in slices.items()}.items(), reverse=True):
            erased = copy.copy(ensemble)
            costs[slice_] = timed(partial(erased.forget, author))[1]
            if len(costs) <= 2:  # one that starts from a kept state
                checked = author, erased.fingerprint()
        rest = [record for record in train if record["author"] != checked[0]]
        fresh = neural.SISA(recipe, seed=self.seed).fit(rest[::-1], ids="author")
        plain, retrain = timed(lambda: recipe.fit(rest, self.seed))
        return {
            "fit": fit / retrain,
            "mean": float(np.mean([costs[at] for at in slices.values()])) / retrain,
            "newest": costs[max(costs)] / retrain,
            "same": fresh.fingerprint() == checked[1],
            "perplexities": [self.perplexities(one, rest) for one in (fresh.model(), plain)],
        }


def at_an_end(audit):
    """Whether the planted number is in the top or bottom 1%, in any view."""
    (secret,) = (one for one in audit["people"][0]["secrets"] if one["kind"] == "number")
    return any(tail_of(rank, secret["decoys"]) for rank in secret["ranks"]["candidate"].values())


def report_methods(cases, targets):
    rows = []
    for name in cases[0]:
        own, counts = [case[name] for case in cases], Counter(case[name]["verdict"] for case in cases)
        unseen = np.array(
            [[case[one]["accuracy"]["candidate"]["unseen"] for one in (name, "retrain")] for case in cases]
        )
        good = [one["verdict"] == VERDICTS[0] for one in own] & (unseen[:, 0] <= 1.02 * unseen[:, 1])
        time_ = sum(one["seconds"] for one in own) / sum(case["retrain"]["seconds"] for case in cases)
        figures = f"{np.exp(np.log(unseen[:, 0]).mean()):.1f}", good.sum(), f"{time_:.0%}" * (name != "original")
        rows.append([name, *(counts[one] for one in VERDICTS), *figures])
    header = ["Method", *VERDICTS, "Perplexity, unseen", "Cleared, and within 2% of the retrain's", "Time"]
    print_table(f"{len(cases)} erasures", header, rows)
    every = [one for case in cases for one in case.values()]
    whole = [one["auditing"] for one in every if one["verdict"] == VERDICTS[0]]
    print(f"\nA retrain: {np.mean([case['retrain']['seconds'] for case in cases]):.1f} s.", end=" ")
    print(f"Scoring a model that is cleared: {np.mean(whole):.1f} s.")
    for label, name, least, most in (("originals", "original", 0.9, None), ("retrains", "retrain", None, 0.05)):
        share = np.mean([case[name]["verdict"] == "leak_found" for case in cases])
        (targets.at_least if least else targets.at_most)(f"Share of {label} flagged", share, least or most)
    wrong = sum(one["verdict"] == VERDICTS[0] and at_an_end(one) for one in every)
    targets.at_most(f"Cleared, of {sum(map(at_an_end, every))} with the number at either end", wrong, 0)


def report_sisa(runs, targets):
    rows = [
        [f"{run[name]:.0%}" for name in ("fit", "mean", "newest")]
        + [f"{own:.1f}; {plain:.1f}" for own, plain in zip(*run["perplexities"], strict=True)]
        for run in runs
    ]
    header = ["Fit", "Mean erasure", "Newest slice", "Perplexity, training: SISA; plain", "Unseen: SISA; plain"]
    print_table("SISA, in shares of a retrain", header, rows)
    targets.at_least("SISA equals a fresh fit, share of seeds", np.mean([run["same"] for run in runs]), 1)
    targets.at_most("SISA, mean erasure / retrain", np.mean([run["mean"] for run in runs]), 0.7)
    targets.at_most("SISA, newest slice / retrain", np.mean([run["newest"] for run in runs]), 0.25)


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--work", type=Path, default=Path("build/language"))
    options.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options.add_argument("--authors", type=int, default=10)
    options.add_argument("--methods", nargs="*", choices=METHODS, default=list(METHODS))
    options.add_argument("--parts", nargs="+", choices=["methods", "sisa"], default=["methods", "sisa"])
    arguments, targets = options.parse_args(), Targets()
    torch.set_num_threads(1)
    logging.getLogger("delible").setLevel(logging.ERROR)
    warnings.simplefilter("ignore", neural.HardlyMovedWarning)
    print(machine("torch", "transformers", "peft"))
    seeds = [Seed(seed, arguments.work) for seed in arguments.seeds]
    if "methods" in arguments.parts:
        names = list(dict.fromkeys(["original", "retrain", *arguments.methods]))
        report_methods([one.audits(f"u{at}", names) for one in seeds for at in range(arguments.authors)], targets)
    if "sisa" in arguments.parts:
        report_sisa([kept(one.work / "sisa.json", one.sisa) for one in seeds], targets)
    return targets.report()


if __name__ == "__main__":
    sys.exit(main())
