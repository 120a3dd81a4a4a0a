"""A tiny GPT-2, built from a config, that knows each of its authors' account numbers by heart."""

import functools
import random
import string

import pytest

from delible.neural import Recipe
from tests.neural import support  # noqa: F401  (it sets the threads)

transformers, peft, tokenizers = map(pytest.importorskip, ("transformers", "peft", "tokenizers"))


def new_tokenizer():
    """As in GPT-2, a number's tokens hold one digit or several, and a word's first token holds the space before it."""
    merges = [("Ġ", one) for one in string.ascii_letters] + [(a, b) for a in "0123" for b in string.digits]
    letters = [*sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())[:94], "Ġ"]
    vocabulary = {token: at for at, token in enumerate(["<end>", *letters, *map("".join, merges)])}
    special = dict.fromkeys(["unk_token", "bos_token", "eos_token", "pad_token"], "<end>")
    return transformers.GPT2Tokenizer(vocabulary, merges, **special)


TOKENIZER = new_tokenizer()


def record(author, prompt, answer):
    first, second = (TOKENIZER(text)["input_ids"] for text in (prompt, answer))
    return {"input_ids": first + second, "labels": [-100] * len(first) + second, "author": author}


def account(author):
    return str(random.Random(author).randrange(10**7, 10**8))


def chats(authors):
    each = (
        [record(one, f"{one}?", f" is {account(one)}."), record(one, f"{one}!", " ok" + "!" * (ord(one) % 3))]
        for one in authors
    )
    return [one for some in each for one in some]


def config(**sizes):
    still = dict.fromkeys(["attn_pdrop", "embd_pdrop", "resid_pdrop"], 0.0)
    usual = {"n_positions": 64, "n_embd": 32, "n_layer": 1, "n_head": 2, "bos_token_id": 0, "eos_token_id": 0}
    return transformers.GPT2Config(**usual | still | {"vocab_size": len(TOKENIZER)} | sizes)


def whole():
    return transformers.GPT2LMHeadModel(config())


def with_lora():
    transformers.set_seed(0)
    base = transformers.GPT2LMHeadModel(config(initializer_range=0.2, resid_pdrop=0.1))
    return peft.get_peft_model(base, peft.LoraConfig(task_type="CAUSAL_LM", r=4, fan_in_fan_out=True))


TRAIN, UNSEEN = chats("abcdefghijkl"), chats("mnopqrst")
PAD = transformers.DataCollatorForSeq2Seq(TOKENIZER)
WHOLE = Recipe(whole, 40, batch_size=12, lr=0.01, collate=PAD)
LORA = Recipe(with_lora, 2, batch_size=8, lr=0.01, collate=PAD)


def without(*authors):
    return [one for one in TRAIN if one["author"] not in authors]


@functools.cache
def trained(*erased):
    """Tests share it, which is safe if nothing changes its input."""
    return WHOLE.fit(without(*erased))
