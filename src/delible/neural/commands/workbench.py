"""The work of the `neural` commands and of `audit` on a recipe: recipes, data and weights named by files."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch import nn
from torch.utils.data import Subset

from delible.audit import AuditResult
from delible.disk import output, timestamp
from delible.errors import InputError
from delible.messages import counted, notify, setting
from delible.neural import methods
from delible.neural.auditing.audit import case_for
from delible.neural.auditing.cases import Case, Data
from delible.neural.auditing.compare import compare
from delible.neural.commands.loading import checked_key, open_dataset, open_recipe
from delible.neural.data.ids import POSITIONS, Owners, owners_of
from delible.neural.data.tokens import holds_text
from delible.neural.language.task import task_of
from delible.neural.obfuscation import obfuscate
from delible.neural.plans import UnlearningPlan, read_plan
from delible.neural.training.evaluation import outputs
from delible.neural.training.recipe import describe, examples_of, new_model
from delible.neural.training.starts import check_untrained, weights_of
from delible.neural.training.states import digest_of, state_of
from delible.neural.training.task import Task
from delible.neural.tuning.tune import tune
from delible.neural.unlearning.unlearn import unlearn
from delible.neural.weights import files, model_folders
from delible.neural.weights.erased import Erased


class Erasing(NamedTuple):
    source: Path
    out: Path
    forget: list[str]
    holdout: str | None
    request: str | None
    options: dict[str, Any]  # the method's
    common: dict[str, Any]  # other arguments of `unlearn`


class Saved(NamedTuple):
    made: dict[str, Any]  # what the command prints
    people: list[str]  # whom it was trained on
    gone: list[str]  # the data's other people
    forgotten: list[str]  # those of them whom this request named
    rows_removed: int = 0
    plan: dict[str, Any] | None = None


class Workbench:
    """A recipe and its data."""

    def __init__(self, recipe: str, data: str, image_size: int | None, id: str | None = None) -> None:
        self.recipe, self.dataset = open_recipe(recipe), open_dataset(data, image_size, id=id)
        self.id_key, self._id_column, self._size = checked_key(self.dataset, id), id, image_size
        self.named = [recipe, data, image_size, id]
        self._facts = {"recipe": {"name": Path(recipe).name, **describe(self.recipe)}}

    @cached_property
    def _owners(self) -> Owners:
        return owners_of(self.dataset, self.id_key)

    @property
    def ids(self) -> list[str]:
        return self._owners.ids

    @property
    def id_source(self) -> str:
        return self._owners.source

    @property
    def is_numbered(self) -> bool:
        """Whether its ids are positions, which mean nobody outside it."""
        return self._owners.source == POSITIONS or getattr(self.dataset, "_is_numbered", False)

    def keep_only(self, people: Collection[str]) -> None:
        if not (kept := self._owners.are(people)).any():
            raise InputError("The data has nobody left to train on.")
        if not kept.all():
            self.dataset = Subset(self.dataset, np.flatnonzero(kept).tolist())
            del self._owners

    def forgotten_by(self, weights: Path) -> list[str]:
        return files.erased_beside(weights).among(sorted(set(self.ids)))

    def _holdout(self, reference: str | None) -> Any:
        return None if reference is None else open_dataset(reference, self._size, self.dataset)

    def unseen(self, reference: str) -> Any:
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

    def train(
        self,
        out: Path,
        seed: int,
        holdout: str | None,
        without: Sequence[str] = (),
        returned: Sequence[str] = (),
        anew: bool = False,
    ) -> Saved:
        """It leaves out those whom any weights at `out` had forgotten, but for the `returned`.

        If `anew`, the recipe must not start from those weights.
        """
        start, owners = new_model(self.recipe, 0), self._owners
        unseen, checkpoint = self._holdout(holdout), _checkpoint_for(out, start, None)
        earlier = files.erased_beside(out).minus(returned)
        if self.is_numbered and (lost := earlier.unfindable(self.dataset)):
            raise InputError(
                f"The weights in {out} have forgotten people, named by {lost}, who cannot be found that way in this "
                f"data. Give {setting('id')}, or delete those weights if the people are gone from it."
            )
        if anew and out.exists() and (old := self._loaded_if_it_fits(out)):
            check_untrained(weights_of(start), old)
        gone = earlier.records(self.dataset, owners) | owners.are(without)
        if without:
            notify(
                f"Left out {counted(len(without), 'person', 'people')} who had been erased. The data still holds them."
            )
        records = examples_of(self.dataset, self.recipe).take(~gone)
        model = self.recipe._fit(records, seed, checkpoint)
        (earlier.plus(list(without), owners) if without else earlier).mark(model)
        task = task_of(model, records, self.recipe.loss, self.recipe.metric)
        after = {"dataset": task.measure(task.usual)}
        if unseen is not None:
            after["holdout"] = task.measure(task.run(model, task.sample(examples_of(unseen, self.recipe))))
        made = {"method": "train", "rows": len(records), "seed": seed, "after": after, "metric": task.metric_name}
        made["skipped_erased"] = len(skipped := owners.of(gone))
        return Saved(self._save(model, out, out if anew else None, made), owners.of(~gone), skipped, [])

    def _loaded_if_it_fits(self, path: Path) -> nn.Module | None:
        with suppress(InputError):
            return self._load(path)[0]
        return None

    def unlearn(self, erasing: Erasing, in_place: bool = False) -> Saved:
        source, out, forget, holdout, request, options, common = erasing
        methods.all_options(methods.find(common.get("method") or "shrink"), options)
        (model, record), owners = self._load(source), self._owners
        plan = read_plan(common["plan"]) if isinstance(common["plan"], Path) else common["plan"]
        common = common | {"ids": self.id_key, "holdout": self._holdout(holdout), "recipe": self.recipe, "plan": plan}
        checkpoint = _checkpoint_for(out, model, None if in_place else source)
        result = unlearn(model, self.dataset, forget, checkpoint=checkpoint, **common, **options)
        facts = {"erased": len(set(forget)), "seed": common["seed"], "original_digest": record.get("digest")}
        facts |= {"request": request, "time": timestamp()}
        made = self._save(result.model, out, source, result.to_dict() | facts)
        gone, rows = Erased.of(result.model).records(self.dataset, owners, quietly=True), int(owners.are(forget).sum())
        return Saved(
            made, owners.of(~gone), owners.of(gone), sorted(set(forget)), rows, plan._brief() if plan else None
        )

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
            records = examples_of(self.dataset, self.recipe).fed_to(model := self._load(source)[0])
            if not (self.recipe.loss and self.recipe.metric) and holds_text(records):
                raise InputError("A language model has logits for every token, too many to write. Audit its recipe.")
            found = outputs(model, records)
            task = Task.seeing(found, self.recipe.loss, self.recipe.metric)
            values, labels = (
                (task.logits(found.values), task.classes(found)[1]) if task.kind == "classes" else found[:2]
            )
            np.savez(stream, logits=values.numpy(), labels=labels.numpy(), ids=np.array(self.ids))
        return {"output": str(out), "rows": len(self.ids), "accuracy": task.measure(found), "metric": task.metric_name}

    def _case(self, model: nn.Module, unseen: Any, forget: list[str], erased: list[str], **trying: Any) -> Case:
        data = Data.of(model, self.recipe, self.dataset, unseen, self.id_key)
        return case_for(self.recipe, data, forget, erased, **trying)

    def audit(
        self,
        forget: list[str],
        unseen: Any,
        weights: dict[str, list[Path]],
        settings: dict[str, Any],
        training: dict[str, Any] | None = None,
        same_method: bool = False,
        probe: bool = False,
        quote: bool = False,
    ) -> AuditResult:
        """`weights` are those of the candidate, original and retrained models."""
        (first, record), training = self._load(weights["candidate"][0]), training or {"count": 0}
        erased = Erased.of(first).people(self.dataset, self._owners, quietly=True)
        case = self._case(first, unseen, forget, erased, probe=probe, seed=settings["seed"], quote=quote)
        made = record.get("made", {})
        if same_method:
            if "options" not in made or not training["count"]:
                raise InputError(
                    f"{setting('same_method', True)} needs {setting('references')}, and weights that `delible neural "
                    "unlearn` made."
                )
            training = training | {name: made[name] for name in ("method", "options")}
        scored: dict[Path, Any] = {}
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
        model = self._load(weights)[0]
        is_text = holds_text(examples_of(self.dataset, self.recipe).fed_to(model))
        chosen = methods.shared_out(names or (methods.FOR_TEXT if is_text else methods.FOR_CLASSES), options)
        case = self._case(
            model, self.unseen(unseen), forget, Erased.of(model).people(self.dataset, self._owners), **trying
        )
        return compare(case, model, chosen, case.references(**training))

    def tune(self, weights: Path, holdout: str, **options: Any) -> UnlearningPlan:
        model, unseen = self._load(weights)[0], self.unseen(holdout)
        return tune(model, self.dataset, recipe=self.recipe, holdout=unseen, ids=self.id_key, **options)


def _checkpoint_for(out: Path, like: nn.Module, source: Path | None) -> Path:
    """It also checks that a model like this one can be saved as `out`, before the long work."""
    if source and out.resolve() in (source.resolve(), *source.resolve().parents):
        raise InputError(f"{out} is the input too. An audit needs both models, so choose another name.")
    files.is_folder(like, out)
    return Path(f"{out}.checkpoint")
