"""How many parts people are dealt into: a store's shards, and the leaves of DC-k-means."""


def part_count(rows: int) -> int:
    """rows^0.3 (Ginart et al. 2019), rounded to a power of two; in integers, as 32 rows is exactly a tie."""
    return 1 << ((rows**3).bit_length() + 4) // 10
