"""The public interface is what `interface.txt` lists, so nothing joins or leaves it by accident.

That file only grows. When a signature, a command or an object gains something, its new line is added and the old one
stays, so that the old promise is still checked. `python -m tests.test_interface` adds the new lines.
"""

import contextlib
import inspect
import re
import tempfile
from pathlib import Path

import pytest
import typer

import delible
from delible import audit, neural, report
from delible.cli import app
from delible.errors import DelibleError
from delible.neural.job import Job
from tests.store.support import customers, purchases, run_json
from tests.test_docs import commands

RECIPE = "from tests.neural.support import SMALL as recipe, points\ntrain, unseen = points(), points(seed=1)\n"
RECIPE += "(people := points()).ids = [f'p{number}' for number in range(97)]\n"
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
    *("init all", "link all customers.csv --id id --columns city", "readmit all person-0002 --request BACK"),
    *("filter all customers.csv --id id -o kept.csv", "track all ranker --ids-file kept.csv"),
    *("forget all person-0003 nobody --ignore-missing --request DSR", "receipt all --request DSR -o again.json"),
    *(
        "status all",
        "retire all ranker",
        "refit all/values --seed 1",
        "repair all",
        "rows all person-0004 -o rows.json",
    ),
    "fit customers.csv --id id --profiles profiles.csv --store named",
    "fit purchases.csv --id id --item item --amount spend --store shelf",
    *("show shelf", "recommend shelf -o next.csv"),
    f"neural train {NETWORK} -o a.safetensors",
    f"neural unlearn {REQUEST} --holdout mine.py:unseen -o b.safetensors",
    f"neural unlearn {REQUEST} --unseen mine.py:unseen -o b.safetensors --method shrink",
    f"neural obfuscate {NETWORK} --weights a.safetensors -o c.safetensors",
    f"neural logits {NETWORK} --weights a.safetensors -o logits.npz",
    f"neural compare {REQUEST} --unseen mine.py:unseen --methods shrink",
    f"neural features {NETWORK} -o features.parquet",
    f"neural tune {NETWORK} --weights a.safetensors --holdout mine.py:unseen --trials 1 -o plan.json",
    f"audit {REQUEST} --unseen mine.py:unseen",
    f"neural sisa fit {NETWORK} --ensemble e --shards 2 --slices 1",
    f"neural sisa forget {NETWORK} 1 --ensemble e",
    *(f"neural sisa {verb} {NETWORK} --ensemble e" for verb in ("add", "verify")),
    "neural sisa log --ensemble e",
    "neural train mine.py:recipe --data mine.py:people -o all/a.safetensors",
    *("forget all p1 --request DSR", "finish all"),
]
LISTED = Path(__file__).with_name("interface.txt")
# Arguments that may now be left out, or whose default is chosen from the others. Every earlier call acts as before.
WIDENED = {"method='shrink'": "method=None", "keep=cross_entropy": "keep=None", "key": "key=None"}
WIDENED |= {"shards=8": "shards=None", "slices=4": "slices=None"}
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
                bases = [base for base in thing.__bases__ if base is not DelibleError] or [Exception]
                yield f"{path} < {', '.join(base.__name__ for base in bases)}"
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
        yield " ".join(["delible", name, *sorted(names)])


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
        purchases(1500, each=12).to_csv("purchases.csv", index=False)
        Path("profiles.csv").write_text("segment,spend\nlow,0\nhigh,200\n")
        Path("mine.py").write_text(RECIPE)
        for words in map(str.split, SESSION):
            printed = run_json(*words, status=3 if "DSR" in words else int(words[0] == "audit"))
            yield from keys(
                printed, "json " + (" ".join(words[1 : 2 + ("sisa" in words)]) if "neural" in words else words[0])
            )


def listing():
    return list(dict.fromkeys([*python_names(), *flags(), *json_keys()]))


def parts(line):
    """What a line is about, what may be given by position, and what by name."""
    if line.endswith(")"):
        name, _, parameters = line[:-1].partition("(")
        by_position, _, by_name = f", {parameters}".partition(", *, ")
        return name, [one for one in by_position.split(", ") if one], set(by_name.split(", ")) - {""}
    name, _, rest = re.match(r"(.*?)(: | (?=-)|$)(.*)", line).groups()
    return name, [], set(rest.split())


def keeps(new, old):
    (name, ordered, named), (old_name, old_ordered, old_named) = parts(new), parts(old)
    old_ordered = [WIDENED.get(one, one) if "=" in one and one not in ordered else one for one in old_ordered]
    old_named = {WIDENED.get(one, one) if one not in named else one for one in old_named}
    optional = all("=" in one for one in [*ordered[len(old_ordered) :], *(named - old_named if "(" in new else ())])
    return name == old_name and ordered[: len(old_ordered)] == old_ordered and old_named <= named and optional


def test_the_interface_is_listed_and_keeps_all_that_ever_was():
    current, listed = listing(), LISTED.read_text(encoding="utf-8").splitlines()
    assert [line for line in current if line not in listed] == []
    assert [old for old in set(listed) - set(current) if not any(keeps(new, old) for new in current)] == []


@pytest.mark.parametrize(
    ("old", "new", "kept"),
    [
        ("f(a, *, b=1)", "f(a, c=None, *, b=1, d=2)", True),
        ("f(a, *, b=1)", "f(c, a, *, b=1)", False),
        ("f(a, *, b=1)", "f(a, *, b=2)", False),
        ("f(a, *, b=1)", "f(a, *, b=1, c)", False),
        ("delible fit --a -k", "delible fit --a --b -k", True),
        ("delible fit --a -k", "delible fit --b -k", False),
        ("json fit: a b", "json fit: a", False),
        ("json fit: a b", "json show: a b", False),
    ],
)
def test_a_break_is_told_from_an_addition(old, new, kept):
    assert keeps(new, old) == kept


if __name__ == "__main__":
    lines = dict.fromkeys([*LISTED.read_text(encoding="utf-8").splitlines(), *listing()])
    LISTED.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
