"""The public interface is what `interface.txt` lists, so nothing joins or leaves it by accident.

A release may add to that file, and may never take from it. `python -m tests.test_interface` prints the current one.
"""

import contextlib
import inspect
import re
import tempfile
from pathlib import Path

import typer

import delible
from delible import audit, neural, report
from delible.cli import app
from delible.neural.job import Job
from tests.store.support import customers, run_json
from tests.test_docs import commands

RECIPE = "from tests.neural.support import SMALL as recipe, points\ntrain, unseen = points(), points(seed=1)\n"
NETWORK = "mine.py:recipe --data mine.py:train"
REQUEST = f"{NETWORK} 1 2 --weights a.safetensors"
SESSION = [
    "fit customers.csv --id id -k 3 --store s --columns spend",
    "forget s person-0001 --moved moved.csv",
    "add s customers.csv --readmit",
    "predict s -o clusters.csv",
    *("verify s", "show s", "log s", "report s -o page.html", "export s -o model.json"),
    *("update s customers.csv", "repair s", "rows s -o rows.csv", "key s -o public.pem"),
    "fit customers.csv --id id --target member --algorithm linear --store all/classes",
    "fit customers.csv --id id --target visits --algorithm linear --store all/values",
    "forget all person-0002 --receipt receipt.json --name-people",
    *("key all -o public.pem", "receipt receipt.json --key public.pem", "report all --evidence -o page.html"),
    "fit customers.csv --id id --profiles profiles.csv --store named",
    f"neural train {NETWORK} -o a.safetensors",
    f"neural unlearn {REQUEST} --holdout mine.py:unseen -o b.safetensors",
    f"neural obfuscate {NETWORK} --weights a.safetensors -o c.safetensors",
    f"neural logits {NETWORK} --weights a.safetensors -o logits.npz",
    f"neural compare {REQUEST} --unseen mine.py:unseen --methods shrink",
    f"audit {REQUEST} --unseen mine.py:unseen",
    f"neural sisa fit {NETWORK} --ensemble e --shards 2 --slices 1",
    f"neural sisa forget {NETWORK} 1 --ensemble e",
    *(f"neural sisa {verb} {NETWORK} --ensemble e" for verb in ("add", "verify")),
]
NAMED_BY_DATA = {"means", "deviations", "kinds", "blanks", "attacks", "rare_categories"}


def signature(function):
    bare = [one.replace(annotation=one.empty) for one in inspect.signature(function).parameters.values()]
    text = str(inspect.Signature([one for one in bare if one.name != "self"]))
    return re.sub(r"<function (\w+) at \w+>", r"\1", text)


def python_names():
    for module in (delible, audit, neural, report):
        for name in module.__all__:
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            if inspect.isclass(thing) and issubclass(thing, Exception):
                yield f"{path} < {', '.join(base.__name__ for base in thing.__bases__)}"
                continue
            yield path + signature(thing)
            ours = [one for one in getattr(thing, "__mro__", ()) if one.__module__.startswith("delible")]
            members = {member for one in ours for member in vars(one) if not member.startswith(("_", "set_"))}
            for member in sorted(members - set(inspect.signature(thing).parameters)):
                found = getattr(thing, member)
                yield f"{path}.{member}" + (signature(found) if inspect.isroutine(found) else "")
    yield f"job.train{signature(Job.train)}"
    for name in neural.methods.NAMES:
        yield f"method {name}{signature(neural.methods.find(name))}"


def flags():
    for name, command in commands(typer.main.get_command(app)):
        names = [flag for one in command.params for flag in one.opts + one.secondary_opts if flag.startswith("-")]
        yield f"delible {name} {' '.join(sorted(names))}"


def keys(value, path):
    """One line for each object, with the keys of all in a list together."""
    objects = [one for one in (value if isinstance(value, list) else [value]) if isinstance(one, dict)]
    if names := sorted({name for one in objects for name in one}):
        yield f"{path}: {' '.join(names)}"
    for name in (name for name in names if name not in NAMED_BY_DATA):
        inner = [one[name] for one in objects if name in one]
        yield from keys(
            [one for some in inner for one in (some if isinstance(some, list) else [some])], f"{path}.{name}"
        )


def json_keys():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        customers().to_csv("customers.csv", index=False)
        Path("profiles.csv").write_text("segment,spend\nlow,0\nhigh,200\n")
        Path("mine.py").write_text(RECIPE)
        for words in map(str.split, SESSION):
            printed = run_json(*words, status=int(words[0] == "audit"))
            yield from keys(
                printed, "json " + (" ".join(words[1 : 2 + ("sisa" in words)]) if "neural" in words else words[0])
            )


def listing():
    return list(dict.fromkeys([*python_names(), *flags(), *json_keys()]))


def test_the_interface_is_the_listed_one():
    assert listing() == Path(__file__).with_name("interface.txt").read_text(encoding="utf-8").splitlines()


if __name__ == "__main__":
    print(*listing(), sep="\n")
