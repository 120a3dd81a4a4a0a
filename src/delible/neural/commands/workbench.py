"""The work of the `neural` commands and of `audit` on a recipe: recipes, data and weights named by files."""

from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from delible.audit import AuditResult
from delible.disk import output, timestamp
from delible.errors import InputError
from delible.messages import setting
from delible.neural import methods
from delible.neural.auditing.audit import Case, Data, Scored, compare
from delible.neural.commands.loading import checked_key, open_dataset, open_recipe
from delible.neural.data.ids import Owners, owners_of
from delible.neural.obfuscation import obfuscate
from delible.neural.plans import UnlearningPlan
from delible.neural.training.evaluation import outputs
from delible.neural.training.recipe import describe, examples_of, new_model
from delible.neural.training.states import digest_of, state_of
from delible.neural.training.task import Task
from delible.neural.tuning.tune import tune
from delible.neural.unlearning.unlearn import unlearn
from delible.neural.weights import files, model_folders
from delible.neural.weights.erased import Erased


class Workbench:
    """A recipe and its data."""

    def __init__(self, recipe: str, data: str, image_size: int | None, id: str | None = None) -> None:
        self.recipe, self.dataset = open_recipe(recipe), open_dataset(data, image_size, id=id)
        self.id_key, self._id_column, self._size = checked_key(self.dataset, id), id, image_size
        self._facts = {"recipe": {"name": Path(recipe).name, **describe(self.recipe)}}

    @cached_property
    def _owners(self) -> Owners:
        return owners_of(self.dataset, self.id_key)

    @property
    def ids(self) -> list[str]:
        return self._owners.ids

    def _holdout(self, reference: str | None) -> Any:
        return None if reference is None else open_dataset(reference, self._size, self.dataset)

    def _unseen(self, reference: str) -> Any:
        """Unlike a holdout for accuracy, it needs its people's ids."""
        return open_dataset(reference, self._size, self.dataset, self._id_column)

    def _load(self, path: Path) -> tuple[nn.Module, dict[str, Any]]:
        """The model, and its record if delible saved it."""
        record = files.load_weights(model := new_model(self.recipe, 0).eval(), path)
        return model, record

    def _save(self, model: nn.Module, out: Path, source: Path | None, made: dict[str, Any]) -> dict[str, Any]:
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
        unseen, checkpoint = self._holdout(holdout), _checkpoint_for(out, new_model(self.recipe, 0), None)
        model = self.recipe.fit(self.dataset, seed, checkpoint=checkpoint)
        task = Task.of(model, examples_of(self.dataset, self.recipe), self.recipe.loss, self.recipe.metric)
        after = {"dataset": task.measure(task.usual)}
        if unseen is not None:
            after["holdout"] = task.measure(task.run(model, examples_of(unseen, self.recipe).sample()))
        made = {"method": "train", "rows": len(self.dataset), "seed": seed, "after": after, "metric": task.metric_name}
        return self._save(model, out, None, made)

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
        model, record = self._load(source)
        common |= {"ids": self.id_key, "holdout": self._holdout(holdout), "recipe": self.recipe}
        checkpoint = _checkpoint_for(out, model, source)
        result = unlearn(model, self.dataset, forget, checkpoint=checkpoint, **common, **options)
        facts = {"erased": len(set(forget)), "seed": common["seed"], "original_digest": record.get("digest")}
        facts |= {"request": request, "time": timestamp()}
        return self._save(result.model, out, source, result.to_dict() | facts)

    def obfuscate(self, source: Path, out: Path, options: dict[str, Any], seed: int) -> dict[str, Any]:
        options = methods.all_options(methods.find("obfuscate"), options)
        model, record = self._load(source)
        common = {name: getattr(self.recipe, name) for name in ("batch_size", "workers", "loss", "metric", "collate")}
        checkpoint = _checkpoint_for(out, model, source)
        result = obfuscate(model, self.dataset, seed=seed, checkpoint=checkpoint, ids=self.id_key, **common, **options)
        facts = {"seed": seed, "original_digest": record.get("digest")}
        return self._save(result.model, out, source, result.to_dict() | facts)

    def logits(self, source: Path, out: Path) -> dict[str, Any]:
        if out.suffix != ".npz":
            raise InputError(f"{out} must end in .npz.")
        with output(out) as stream:
            found = outputs(self._load(source)[0], examples_of(self.dataset, self.recipe))
            task = Task.seeing(found, self.recipe.loss, self.recipe.metric)
            values, labels = (
                (task.logits(found.values), task.classes(found)[1]) if task.kind == "classes" else found[:2]
            )
            np.savez(stream, logits=values.numpy(), labels=labels.numpy(), ids=np.array(self.ids))
        return {"output": str(out), "rows": len(self.ids), "accuracy": task.measure(found), "metric": task.metric_name}

    def _case(self, model: nn.Module, unseen: str, forget: list[str], erased: list[str], **trying: Any) -> Case:
        data = Data.of(model, self.recipe, self.dataset, self._unseen(unseen), self.id_key)
        return Case(self.recipe, data, forget, erased, **trying)

    def audit(
        self,
        forget: list[str],
        unseen: str,
        weights: dict[str, list[Path]],
        training: dict[str, Any],
        same_method: bool,
        probe: bool,
        settings: dict[str, Any],
    ) -> AuditResult:
        """`weights` are those of the candidate, original and retrained models."""
        first, record = self._load(weights["candidate"][0])
        case = self._case(first, unseen, forget, Erased.of(first).among(self.ids), probe=probe, seed=settings["seed"])
        made = record.get("made", {})
        if same_method:
            if "options" not in made or not training["count"]:
                raise InputError(
                    f"{setting('same_method', True)} needs {setting('references')}, and weights that `delible neural "
                    "unlearn` made."
                )
            training = training | {name: made[name] for name in ("method", "options")}
        scored: dict[Path, Scored] = {}
        digests = {}
        for path in dict.fromkeys(chain(*weights.values())):
            model, saved = self._load(path) if scored else (first, record)
            scored[path], digests[path] = case.score(model), saved.get("digest") or digest_of(state_of(model))

        def by_role(values: dict[Path, Any]) -> dict[str, Any]:
            return {role: [values[path] for path in paths] for role, paths in weights.items()}

        options = {name: value for name, value in settings.items() if name != "seed"}
        result = case.audit(by_role(scored), references=case.references(**training), **options)
        facts = self._facts | {"weights": by_role({path: path.name for path in scored}), "same_method": same_method}
        return replace(
            result,
            settings=result.settings | facts,
            request=result.request or made.get("request"),
            digests={"of": "weights"} | by_role(digests),
        )

    def compare(
        self,
        weights: Path,
        forget: list[str],
        unseen: str,
        names: list[str] | None,
        options: dict[str, Any],
        training: dict[str, Any],
        **trying: Any,
    ) -> list[dict[str, Any]]:
        """`trying` are `probe` and `seed`."""
        chosen = methods.shared_out(names or methods.NAMES, options)
        model = self._load(weights)[0]
        case = self._case(model, unseen, forget, Erased.of(model).people(self.dataset, self._owners), **trying)
        return compare(case, model, chosen, case.references(**training))

    def tune(self, weights: Path, holdout: str, **options: Any) -> UnlearningPlan:
        model, unseen = self._load(weights)[0], self._unseen(holdout)
        return tune(model, self.dataset, recipe=self.recipe, holdout=unseen, ids=self.id_key, **options)


def _checkpoint_for(out: Path, like: nn.Module, source: Path | None) -> Path:
    """It also checks that a model like this one can be saved as `out`, before the long work."""
    if source and out.resolve() in (source.resolve(), *source.resolve().parents):
        raise InputError(f"{out} is the input too. An audit needs both models, so choose another name.")
    files.is_folder(like, out)
    return Path(f"{out}.checkpoint")
