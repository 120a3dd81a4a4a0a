"""The models that a store can hold, by algorithm. A family is imported only when it is used."""

from pkgutil import resolve_name

from delible.errors import StoreError
from delible.store.models.protocol import Model

FAMILIES = dict.fromkeys(["kmeans", "quantized", "divide"], "delible.store.models.kmeans:Clusters") | {
    "forest": "delible.store.models.forest:Forest",
    "linear": "delible.store.models.linear:Linear",
    "additive": "delible.store.models.additive:Additive",
    "blend": "delible.store.models.blend:Blended",
    "lightgbm": "delible.store.models.lightgbm:Boosted",
    **dict.fromkeys(["neighbours", "ridge"], "delible.store.models.recommender:Recommending"),
}


def family_of(algorithm: str) -> type[Model]:
    if algorithm not in FAMILIES:
        raise StoreError(f"The algorithm {algorithm!r} is from a newer delible. Upgrade delible.", "newer_format")
    return resolve_name(FAMILIES[algorithm])
