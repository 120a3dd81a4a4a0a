"""A Hugging Face text model as a store's frozen encoder."""

import functools
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from delible.compute.executors import Threads
from delible.errors import InputError
from delible.exact.fingerprint import canonical_json
from delible.messages import counted, listed, notify
from delible.neural.data.examples import tensor_bytes
from delible.neural.isolation import deterministic, seeded

_TOKENS = 512  # at most, unless the model takes fewer
_PROBE = "Tokenisers differ: Ünïcode, CAPITALS, 3.14 and  spaces."
_SETTINGS = ("model_type", "num_attention_heads", "hidden_act", "layer_norm_eps")


class TextEncoder:
    """A text's features are the mean of its tokens' last hidden states."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._tokenizer, self._model, missing = _loaded(name)
        limits = self._tokenizer.model_max_length, getattr(self._model.config, "max_position_embeddings", _TOKENS)
        self._most, self.width = min(_TOKENS, *limits), self._model.config.hidden_size
        # Without the weights' names, which have changed between versions of transformers.
        weights = [one for key, one in self._model.named_parameters() if key not in missing]
        parts: list[Any] = sorted(hashlib.sha256(tensor_bytes(one)).hexdigest() for one in weights)
        parts += [sorted(self._tokenizer.get_vocab().items()), self._tokenizer(_PROBE)["input_ids"], self._most]
        parts += [getattr(self._model.config, key, None) for key in _SETTINGS]
        self.hash = hashlib.sha256(canonical_json(parts)).hexdigest()

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """Each text runs alone and on one thread, since a batch or a second thread would change its last bits."""
        if not texts:
            return np.zeros((0, self.width), np.float32)
        with deterministic(1):
            tokens = self._tokenizer(list(texts), truncation=True, max_length=self._most)["input_ids"]
            rows = np.stack(list(Threads().map(self._features, tokens, "Encoding")))
        if cut := sum(len(some) == self._most for some in tokens):
            notify(f"Only the first {self._most} tokens of {counted(cut, 'text')} count.")
        return rows

    def _features(self, tokens: list[int]) -> np.ndarray:
        with torch.inference_mode():
            return self._model(input_ids=torch.tensor([tokens])).last_hidden_state[0].mean(0).numpy()


def _loaded(name: str) -> tuple[Any, Any, list[str]]:
    """No code of the model's own is run."""
    try:
        import transformers
    except ImportError:
        raise InputError("An encoder needs transformers. Run: pip install transformers", "missing_extra") from None
    try:
        with seeded(0):
            tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            model, faults = transformers.AutoModel.from_pretrained(
                name, trust_remote_code=False, output_loading_info=True
            )
    except Exception as error:  # its errors have no common class
        raise InputError(f"{name} cannot be loaded as a Hugging Face text model: {error}") from None
    if model.config.is_encoder_decoder or len(tokenizer) <= len(tokenizer.all_special_ids):
        raise InputError(f"{name} is not a text encoder with its tokenizer.")
    if lacking := [key for key in faults["missing_keys"] if not key.startswith("pooler.")]:
        raise InputError(f"{name} lacks weights that would be drawn at random: {listed(sorted(lacking), 3)}.")
    return tokenizer, model.float().eval(), list(faults["missing_keys"])


def open_encoder(name: str) -> TextEncoder:
    """It is kept for later calls, unless its folder changes."""
    if not (folder := Path(name)).is_dir():
        return _kept(name, ())
    stamps = ((path.name, path.stat().st_ctime_ns, path.stat().st_size) for path in folder.iterdir())
    return _kept(str(folder.resolve()), tuple(sorted(stamps)))


@functools.lru_cache(2)
def _kept(name: str, stamp: tuple[Any, ...]) -> TextEncoder:
    return TextEncoder(name)
