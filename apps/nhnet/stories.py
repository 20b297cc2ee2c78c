"""A story as text, as ids, and as a record of the original trainer."""

import collections
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from apps.nhnet.config import Model, Text
from apps.nhnet.vocabulary import END, PAD, START, UNKNOWN, Tokenizer, Vocabulary
from shared.data import text as text_files
from shared.data import tfrecord
from shared.data.rows import BadRow, LeftOut, RowCheck
from shared.log import log
from shared.storage.file import File

# [CLS] and [SEP]. An article of no more tokens than these is absent.
_MARKERS = 2


@dataclasses.dataclass(frozen=True)
class RawStory:
    title: str
    articles: Sequence[str]


@dataclasses.dataclass(frozen=True)
class Passage:
    """Ids with their markers and without padding."""

    ids: np.ndarray
    segments: np.ndarray

    @property
    def is_present(self) -> bool:
        return len(self.ids) > _MARKERS


@dataclasses.dataclass(frozen=True)
class Story:
    title: np.ndarray
    articles: Sequence[Passage]  # Only those that are present.


def raw_articles(row: dict[str, Any]) -> list[str]:
    articles = text_files.field(row, "articles")
    if not isinstance(articles, list):
        raise BadRow('"articles" must be a list of texts')
    return [text_files.text_value(text, f"article {n}") for n, text in enumerate(articles, 1)]


def read_raw(sources: Sequence[File], check: RowCheck) -> Iterator[RawStory]:
    def convert(row: dict[str, Any]) -> RawStory:
        title = text_files.text_value(text_files.field(row, "title"), '"title"')
        story = RawStory(title, raw_articles(row))
        if not title.strip():
            raise LeftOut("the title is empty")
        return story

    for source in sources:
        yield from text_files.json_rows(source, check, convert)


class Encoder:
    """Text to ids within the length limits. It counts what those limits cut."""

    def __init__(self, tokenizer: Tokenizer, text: Text) -> None:
        self._tokenizer, self._text = tokenizer, text
        self._ids = tokenizer.vocabulary.ids
        self.counts: collections.Counter[str] = collections.Counter()

    @classmethod
    def of(cls, words: Vocabulary, text: Text) -> Encoder:
        return cls(Tokenizer(words, text.do_lower_case, text.tokenization), text)

    def _passage(self, kind: str, length: int, *texts: str) -> Passage:
        parts = [list(self._tokenizer(text)) for text in texts]
        # A body with no pieces gets no [SEP] of its own.
        parts = parts[:1] + [part for part in parts[1:] if part]
        room = length - 1 - len(parts)
        self.counts[kind] += 1
        self.counts[f"cut {kind}"] += sum(map(len, parts)) > room
        if len(parts) == 2:
            # The longer part gives way, and the body on a tie.
            parts[0] = parts[0][: max(room - len(parts[1]), (room + 1) // 2)]
        parts[-1] = parts[-1][: room - sum(map(len, parts[:-1]))]
        ids, segments = [self._ids[START]], [0]
        for segment, part in enumerate(parts):
            ids += [*part, self._ids[END]]
            segments += [segment] * (len(part) + 1)
        self.counts["tokens"] += len(ids)
        self.counts["unknown tokens"] += ids.count(self._ids[UNKNOWN])
        return Passage(np.array(ids, np.int32), np.array(segments, np.int32))

    def title(self, text: str) -> Passage:
        return self._passage("titles", self._text.len_title, text)

    def article(self, *texts: str) -> Passage:
        """Of a body, or of a title and a body."""
        return self._passage("articles", self._text.len_passage, *texts)

    def articles(self, texts: Sequence[str]) -> dict[int, Passage]:
        """The first articles that have words, one for each slot, by their index in `texts`."""
        kept: dict[int, Passage] = {}
        for index, text in enumerate(texts):
            if len(kept) == len(self._text.passage_list):
                self.counts["surplus articles"] += bool(text.strip())
            elif (passage := self.article(text)).is_present:
                kept[index] = passage
        return kept

    def record(
        self, title: Passage, articles: Sequence[Passage], snippets: Sequence[str] = ()
    ) -> bytes:
        """`snippets` are the raw texts of the title and the articles, for people who debug."""
        slots = self._text.passage_list
        empty = Passage(np.array([self._ids[START], self._ids[END]]), np.zeros(_MARKERS, np.int32))
        passages = [title, *articles, *[empty] * (len(slots) - len(articles))]
        features: dict[str, Sequence[int] | bytes] = {}
        for index, (slot, passage) in enumerate(zip("a" + slots, passages, strict=True)):
            size = len(passage.ids)
            padding = (self._text.len_passage if index else self._text.len_title) - size
            features[f"input_ids_{slot}"] = passage.ids.tolist() + [self._ids[PAD]] * padding
            features[f"input_mask_{slot}"] = [1] * size + [0] * padding
            features[f"segment_ids_{slot}"] = passage.segments.tolist() + [0] * padding
            if snippets:
                snippet = snippets[index] if index < len(snippets) else ""
                features[f"text_snippet_{slot}"] = snippet.encode()
        return tfrecord.encode(features)


def report_cuts(name: str, counts: dict[str, int], text: Text) -> None:
    tally = collections.Counter(counts)
    parts = [
        f"{tally[f'cut {kind}']} of {tally[kind]} {kind} cut to {length} tokens"
        for kind, length in (("titles", text.len_title), ("articles", text.len_passage))
        if tally[kind]
    ]
    if surplus := tally["surplus articles"]:
        parts.append(f"{surplus} articles past the first {len(text.passage_list)} not read")
    parts.append(f"{tally['unknown tokens'] / max(tally['tokens'], 1):.1%} of tokens unknown")
    log.info("%s: %s.", name, "; ".join(parts))


def parse_record(record: bytes, model: Model, text: Text) -> Story:
    features = tfrecord.Features(record)
    if text.input_data_not_padded:
        title = features.integers("targets", model.vocab_size)
        if len(title) > text.len_title:
            raise LeftOut(f"the headline is longer than len_title {text.len_title}")
        ids = features.integers("inputs", model.vocab_size)[: text.len_passage]
        articles = [Passage(ids, np.zeros_like(ids))] if len(ids) else []
    else:
        title = _fixed(features, "input_ids_a", model.vocab_size, "len_title", text.len_title)
        passages = (_parse_slot(features, slot, model, text) for slot in text.passage_list)
        articles = [passage for passage in passages if passage.is_present]
    if not articles:
        raise LeftOut("no article has any text")
    real = np.flatnonzero(title != model.pad_token_id)
    if not real.size or real[-1] == 0:
        raise LeftOut("the title is empty")
    return Story(title[: real[-1] + 1], articles)


def _fixed(features: tfrecord.Features, name: str, below: int, flag: str, size: int) -> np.ndarray:
    values = features.integers(name, below)
    if len(values) != size:
        raise BadRow(f"{name} has {len(values)} values, but --{flag} is {size}")
    return values


def _parse_slot(features: tfrecord.Features, slot: str, model: Model, text: Text) -> Passage:
    limits = {"input_ids": model.vocab_size, "input_mask": 2, "segment_ids": model.type_vocab_size}
    ids, mask, segments = (
        _fixed(features, f"{name}_{slot}", below, "len_passage", text.len_passage)
        for name, below in limits.items()
    )
    size = int(mask.sum())
    if mask[size:].any() or (ids[size:] != model.pad_token_id).any():
        raise BadRow(
            f"input_mask_{slot} must be ones and then zeros, with pad_token_id "
            f"{model.pad_token_id} under the zeros"
        )
    return Passage(ids[:size], segments[:size])
