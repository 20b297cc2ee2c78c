"""Tokenizes each distinct word once. Text repeats its words, and a look-up is far cheaper."""

import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

Encode = Callable[[Sequence[str]], list[list[int]]]

_MOST_CHARACTERS = 4_000_000
# Of the `tokenizers` library. They change nothing across a space between two printed characters.
_LOCAL_NORMALIZERS = {"BertNormalizer", "Lowercase", "NFC", "NFD", "Precompiled", "StripAccents"}
_SPLITTERS = {"BertPreTokenizer", "ByteLevel", "Metaspace", "Whitespace", "WhitespaceSplit"}


class WordCache:
    """For an `encode` whose tokens never reach across such a space. It gives the same ids."""

    def __init__(self, encode: Encode) -> None:
        self._encode = encode
        # By word, with the space before it.
        self._ids: dict[str, list[int]] = {}
        self._irregular: set[str] = set()
        self._characters = 0

    def _learn(self, texts: Sequence[list[str]]) -> None:
        if self._characters > _MOST_CHARACTERS:
            self._ids, self._irregular, self._characters = {}, set(), 0
        new = list(set().union(*texts).difference(self._ids))
        self._characters += sum(map(len, new))
        self._ids.update(zip(new, self._encode(new) if new else [], strict=True))
        # White space, or what a normalizer may make into it, would join the space beside it.
        self._irregular.update(
            word
            for word in new
            if word in ("", " ") or not (word[:2] + word[-1]).isprintable() or "▁" in word
        )

    def __call__(self, texts: Sequence[str], enough: int | None = None) -> list[list[int]]:
        """With `enough`, a text's ids may end anywhere after so many."""
        marked = (text.replace(" ", "\0 ", -1 if enough is None else enough) for text in texts)
        split = [text.split("\0")[:enough] for text in marked]
        self._learn(split)
        look_up, join = self._ids.__getitem__, itertools.chain.from_iterable
        rows = [list(join(map(look_up, words))) for words in split]
        again = [
            index
            for index, (text, words, ids) in enumerate(zip(texts, split, rows, strict=True))
            if "\0" in text
            or (text and not self._irregular.isdisjoint(words))
            or (len(words) == enough and len(ids) < len(words))
        ]
        if again:
            for index, ids in zip(again, self._encode([texts[i] for i in again]), strict=True):
                rows[index] = ids
        return rows


def _steps(part: Any) -> Iterator[dict[str, Any]]:
    if part and part["type"] == "Sequence":
        for inner in part.get("normalizers") or part.get("pretokenizers") or ():
            yield from _steps(inner)
    elif part:
        yield part


def of_tokenizer(backend: Any) -> WordCache | None:
    """For a tokenizer of the `tokenizers` library, if it is known to keep words apart."""
    normalizers, splitters = (
        list(_steps(None if part is None else json.loads(part.__getstate__())))
        for part in (backend.normalizer, backend.pre_tokenizer)
    )
    marks = backend.get_added_tokens_decoder().values()
    keeps_apart = (
        splitters
        and all(step["type"] in _LOCAL_NORMALIZERS for step in normalizers)
        and all(step["type"] in _SPLITTERS for step in splitters)
        and all(step.get("use_regex", True) and step.get("split", True) for step in splitters)
        and not any(mark.rstrip or " " in mark.content for mark in marks)
        and not getattr(backend.model, "dropout", None)
    )
    return WordCache(lambda texts: encode_whole(backend, texts)) if keeps_apart else None


def encode_whole(backend: Any, texts: Sequence[str]) -> list[list[int]]:
    """On all cores, and without the marks around a text."""
    backend.no_padding()
    backend.no_truncation()
    return [found.ids for found in backend.encode_batch_fast(list(texts), add_special_tokens=False)]
