"""A tiny BERT, fully fine-tuned or with LoRA, through the example: in Python, on the command line, and as folders."""

import functools
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest
import safetensors.torch
import torch
from torch.utils.data import Subset

from delible import InputError, Reading, Store, neural
from delible.neural.commands.loading import open_dataset, open_recipe
from tests.neural.support import APPROXIMATE, digest
from tests.service.support import running
from tests.store.support import assert_fresh, holders, run, run_json

transformers, peft, datasets = map(pytest.importorskip, ("transformers", "peft", "datasets"))
pytestmark = pytest.mark.filterwarnings("ignore::delible.neural.HardlyMovedWarning")

EXAMPLE = Path(__file__).parents[2] / "examples" / "text.py"
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "card", "loan", "my", "zebra"]
CLASSIFIER = transformers.AutoModelForSequenceClassification


@pytest.fixture(scope="module", autouse=True)
def base(tmp_path_factory):
    """The author 007 has the records 0 and 1, and alone writes "zebra"."""
    folder, sizes = tmp_path_factory.mktemp("text"), {"num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=len(WORDS), hidden_size=16, intermediate_size=16, **sizes)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        transformers.BertModel(config).save_pretrained(folder / "base")
    transformers.BertTokenizer({word: at for at, word in enumerate(WORDS)}).save_pretrained(folder / "base")
    topics = [WORDS[5 + at % 2] for at in range(16)]
    authors = ["007,zebra "] * 2 + [f"{at // 2}," for at in range(2, 16)]
    lines = [f"{authors[at]}{'my ' * (at % 3)}{topic},{topic}s" for at, topic in enumerate(topics)]
    (folder / "queries.csv").write_text("\n".join(["author,text,category", *lines]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TEXT_MODEL", str(folder / "base")), patch.setenv("TEXT_TABLE", str(folder / "queries.csv"))
        yield folder / "base"


def example(name="recipe"):
    return replace(open_recipe(f"{EXAMPLE}:{name}"), epochs=3), open_dataset(f"{EXAMPLE}:train", None)


def test_every_method_takes_a_dataset_with_text_and_a_padding_collator():
    recipe, data = example()
    model = recipe.fit(data := data.add_column("text", ["words"] * 16).add_column("user_id", list(range(16))))
    for method in APPROXIMATE:
        options = {"ssd": {}, "obfuscate": {"delta": 1}}.get(method, {"epochs": 1})
        assert digest(
            neural.unlearn(model, data, "007", ids="author", recipe=recipe, method=method, **options).model
        ) != digest(model)
    exact = neural.unlearn(model, data, "007", ids="author", recipe=recipe, method="retrain")
    assert digest(exact.model) == digest(recipe.fit(data.select(range(2, 16))))
    result = neural.unlearn(model, data, "007", ids="author", recipe=recipe, method="rewind")
    rows = [one.get_input_embeddings().weight[WORDS.index("zebra")] for one in (result.model, recipe.build(), model)]
    assert (result.method, torch.equal(rows[0], rows[1]), torch.equal(rows[0], rows[2])) == ("rewind", True, False)


@pytest.mark.parametrize("name", ["recipe", "lora"])
def test_the_commands_read_and_write_folders_and_remember_the_erased(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recipe, data = example(name)
    recipe.fit(data).save_pretrained("0")
    Path("0/optimizer.pt").touch()
    request = ["neural", "unlearn", f"{EXAMPLE}:{name}", "--data", f"{EXAMPLE}:train", "--id", "author"]
    assert run_json(*request, "007", "--weights", "0", "-o", "1", "--method", "rewind")["erased"] == 1
    run(*request, "1", "--weights", "1", "-o", "2", "--method", "retrain")
    assert not Path("1/optimizer.pt").exists()
    assert transformers.AutoTokenizer.from_pretrained("2")("card")["input_ids"] == [2, 5, 3]
    theirs = (
        CLASSIFIER.from_pretrained("2")
        if name == "recipe"
        else peft.PeftModel.from_pretrained(example()[0].build(), "2")
    )
    neural.load_weights(ours := recipe.build(), "2")
    fresh = replace(recipe, epochs=10).fit(Subset(data, range(4, 16)))
    logits = [neural.logits(one, data, collate=recipe.collate).tolist() for one in (theirs, ours, fresh)]
    assert logits[0] == logits[1] == logits[2]


def test_a_folder_that_does_not_fit_leaves_the_model_alone(base, tmp_path):
    whole, adapted = example()[0].build(), example("lora")[0].build()
    before = digest(whole), digest(adapted)
    neural.save_weights(example("lora")[0].build(), tmp_path / "adapter")
    config = json.loads((path := tmp_path / "adapter" / "adapter_config.json").read_text())
    path.write_text(json.dumps(config | {"lora_alpha": 1}))
    for model, folder, message in [
        (whole, base, "missing: 'classifier.weight'"),
        (whole, tmp_path / "adapter", "holds an adapter"),
        (adapted, base, "holds a whole model"),
        (adapted, tmp_path / "adapter", "another 'lora_alpha'"),
        (whole, tmp_path, "not a save_pretrained folder"),
    ]:
        with pytest.raises(InputError, match=message):
            neural.load_weights(model, folder)
    assert (digest(whole), digest(adapted)) == before
    with pytest.raises(InputError, match="already holds"):
        neural.save_weights(whole, base)


def test_a_frozen_adapter_is_warned_of(caplog):
    recipe, data = example("lora")
    for name, weight in (model := recipe.build()).named_parameters():
        weight.requires_grad &= "lora_" not in name
    neural.unlearn(model, data, "007", ids="author", collate=recipe.collate, epochs=1)
    assert "is_trainable=True" in caplog.text


def test_sisa_is_exact_with_lora():
    recipe, data = example("lora")
    (ensemble := neural.SISA(recipe, 2, 1).fit(data, ids="author")).forget("007")
    fresh = neural.SISA(recipe, 2, 1).fit(data.select(range(15, 1, -1)), ids="author")
    assert ensemble.fingerprint() == fresh.fingerprint()


def test_features_are_the_mean_of_a_records_own_tokens(base):
    backbone, data = transformers.AutoModel.from_pretrained(base), example()[1]
    rows = neural.features(backbone, data)
    assert rows[2].tolist() == backbone(torch.tensor([data[2]["input_ids"]]))[0][0].mean(0).tolist()
    pad = transformers.DataCollatorWithPadding(example()[0].collate.tokenizer, "max_length", 12)
    assert neural.features(backbone, data.remove_columns("label"), collate=pad).tolist() == rows.tolist()


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("keys", [["input_ids", "attention_mask"], ["input_ids"]])
def test_padding_to_the_longest_record_leaves_no_trace_of_it(base, side, keys):
    backbone, tokenizer = transformers.AutoModel.from_pretrained(base), example()[0].collate.tokenizer

    def first_of(*texts):
        batch = tokenizer(list(texts), padding=True, padding_side=side)
        return neural.features(backbone, datasets.Dataset.from_dict({key: batch[key] for key in keys}))[0].tolist()

    assert first_of("my card", "zebra " * 30) == first_of("my card")


def test_the_features_command_writes_ids_as_text_and_classes_by_name(base, tmp_path):
    run(
        "neural",
        "features",
        f"{EXAMPLE}:backbone",
        "--data",
        f"{EXAMPLE}:train",
        "--id",
        "author",
        "-o",
        tmp_path / "f.parquet",
    )
    table = pq.read_table(tmp_path / "f.parquet")
    assert table.select(["id", "label"]).to_pylist()[:2] == [{"id": "007", "label": one} for one in ("cards", "loans")]
    assert (
        table["f3"].to_pylist()
        == neural.features(transformers.AutoModel.from_pretrained(base), example()[1])[:, 3].tolist()
    )


def test_an_id_in_a_class_label_is_its_name_and_not_its_code(tmp_path):
    recipe, data = example()
    coded = data.class_encode_column("author")
    assert coded[0]["author"] == 0 == coded.features["author"].str2int("007")
    coded = coded.cast_column("author", datasets.ClassLabel(names=["007", *"7654321"]))
    model, named = recipe.fit(coded), [coded.features["author"].names[code] for code in coded["author"]]
    kept = [at for at, name in enumerate(named) if name != "3"]
    for ids in (coded["author"], "author"):
        result = neural.unlearn(model, coded, "3", ids=ids, recipe=recipe, method="retrain")
        assert digest(result.model) == digest(recipe.fit(coded.select(kept)))
    again = neural.unlearn(result.model, coded, "007", ids="author", recipe=recipe, method="retrain")
    assert digest(again.model) == digest(recipe.fit(coded.select(kept[2:])))
    coded.select_columns(["author", "label"]).to_parquet(tmp_path / "t.parquet")
    with pytest.raises(InputError, match="holds codes in place of the ids"):
        Store.create(tmp_path / "store", tmp_path / "t.parquet", id="author", k=2)


@pytest.mark.parametrize("name", ["folder", "file.safetensors"])
def test_only_the_active_adapter_is_saved_with_all_that_was_trained(name, tmp_path, caplog):
    recipe, data = example()

    def build():
        config = functools.partial(peft.LoraConfig, task_type="SEQ_CLS", target_modules=["query"])
        model = peft.get_peft_model(recipe.build(), config(), adapter_name="intents")
        model.add_adapter("other", config())
        model.set_adapter("intents")
        model.base_model.model.bert.embeddings.LayerNorm.requires_grad_()
        return model

    model = replace(recipe, build=build, lr=0.01).fit(data)
    for key, weight in model.named_parameters():
        weight.data.fill_(123) if ".other." in key else None
    neural.save_weights(model, tmp_path / name)
    assert "forgotten nothing: 'other'" in caplog.text
    (file,) = tmp_path.rglob("*.safetensors")
    assert not any((one == 123).any() for one in safetensors.torch.load_file(file).values())
    neural.load_weights(ours := build(), tmp_path / name)
    theirs = peft.PeftModel.from_pretrained(recipe.build(), tmp_path / name) if name == "folder" else ours
    logits = [neural.logits(one, data, collate=recipe.collate).tolist() for one in (model, ours, theirs)]
    assert logits[0] == logits[1] == logits[2]


def test_the_manuals_trainer_retrains_exactly(base, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (EXAMPLE.parents[1] / "docs" / "pretrained.md").read_text(encoding="utf-8")
    (shown,) = re.findall(r"```py\n(def by_trainer.*?)\n\n\n(.*?)```", page, re.DOTALL)
    assert all(part in EXAMPLE.read_text(encoding="utf-8") for part in shown)
    case = [f"{EXAMPLE}:trainer", "--data", f"{EXAMPLE}:train", "--id", "author"]
    run("neural", "train", *case, "-o", "0")
    run_json("neural", "unlearn", *case, "007", "--weights", "0", "-o", "1", "--method", "retrain")
    recipe, data = example("trainer")
    neural.load_weights(ours := recipe.build(), "1")
    assert digest(ours) == digest(recipe.fit(data.select(range(2, 16))))


def test_a_table_of_names_and_text_alone_is_searched_for_strays_before_it_is_encoded(base, tmp_path):
    def fit(name, *more, **options):
        (path := tmp_path / f"{name}.csv").write_text("\n".join(["author,text", *lines[:4], *more, *lines[4:]]))
        return Store.create(tmp_path / name, path, id="author", text="text", encoder=base, k=2, **options).show()

    lines = [f"u{at},{'my ' * (at % 3)}{WORDS[5 + at % 2]}" for at in range(12)]
    clean = fit("clean")
    assert clean["subjects"] == 12
    assert fit("joined", "author,text")["fingerprint"] == clean["fingerprint"]
    for stray in ("Source: our own records,", "---,---"):
        with pytest.raises(InputError, match=r"line 6: this looks like a row of totals or a footer"):
            fit("refused", stray)
    assert fit("skipped", "---,---", reading=Reading(stray_rows="skip"))["fingerprint"] == clean["fingerprint"]


class TestAStoreOfText:
    @pytest.fixture
    def store(self, base, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        Store("all").init()
        shutil.copytree(base, "all/encoder"), shutil.copy(base.parent / "queries.csv", ".")
        columns = ["--id", "author", "--text", "text", "--target", "category"]
        assert (
            run_json("fit", "queries.csv", *columns, "--encoder", "all/encoder", "--store", "all/s")["text"]["width"]
            == 16
        )
        return Store("all/s")

    def test_it_keeps_features_and_no_text_and_forgets_without_torch(self, store, monkeypatch):
        assert (holders("all/s", "zebra"), store.show()["scale"]) == ([], "none")
        table = pd.read_csv("queries.csv", dtype=str)
        with monkeypatch.context() as patch:
            patch.setattr("delible.folder.handle.needing_torch", None)
            Store("all").forget("007")
            assert Store("all").verify(absent="007")
        assert_fresh(Store(shutil.copytree("all/s", "alone")), table[2:])
        assert store.update(table[::-1])["unchanged"] == 7

    def test_the_store_and_its_export_take_text(self, store):
        rows = [{"author": "n", "text": text} for text in ("my card", "my loan", None)]
        store.export("e.json")
        assert store.predict(rows) == Store("e.json").predict(rows)
        assert store.predict(rows)["prediction"].to_pylist()[:2] == ["cards", "loans"]
        assert store.refit(options={"C": 2})["rows"] == 16
        assert store.predict(rows[:1])["prediction"].to_pylist() == ["cards"]
        with pytest.raises(InputError, match="no column 'text'"):
            store.predict([{"author": "n", "words": "card"}])

    def test_the_service_takes_text(self, store):
        with running("all") as client:
            client.erase("007", "R")
            for _ in range(2):
                answer = client.predict("s", {"author": "n", "text": "my loan"}, {"author": "007", "text": "card"})
                assert [one and one["prediction"] for one in answer.json()["predictions"]] == ["loans", None]

    def test_another_encoder_is_refused_and_a_copy_is_taken(self, store, base):
        before, model = store.predict("queries.csv"), transformers.AutoModel.from_pretrained(base)
        model.embeddings.LayerNorm.bias.data[0] += 1e-6
        model.save_pretrained("all/encoder")
        for verb in (store.predict, store.update, store.add, store.refit):
            with pytest.raises(InputError, match="not the encoder"):
                verb("queries.csv")
        assert store.predict("queries.csv", encoder=base) == before
        assert "together" in run("fit", "queries.csv", "--text", "text", "-k", 2, "--store", "x", status=2).stderr
