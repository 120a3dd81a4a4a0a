"""A recommender in a store. Its result is the catalogue, with the lists of neighbours or, for ridge, who has what."""

from base64 import b64decode, b64encode
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from delible.base.records import Batch
from delible.errors import InputError
from delible.exact.ids import TEXT, id_array
from delible.messages import counted, listed, notify, quoted, setting
from delible.readers.cells import tidy
from delible.recommend import limits, quality
from delible.recommend.baskets import grouped, holdings, items_of
from delible.recommend.catalogue import BASES, Catalogue, Wanted, name_arrays, names_in
from delible.recommend.model import METHODS, RecommenderModel
from delible.recommend.settings import RecommenderSettings
from delible.store.describe.columns import FEW_PEOPLE, describe_columns
from delible.store.describe.quality import trial_parts
from delible.store.files.shards import ShardFile
from delible.store.models.live import Live
from delible.store.models.protocol import Arrays, Change, Model, Predictor, Recommend, State
from delible.store.models.supervised import require_memory, with_defaults
from delible.store.records.settings import StoreSettings
from delible.store.records.table import Resources, Table
from delible.store.records.target import Target
from delible.table.schema import Schema

_RULE = (
    "A person has an item if they have a row of it or, where there is an `amount`, if theirs for it add up to more "
    "than 0. `holders` counts the people who have each of `items`. `neighbours` and `counts` are base64 of "
    "little-endian int32, with `n_neighbours` for each item: the place of another item, and how many people have both, "
    "or 0 for none. With c that count, and m and n the holders of the item and of the other, each item that a person "
    "has adds sqrt(c * c / (m * n)) * (c / m) to the other's score. Recommend the highest scores among the items that "
    "they lack, and then the items with the most holders. Ties go to the earlier item."
)
_LISTS = ("neighbours", "counts")
_BYTES_A_ROW = 100
_EXAMPLES, _SIMILAR = 10, 5


@dataclass(frozen=True, eq=False)
class Shelf(Predictor):
    outputs = [  # noqa: RUF012
        pa.field("rank", pa.int64()),
        pa.field("item", TEXT),
        pa.field("score", pa.float64()),
        pa.field("basis", TEXT),
    ]
    ROW_BY_ROW = False
    schema: Schema
    settings: RecommenderSettings
    result: Arrays

    def __reduce__(self) -> tuple[Any, ...]:
        return Shelf, (self.schema, self.settings, self.result)

    @cached_property
    def catalogue(self) -> Catalogue:
        return METHODS[self.settings.method].of_result(self.settings, self.result)

    def predict(self, records: pa.RecordBatch) -> list[Any]:
        return self.recommender(Wanted().n, None, None)(records[0].unique(), records)

    def recommender(self, n: int, allow: Any, exclude: Any) -> Recommend:
        wanted = Wanted.of(n, _as_read(allow), _as_read(exclude))
        for name, items in (("allow", wanted.allow or []), ("exclude", wanted.exclude or [])):
            if unknown := [item for item, code in zip(items, self.catalogue.codes(items), strict=True) if code < 0]:
                notify(f"Nobody has {listed(unknown)}, in {setting(name)}. Items are compared as text.")
        return partial(self._recommend, wanted.n, self.catalogue.allowed(wanted))

    def _recommend(self, n: int, allowed: np.ndarray, ids: pa.Array, records: pa.RecordBatch) -> list[Any]:
        catalogue, (people, theirs, *_) = self.catalogue, _batch(self.schema, [records])
        held, codes = holdings(theirs, len(theirs.names)), catalogue.codes(theirs.names)
        own = {id_: codes[items_of(held, person)] for person, id_ in enumerate(people.to_pylist())}
        baskets = (own.get(id_, codes[:0]) for id_ in ids.to_pylist())
        ranked = catalogue.rank([basket[basket >= 0] for basket in baskets], n, allowed)
        if not ranked:
            return [ids, [], [], [], []]
        items, scores = map(np.concatenate, zip(*(one.scored for one in ranked), strict=True))
        sizes = np.array([len(one.scored.codes) for one in ranked])
        owners = np.arange(len(ranked)).repeat(sizes)
        places = np.arange(len(owners)) - (sizes.cumsum() - sizes)[owners]
        is_personal = places < np.array([one.personal for one in ranked])[owners]
        bases = pa.array(BASES, TEXT).take(is_personal.view(np.int8))
        return [ids.take(owners), places + 1, catalogue.named(items), scores, bases]

    def to_dict(self) -> dict[str, Any]:
        result, head = self.result, {"format": 3, "algorithm": self.settings.method, "rule": _RULE}
        counts = {"people": int(result["people"][0]), "items": names_in(result).to_pylist()}
        counts["holders"] = result["holders"].tolist()
        lists = {name: b64encode(result[name].astype("<i4").tobytes()).decode() for name in _LISTS}
        return {**head, **self.schema.to_dict(), **self.settings.options(), **counts, **lists}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        schema, settings = Schema.from_dict(saved), RecommenderSettings(n_neighbours=saved["n_neighbours"])
        names, shape = pa.array(saved["items"], TEXT), (len(saved["items"]), settings.n_neighbours)
        result = name_arrays(names) | {"people": np.array([saved["people"]], np.int64)}
        result |= {name: np.frombuffer(b64decode(saved[name], validate=True), "<i4").reshape(shape) for name in _LISTS}
        result["holders"] = holders = np.array(saved["holders"], np.int32).reshape(len(names))
        is_sound = (
            schema.kinds == {schema.item: "code"} | ({schema.amount: "number"} if schema.amount else {})
            and len(names.drop_null().unique()) == len(names) <= limits.ITEMS
            and ((holders > 0) & (holders <= saved["people"])).all()
            and ((result["neighbours"] >= 0) & (result["neighbours"] < len(names)) & (result["counts"] >= 0)).all()
        )
        if not is_sound:
            raise ValueError("The columns, the items or the lists are wrong.")
        return cls(schema, settings, result)


class Recommending(Model):
    """Rows with a blank item or amount are not trained on. It saves no memos: its lists are its result."""

    RESULT, PREDICTOR = ("text", "offsets", "people", "holders", *_LISTS, "starts", "items"), Shelf
    TAKES = frozenset({"item", "amount", "options"})
    NEEDS: ClassVar = {("item",): f"A recommender needs the column of items. Name it with {setting('item')}."}
    PAGE = "delible.report.recommendations:recommendations_page"

    def __init__(self, settings: StoreSettings) -> None:
        super().__init__(settings)
        self._settings = RecommenderSettings(settings.algorithm, **settings.model["options"])
        self._live = Live()

    @classmethod
    def options(cls, algorithm: str, given: dict[str, Any], schema: Schema, rows: int) -> dict[str, Any]:
        options = with_defaults(dict(given.get("options", {})), RecommenderSettings(algorithm).options())
        return {"algorithm": algorithm, "options": RecommenderSettings(algorithm, **options).options()}

    def check_room(self, rows: int, resources: Resources) -> None:
        limits.check_rows(rows)
        require_memory("a recommender", rows, rows * _BYTES_A_ROW, resources, way_out="")

    def update(self, table: Table, change: Change | None, resources: Resources) -> State:
        """Only an erasure from neighbours is amended. Ridge has nothing to fit, and saves its people in their order."""
        has_lists = self._settings.method == "neighbours"
        if not resources.keep:
            self.wipe()
        if has_lists and change and change.removed is not None and not change.added:
            self._live.model = live = self._live.model or self._fitted(change.before, resources, change.state.result)
            live.forget(_batch(table.schema, [change.removed]).ids.to_pylist())
        else:
            self.wipe()
            self._live.model = live = self._fitted(table, resources)
        result = live.read(lambda records, state: state.result() | ({} if has_lists else state.baskets(records)))
        if not (resources.keep and has_lists):
            self.wipe()
        return State(result, {})

    def _fitted(self, table: Table, resources: Resources, memos: Arrays | None = None) -> RecommenderModel:
        return RecommenderModel(self._settings, _load(table, resources), resources.executor.threads or None, memos)

    def wipe(self) -> None:
        self._live.wipe()

    def predictor(self, table: Table, result: Arrays) -> Shelf:
        return Shelf(table.schema, self._settings, result)

    def outline(self, table: Table, result: Arrays, resources: Resources) -> dict[str, Any]:
        schema, holders = table.schema, result["holders"]
        shown = {"item": schema.item, "amount": schema.amount, "options": self._settings.options()}
        counts = {"items": len(holders), "rare_items": int((holders < FEW_PEOPLE).sum()), "pairs": int(holders.sum())}
        return describe_columns(table, resources) | shown | counts

    def describe(self, table: Table, result: Arrays, resources: Resources) -> dict[str, Any]:
        examples = _examples(self.predictor(table, result).catalogue)
        return self.outline(table, result, resources) | {
            "quality": self._quality(table, resources),
            "examples": examples,
        }

    def _quality(self, table: Table, resources: Resources) -> dict[str, Any] | None:
        if not (parts := trial_parts(table)):
            return None
        trial, others = self._fitted(parts[0], resources), _load(parts[1], resources)
        try:
            return trial.read(lambda _, state: quality.measure(state.catalogue, others.values))
        finally:
            trial.records.erase_all()

    def remark_on_fit(self, table: Table) -> None:
        for name in table.schema.kinds:
            Target(name, None).remark_on_blanks(_blanks(table, name))

    def remark_on_change(self, before: Table, old: Arrays, after: Table, new: Arrays) -> None:
        for name in after.schema.kinds:
            Target(name, None).remark_on_blanks(_blanks(after, name) - _blanks(before, name))
        if not np.array_equal(old["text"], new["text"]) and (count := pc.is_in(*map(names_in, (new, old))).false_count):
            notify(f"Column {quoted(after.schema.item or '')} has {counted(count, 'new item')}.")

    def remark_on_export(self, table: Table, result: Arrays, resources: Resources) -> None:
        if self._settings.method == "ridge":
            raise InputError(
                "Ridge cannot be exported: it is solved from everyone's items at each query, so an export would be the "
                f"records. Serve the store, or refit it with {setting('algorithm', 'neighbours')}.",
                "no_export",
            )
        rare = int((result["holders"] < FEW_PEOPLE).sum())
        notify(
            f"The export names {counted(rare, 'item')} that fewer than {FEW_PEOPLE} people have. A rare item or pair "
            "can show what else a person has. Guard it like the records, and export again after each erasure."
        )


def _as_read(items: Any) -> pa.Array | None:
    return None if items is None else tidy(id_array(items, "item"))


def _blanks(table: Table, name: str) -> int:
    return table.summary.rows - table.summary.filled(name)


def _load(table: Table, resources: Resources) -> Batch:
    return _batch(table.schema, table.map(ShardFile.records, resources, "Loading"))


def _batch(schema: Schema, parts: Iterable[pa.RecordBatch]) -> Batch:
    """Each part is coded as it comes, so that the text of all rows is never in memory at once."""
    ids, items, amounts = [], [], []
    for records in parts:
        records = records.select([0, *map(records.schema.get_field_index, schema.kinds)]).drop_null()
        ids.append(records[0].dictionary_encode())
        items.append(records[schema.item].dictionary_encode())
        amounts += [records[schema.amount]] if schema.amount else []
    return grouped(pa.concat_arrays(ids), pa.concat_arrays(items), np.concatenate(amounts) if amounts else None)


def _examples(catalogue: Catalogue) -> list[dict[str, Any]]:
    """The most popular items, each with those most like it. None has under `FEW_PEOPLE` holders."""
    common, examples = catalogue.holders >= FEW_PEOPLE, []
    codes = catalogue.popular(_EXAMPLES, common).codes
    for code, name in zip(codes, catalogue.named(codes).to_pylist(), strict=True):
        similar = [
            {"item": item, "score": score} for item, score in catalogue.pairs(catalogue.similar(code, _SIMILAR, common))
        ]
        examples.append({"item": name, "people": int(catalogue.holders[code]), "similar": similar})
    return examples
