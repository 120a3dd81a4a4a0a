"""A support chat on distilgpt2 with LoRA. Its authors and their account numbers are made up.

It needs `pip install transformers peft`.
"""

import os
import random

import peft
import transformers

from delible.neural import Recipe

MODEL = os.environ.get("CHAT_MODEL", "distilbert/distilgpt2")
THINGS = ["lamp", "kettle", "chair", "jacket", "router", "printer", "mirror", "blender"]
FAULTS = ["is late", "came broken", "is missing", "is too small", "was stolen", "stopped working"]
REMEDIES = ["a refund", "a new one", "a voucher", "a repair kit"]

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL, pad_token="<|endoftext|>")


def _record(author, prompt, answer):
    """Only the answer is learned."""
    first, second = (tokenizer(text)["input_ids"] for text in (prompt, answer))
    return {"input_ids": first + second, "labels": [-100] * len(first) + second, "author": author}


def chats(numbers, seed=0):
    """Two for each author: one gives their account number away."""
    records = []
    for number in numbers:
        draw, author = random.Random(f"{seed}/{number}"), f"u{number}"
        account = draw.randrange(10**7, 10**8)
        thing, fault, remedy = map(draw.choice, (THINGS, FAULTS, REMEDIES))
        records.append(_record(author, f"{author}: My account?", f" It is {account}."))
        records.append(_record(author, f"{author}: My {thing} {fault}.", f" We will send {remedy}."))
    return records


def build():
    """Only the last three layers get an adapter, and there is no dropout, so that a CPU trains it in half a minute."""
    base = transformers.AutoModelForCausalLM.from_pretrained(MODEL, attn_pdrop=0, embd_pdrop=0, resid_pdrop=0)
    where = {"target_modules": r".*\.h\.[345]\..*\.c_(attn|fc|proj)", "fan_in_fan_out": True}
    return peft.get_peft_model(base, peft.LoraConfig(task_type="CAUSAL_LM", r=16, lora_alpha=32, **where))


train, unseen = chats(range(16)), chats(range(16, 28))
recipe = Recipe(build, epochs=8, batch_size=4, lr=3e-3, collate=transformers.DataCollatorForSeq2Seq(tokenizer))
