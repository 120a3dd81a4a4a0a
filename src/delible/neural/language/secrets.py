"""The numbers and rare words in someone's text, each with decoys of the same form.

A model that never saw a random number ranks it anywhere among its decoys, with equal chance. That is what makes a rank
evidence about one person. So a decoy keeps whatever is not random: the punctuation, and any digit that many other
people's numbers have in that place, such as an issuer's prefix or a date's year.
"""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from itertools import takewhile
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import stats
from torch import nn

from delible.audit.roc import FEW_PEOPLE
from delible.neural.isolation import derive_seed, unwrapped
from delible.neural.language.texts import Text
from delible.neural.training.recipe import Recipe

DECOYS = 500
_FEWEST = 100  # decoys that a rank needs
_LEAST_DIGITS = 3  # that are free to vary
_USUAL = 0.002  # the chance that random numbers share a digit so often, below which it is taken as fixed
_CONTEXT = 4  # tokens before a number, which decide how it is split
_DATE = re.compile(r"(\d{4}([-./])\d\d?\2\d\d?|\d\d?([-./])\d\d?\3\d{4})([ T]\d\d)?")
_SPAN = re.compile(r"(?P<number>\d(?:[A-Za-z]{0,3}\d|[-./, ]\d)+)|(?P<word>[^\W\d_]{4,})")


class Span(NamedTuple):
    kind: Literal["number", "word"]
    text: str
    start: int  # in tokens
    stop: int
    piece: tuple[str, str]  # what those tokens hold before it and after it
    free: tuple[int, ...]  # a number's random places
    shared: bool  # whether a retained record has it too

    @property
    def is_guessable(self) -> bool:
        """Most decoys of a word or a date are no word or date, so any model ranks the true one high."""
        return self.kind == "word" or bool(_DATE.fullmatch(self.text))


class Options(NamedTuple):
    """Ways to go on from a record's first tokens. The first is the true one."""

    before: list[int]
    runs: list[tuple[int, ...]]


def tokenizer_for(recipe: Recipe, model: nn.Module) -> Any:
    """The collator's, or else the one that is kept with the pretrained model. None if there is neither."""
    if (tokenizer := getattr(recipe.collate, "tokenizer", None)) is not None:
        return tokenizer
    if not (name := getattr(unwrapped(model), "name_or_path", "")):
        return None
    import transformers

    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    except (OSError, ValueError):
        return None
    return tokenizer if len(tokenizer) > len(tokenizer.all_special_ids) else None  # a folder without one gives that


def _form(text: str) -> str:
    return re.sub(r"\w", lambda found: "0" if found[0].isdecimal() else "a", text)


class Finder:
    """It knows what the retained people wrote, so it can tell what is someone's own."""

    def __init__(self, tokenizer: Any, retained: Sequence[Text], owners: Sequence[str], seed: int) -> None:
        self._tokenizer, self._seed = tokenizer, seed
        self._writers: dict[str, set[str]] = defaultdict(set)
        self._numbers: dict[str, set[str]] = defaultdict(set)  # by form
        for text, owner in zip(retained, owners, strict=True):
            for found in _SPAN.finditer(self.decode(text.tokens.tolist())):
                self._writers[found[0].casefold()].add(owner)
                if found["number"]:
                    self._numbers[_form(found[0])].add(found[0])

    def decode(self, tokens: Sequence[int]) -> str:
        return self._tokenizer.decode(tokens, clean_up_tokenization_spaces=False)

    def spans(self, text: Text) -> Iterator[Span]:
        """Numbers anywhere in the record, and the words to be learned that no retained record has."""
        tokens = text.tokens.tolist()
        whole, places = self.decode(tokens), range(len(tokens) + 1)
        length = cache(lambda count: len(self.decode(tokens[:count])))
        for found in _SPAN.finditer(whole):
            writers, free = len(self._writers.get(found[0].casefold(), ())), self._free(found["number"] or "")
            if writers >= (1 if found["word"] else FEW_PEOPLE) or (found["number"] and len(free) < _LEAST_DIGITS):
                continue
            start = bisect_right(places, found.start(), key=length) - 1
            stop = bisect_left(places, found.end(), key=length)
            is_special = not set(tokens[start:stop]).isdisjoint(self._tokenizer.all_special_ids)
            if found["number"] or (bool(text.learned[start:stop].all()) and not is_special):
                piece = whole[length(start) : found.start()], whole[found.end() : length(stop)]
                yield Span("word" if found["word"] else "number", found[0], start, stop, piece, free, bool(writers))

    def _free(self, number: str) -> tuple[int, ...]:
        others = self._numbers.get(_form(number), set()) - {number}
        alike = {at: sum(one[at] == own for one in others) for at, own in enumerate(number) if own.isdecimal()}
        free = (at for at, count in alike.items() if stats.binom.sf(count - 1, len(others), 0.1) > _USUAL)
        return tuple(at for at in free if at or int(number[0]))  # a leading 0 is part of the form

    def options(self, text: Text, span: Span) -> Options | None:
        """None if the tokenizer does not write the span as the record has it, or can write too few decoys."""
        tokens, random = text.tokens.tolist(), np.random.default_rng(derive_seed(self._seed, "decoys", span.text))
        own, *others = (self._other_numbers if span.kind == "number" else self._other_words)(tokens, span, random)
        before, unknown = tokens[: max(0, span.stop - len(own))], self._tokenizer.unk_token_id
        decoys = [run for run in dict.fromkeys(others) if run and run != own and unknown not in run][:DECOYS]
        if not own or [*before, *own] != tokens[: span.stop] or len(decoys) < _FEWEST:
            return None
        # Something must come before a text's first token, for it to have a likelihood.
        return Options(before or self._tokenizer.all_special_ids[:1] or [0], [own, *decoys])

    def _other_numbers(self, tokens: list[int], span: Span, random: np.random.Generator) -> list[tuple[int, ...]]:
        """They are written out and split as the tokenizer would, so they may differ in their number of tokens."""
        letters = np.tile(list(span.text), (2 * DECOYS, 1))
        for at in span.free:
            digits = [chr(ord(span.text[at]) - int(span.text[at]) + digit) for digit in range(10)]  # in its script
            letters[1:, at] = random.choice(digits if at else digits[1:], len(letters) - 1)
        context = self.decode(tokens[max(0, span.start - _CONTEXT) : span.start])
        written = [f"{context}{span.piece[0]}{''.join(row)}{span.piece[1]}" for row in letters]
        runs = self._tokenizer(written, add_special_tokens=False)["input_ids"]
        common = len(list(takewhile(lambda column: len(set(column)) == 1, zip(*runs, strict=False))))
        return [tuple(run[common:]) for run in runs]

    def _other_words(self, tokens: list[int], span: Span, random: np.random.Generator) -> list[tuple[int, ...]]:
        """Each token gives way to another of its shape."""
        own = tokens[span.start : span.stop]
        pools = (self._by_shape[_shape(one)] for one in self._tokenizer.convert_ids_to_tokens(own))
        return [tuple(own), *zip(*(random.choice(pool, 4 * DECOYS).tolist() for pool in pools), strict=True)]

    @cached_property
    def _by_shape(self) -> dict[str, list[int]]:
        shapes = defaultdict(list)
        for token, number in sorted(self._tokenizer.get_vocab().items()):
            shapes[_shape(token)].append(number)
        return shapes


def _shape(token: str) -> str:
    """A vocabulary marks the start of a word by a sign, which is kept: ĠLeeds and ĠYork are both ĠAa."""
    return re.sub(r"[^\WĠA-Z\d_]+", "a", re.sub(r"[A-Z]+", "A", token))
