"""The work of the `neural` commands: recipes, data and weights named by files."""

import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch import nn

from delible.disk import output
from delible.errors import InputError
from delible.exact.pseudonyms import named_among, pseudonyms
from delible.messages import counted, log
from delible.neural import methods
from delible.neural.commands.loading import open_dataset, open_recipe
from delible.neural.data.examples import Examples, ids_of
from delible.neural.obfuscation import obfuscate
from delible.neural.training.evaluation import score
from delible.neural.training.recipe import describe, new_model
from delible.neural.unlearning import unlearn
from delible.neural.weights import load_weights, record_path, save_weights


class Erased(NamedTuple):
    """The pseudonyms of earlier requests' ids, which pass from each weights file to the next."""

    key: str
    pseudonyms: list[str]

    def among(self, ids: list[str]) -> list[str]:
        return named_among(ids, bytes.fromhex(self.key), set(self.pseudonyms)) if self.pseudonyms else []

    def plus(self, ids: list[str]) -> "Erased":
        return self._replace(pseudonyms=sorted({*self.pseudonyms, *pseudonyms(bytes.fromhex(self.key), ids)}))


class Workbench:
    """A recipe and its data."""

    def __init__(self, recipe: str, data: str, image_size: int | None) -> None:
        self.recipe, self.dataset = open_recipe(recipe), open_dataset(data, image_size)
        self.ids, self._size = ids_of(self.dataset), image_size
        self._facts = {"recipe": {"name": Path(recipe).name, **describe(self.recipe)}}

    def other_dataset(self, reference: str | None) -> Any:
        return None if reference is None else open_dataset(reference, self._size, self.dataset)

    def load(self, weights: Path) -> tuple[nn.Module, Erased, dict[str, Any]]:
        """The model, whom it has forgotten, and its record if delible saved it."""
        record = load_weights(model := new_model(self.recipe, 0).eval(), weights)
        erased = Erased(**record.get("made", {}).get("so_far", {"key": secrets.token_hex(32), "pseudonyms": []}))
        return model, erased, record

    def _make(
        self, out: Path, source: Path | None, work: Callable[[Path], tuple[nn.Module, dict[str, Any]]]
    ) -> dict[str, Any]:
        record_path(out)
        if source and out.resolve() == source.resolve():
            raise InputError(f"{out} is the input too. An audit needs both models, so choose another name.")
        model, made = work(Path(f"{out}.checkpoint"))
        record = save_weights(model, out, made | self._facts)
        return {"output": str(out), "digest": record["digest"]} | {key: made[key] for key in made if key != "so_far"}

    def train(self, out: Path, seed: int, holdout: str | None) -> dict[str, Any]:
        sets = {"dataset": self.dataset, "holdout": self.other_dataset(holdout)}

        def work(checkpoint: Path) -> tuple[nn.Module, dict[str, Any]]:
            model = self.recipe.fit(self.dataset, seed, checkpoint=checkpoint)
            samples = {name: Examples.of(one).sample() for name, one in sets.items() if one is not None}
            after = {name: score(model, some).accuracy for name, some in samples.items()}
            return model, {"method": "train", "rows": len(self.ids), "seed": seed, "after": after}

        return self._make(out, None, work)

    def unlearn(
        self,
        weights: Path,
        out: Path,
        forget: list[str],
        holdout: str | None,
        method: str,
        options: dict[str, Any],
        **common: Any,
    ) -> dict[str, Any]:
        options = methods.all_options(methods.find(method), options)
        model, erased, record = self.load(weights)
        earlier = self._earlier(erased)

        def work(checkpoint: Path) -> tuple[nn.Module, dict[str, Any]]:
            others = {"erased": earlier, "holdout": self.other_dataset(holdout), "recipe": self.recipe}
            result = unlearn(
                model, self.dataset, forget, method=method, checkpoint=checkpoint, **others, **common, **options
            )
            facts = {"erased": len(set(forget)), "seed": common["seed"], "original_digest": record.get("digest")}
            return result.model, result.to_dict() | facts | {"so_far": erased.plus(forget)._asdict()}

        return self._make(out, weights, work)

    def obfuscate(self, weights: Path, out: Path, options: dict[str, Any], seed: int) -> dict[str, Any]:
        options = methods.all_options(methods.find("obfuscate"), options)
        model, erased, record = self.load(weights)
        earlier = set(self._earlier(erased))
        kept = Examples.of(self.dataset).take(np.array([id_ not in earlier for id_ in self.ids], bool)).subset()

        def work(checkpoint: Path) -> tuple[nn.Module, dict[str, Any]]:
            loading = {"batch_size": self.recipe.batch_size, "workers": self.recipe.workers}
            result = obfuscate(model, kept, seed=seed, checkpoint=checkpoint, **loading, **options)
            return result.model, result.to_dict() | {
                "seed": seed,
                "original_digest": record.get("digest"),
                "so_far": erased._asdict(),
            }

        return self._make(out, weights, work)

    def _earlier(self, erased: Erased) -> list[str]:
        if earlier := erased.among(self.ids):
            log.warning(f"Left out {counted(len(earlier), 'record')} that these weights have already forgotten.")
        return earlier

    def logits(self, weights: Path, out: Path) -> dict[str, Any]:
        if out.suffix != ".npz":
            raise InputError(f"{out} must end in .npz.")
        with output(out) as stream:
            scores = score(self.load(weights)[0], Examples.of(self.dataset, self.recipe.workers), labelled=False)
            np.savez(stream, logits=scores.logits.numpy(), labels=scores.labels.numpy(), ids=np.array(self.ids))
        return {"output": str(out), "rows": len(self.ids), "accuracy": scores.accuracy}
