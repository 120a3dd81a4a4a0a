"""A small customer table, and ways to compare stores."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from delible import Store
from delible.cli import app_for

every_algorithm = pytest.mark.parametrize("algorithm", ["kmeans", "quantized", "divide"])


def customers(count=120, seed=0, first=0):
    random = np.random.default_rng(seed)
    group = random.integers(3, size=count)
    return pd.DataFrame(
        {
            "id": [f"person-{number:04}" for number in range(first, first + count)],
            "spend": (100 * group + 20 * random.normal(size=count)).round(2),
            "visits": random.poisson(3 + 4 * group),
            "city": random.choice(["Oslo", "Lima", "Pune"], count),
            "member": random.random(count) < 0.4,
            "joined": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(400, size=count), "D"),
        }
    )


def purchases(count=120, seed=0, first=0, each=1):
    """`each` rows in turn are one person's. People lean to the items of one parity, and a few rows are returns."""
    random, people = np.random.default_rng(seed), np.arange(count) // each + first
    items = 2 * (random.random(count) ** 2 * 20).astype(int) + (people + (random.random(count) < 0.1)) % 2
    ids, spend = [f"person-{number:04}" for number in people], random.choice([2.5, 1, 1, -1], count)
    return pd.DataFrame({"id": ids, "item": [f"{number:03}" for number in items], "spend": spend})


def files(root):
    """Every file outside the log, as `diff -r -x log` sees them."""
    paths = {path.relative_to(root): path for path in Path(root).rglob("*")}
    return {name: path.is_file() and path.read_bytes() for name, path in paths.items() if name.parts[0] != "log"}


def holders(root, text):
    return [path for path in Path(root).rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


def assert_fresh(store, rows):
    """The store is, byte for byte, one that only ever saw these rows."""
    fresh = store.path.with_name(f"fresh-{len(list(store.path.parent.iterdir()))}")
    Store.create(fresh, rows.sample(frac=1, random_state=1), like=store)
    assert files(store.path) == files(fresh)


def run(*arguments, status=0, stdin=None):
    arguments = list(map(str, arguments))
    result = CliRunner().invoke(app_for(arguments), arguments, input=stdin, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def run_json(*arguments, **options):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(run(*arguments, "--json", **options).stdout, parse_constant=refuse)


def failed(result):
    """The details of the checks that failed, by name."""
    return {check["check"]: check["detail"] for check in result["checks"] if not check["ok"]}


def details(result):
    return " ".join(check["detail"] for check in result["checks"])
