"""The work of the `neural` commands: recipes, data and weights named by files."""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from delible.disk import output, timestamp
from delible.errors import InputError
from delible.neural import methods
from delible.neural.commands.loading import checked_key, open_dataset, open_recipe
from delible.neural.data.ids import Owners, owners_of
from delible.neural.obfuscation import obfuscate
from delible.neural.training.evaluation import outputs
from delible.neural.training.recipe import describe, examples_of, new_model
from delible.neural.training.task import Task
from delible.neural.unlearning.unlearn import unlearn
from delible.neural.weights import files, model_folders
from delible.neural.weights.erased import Erased

Made = tuple[nn.Module, dict[str, Any]]


class Workbench:
    """A recipe and its data."""

    def __init__(self, recipe: str, data: str, image_size: int | None, id: str | None = None) -> None:
        self.recipe, self.dataset = open_recipe(recipe), open_dataset(data, image_size, id=id)
        self.id_key, self._size = checked_key(self.dataset, id), image_size
        self._facts = {"recipe": {"name": Path(recipe).name, **describe(self.recipe)}}

    @cached_property
    def _owners(self) -> Owners:
        return owners_of(self.dataset, self.id_key)

    @property
    def ids(self) -> list[str]:
        return self._owners.ids

    def other_dataset(self, reference: str | None) -> Any:
        return None if reference is None else open_dataset(reference, self._size, self.dataset)

    def load(self, path: Path) -> tuple[nn.Module, Erased, dict[str, Any]]:
        """The model, whom it has forgotten, and its record if delible saved it."""
        record = files.load_weights(model := new_model(self.recipe, 0).eval(), path)
        return model, Erased.of(model), record

    def _make(self, out: Path, like: nn.Module, source: Path | None, work: Callable[[Path], Made]) -> dict[str, Any]:
        if source and out.resolve() in (source.resolve(), *source.resolve().parents):
            raise InputError(f"{out} is the input too. An audit needs both models, so choose another name.")
        files.is_folder(like, out)
        model, made = work(Path(f"{out}.checkpoint"))
        record = files.write(model, out, made | self._facts, partial(self._add_tokenizer, source))
        return {"output": str(out), "digest": record["digest"]} | made

    def _add_tokenizer(self, source: Path | None, folder: Path) -> None:
        """The input folder's, or else the collator's."""
        if source and source.is_dir():
            model_folders.copy_companions(source, folder)
        tokenizer: Any = getattr(self.recipe.collate, "tokenizer", None)
        if hasattr(tokenizer, "save_pretrained") and not any(folder.iterdir()):
            tokenizer.save_pretrained(folder)

    def train(self, out: Path, seed: int, holdout: str | None) -> dict[str, Any]:
        unseen = self.other_dataset(holdout)

        def work(checkpoint: Path) -> Made:
            model = self.recipe.fit(self.dataset, seed, checkpoint=checkpoint)
            task = Task.of(model, examples_of(self.dataset, self.recipe), self.recipe.loss, self.recipe.metric)
            after = {"dataset": task.measure(task.usual)}
            if unseen is not None:
                after["holdout"] = task.measure(task.run(model, examples_of(unseen, self.recipe).sample()))
            return model, {
                "method": "train",
                "rows": len(self.dataset),
                "seed": seed,
                "after": after,
                "metric": task.metric_name,
            }

        return self._make(out, new_model(self.recipe, 0), None, work)

    def unlearn(
        self,
        source: Path,
        out: Path,
        forget: list[str],
        holdout: str | None,
        request: str | None,
        options: dict[str, Any],
        **common: Any,
    ) -> dict[str, Any]:
        """`options` are the method's, and `common` are other arguments of `unlearn`."""
        methods.all_options(methods.find(common["method"] or "shrink"), options)
        model, _, record = self.load(source)
        common |= {"ids": self.id_key, "holdout": self.other_dataset(holdout), "recipe": self.recipe}

        def work(checkpoint: Path) -> Made:
            result = unlearn(model, self.dataset, forget, checkpoint=checkpoint, **common, **options)
            facts = {"erased": len(set(forget)), "seed": common["seed"], "original_digest": record.get("digest")}
            return result.model, result.to_dict() | facts | {"request": request, "time": timestamp()}

        return self._make(out, model, source, work)

    def obfuscate(self, source: Path, out: Path, options: dict[str, Any], seed: int) -> dict[str, Any]:
        options = methods.all_options(methods.find("obfuscate"), options)
        model, _, record = self.load(source)
        common = {name: getattr(self.recipe, name) for name in ("batch_size", "workers", "loss", "metric", "collate")}

        def work(checkpoint: Path) -> Made:
            result = obfuscate(
                model, self.dataset, seed=seed, checkpoint=checkpoint, ids=self.id_key, **common, **options
            )
            return result.model, result.to_dict() | {"seed": seed, "original_digest": record.get("digest")}

        return self._make(out, model, source, work)

    def _earlier(self, erased: Erased) -> list[str]:
        """The ids of the records that the weights have already forgotten."""
        return [self.ids[at] for at in np.flatnonzero(erased.records(self.dataset, self._owners))]

    def logits(self, source: Path, out: Path) -> dict[str, Any]:
        if out.suffix != ".npz":
            raise InputError(f"{out} must end in .npz.")
        with output(out) as stream:
            found = outputs(self.load(source)[0], examples_of(self.dataset, self.recipe))
            task = Task.seeing(found, self.recipe.loss, self.recipe.metric)
            values, labels = (
                (task.logits(found.values), task.classes(found)[1]) if task.kind == "classes" else found[:2]
            )
            np.savez(stream, logits=values.numpy(), labels=labels.numpy(), ids=np.array(self.ids))
        return {"output": str(out), "rows": len(self.ids), "accuracy": task.measure(found), "metric": task.metric_name}
