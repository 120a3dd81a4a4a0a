"""A Hugging Face text classifier: fully fine-tuned, with LoRA, or as a frozen backbone.

It reads queries.csv, with the columns author, text and category, and for an audit unseen.csv, with other authors.
It needs `pip install transformers datasets peft accelerate`.
"""

import csv
import os
import tempfile

import datasets
import transformers

from delible.neural import Recipe

MODEL = os.environ.get("TEXT_MODEL", "sentence-transformers/all-MiniLM-L6-v2")
TABLE = os.environ.get("TEXT_TABLE", "queries.csv")

transformers.logging.set_verbosity_error()  # each build would report that the head is new
transformers.logging.disable_progress_bar()
datasets.disable_progress_bars()


def _read(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))  # as text, so that the author 007 is not 7


def _dataset(rows):
    columns = {
        **tokenizer([row["text"] for row in rows], truncation=True, max_length=128),
        "label": [classes.index(row["category"]) for row in rows],
        "author": [row["author"] for row in rows],
    }
    return datasets.Dataset.from_dict(columns).cast_column("label", datasets.ClassLabel(names=classes))


# In real use, write the classes out: this list would shift if a class's last record left the table.
classes = sorted({row["category"] for row in _read(TABLE)})
tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
train = _dataset(_read(TABLE))


def unseen():
    return _dataset(_read("unseen.csv"))


def build():
    return transformers.AutoModelForSequenceClassification.from_pretrained(MODEL, id2label=dict(enumerate(classes)))


def build_with_lora():
    import peft

    config = peft.LoraConfig(task_type="SEQ_CLS", r=16, lora_alpha=32, target_modules="all-linear")
    return peft.get_peft_model(build(), config)


def backbone():
    return transformers.AutoModel.from_pretrained(MODEL)


def by_trainer(model, dataset):
    """It trains on the dataset that it is given, and keeps no checkpoint, which would not forget."""
    with tempfile.TemporaryDirectory() as scratch:
        arguments = transformers.TrainingArguments(
            scratch,
            num_train_epochs=10,
            per_device_train_batch_size=16,
            learning_rate=3e-4,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        trainer = transformers.Trainer(model, arguments, _pad, dataset)
        trainer.remove_callback(transformers.PrinterCallback)  # it would print beside a command's JSON
        trainer.train()


_pad = transformers.DataCollatorWithPadding(tokenizer)
recipe = Recipe(build, epochs=10, batch_size=16, lr=3e-4, collate=_pad)
lora = Recipe(build_with_lora, epochs=10, batch_size=16, lr=3e-3, collate=_pad)
trainer = Recipe(build, epochs=10, batch_size=16, lr=3e-4, collate=_pad, train=by_trainer)
