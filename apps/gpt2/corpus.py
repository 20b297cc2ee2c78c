"""Streams raw text through all cores: a paragraph per line, a blank line between documents."""

import collections
import functools
import itertools
import multiprocessing
import os
import re
import signal
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from apps.gpt2 import vocabulary
from apps.gpt2.config import Text
from apps.gpt2.vocabulary import Vocabulary
from shared.data import text
from shared.data.rows import RowCheck
from shared.storage.file import File

_CHUNK_CHARACTERS = 1_000_000
_CHUNKS_WORTH_WORKERS = 6
# Bounds memory. Words too rare to stay among these would earn no piece anyway.
_MOST_WORDS = 2_000_000
# Printed ASCII with no HTML entity, dashes and curly quotes. ftfy would only uncurl the quotes.
_SOUND = re.compile("[ -%'-~–—‘’“”]*")

# In a worker process, what it does to each chunk.
_work: Callable[[list[str]], Any]


def clean(line: str) -> str:
    if _SOUND.fullmatch(line):
        return line.replace("‘", "'").replace("’", "'").replace("“", '"').replace("”", '"')
    import ftfy

    return ftfy.fix_text(unicodedata.normalize("NFKC", line))


def _chunks(sources: Sequence[File], check: RowCheck) -> Iterator[list[str]]:
    """Lines, with an empty one wherever a document ends."""
    chunk, size = [], 0
    for source in sources:
        for _, line in text.lines(source, check):
            chunk.append(line.rstrip())
            size += len(line) + 1
            if size >= _CHUNK_CHARACTERS:
                yield chunk
                chunk, size = [], 0
        chunk.append("")
    yield chunk


def _start_worker(work: Callable[[list[str]], Any]) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _do_work(chunk: list[str]) -> Any:
    return _work(chunk)


def _on_all_cores[T](work: Callable[[list[str]], T], chunks: Iterator[list[str]]) -> Iterator[T]:
    first = list(itertools.islice(chunks, _CHUNKS_WORTH_WORKERS))
    if len(first) < _CHUNKS_WORTH_WORKERS:
        yield from map(work, first)
        return
    cores = len(os.sched_getaffinity(0))
    # Forking is unsafe once TensorFlow or a bucket's client has started threads.
    with multiprocessing.get_context("spawn").Pool(cores, _start_worker, (work,)) as pool:
        # Pool.imap would read the whole corpus ahead.
        pending: collections.deque[Any] = collections.deque()
        for chunk in itertools.chain(first, chunks):
            pending.append(pool.apply_async(_do_work, (chunk,)))
            if len(pending) > 2 * cores:
                yield pending.popleft().get()
        yield from (result.get() for result in pending)


def _count(cleans: bool, lines: list[str]) -> collections.Counter[str]:
    return collections.Counter(vocabulary.words("\n".join(map(clean, lines) if cleans else lines)))


def count_words(sources: Sequence[File], cleans: bool, check: RowCheck) -> dict[str, int]:
    counts = collections.Counter[str]()
    for more in _on_all_cores(functools.partial(_count, cleans), _chunks(sources, check)):
        counts.update(more)
        if len(counts) > 2 * _MOST_WORDS:
            counts = collections.Counter(dict(counts.most_common(_MOST_WORDS)))
    return counts


class _Encoder:
    """Goes to a worker as the vocabulary's bytes. Its cache of words ends with the pass."""

    def __init__(self, content: bytes, rules: Text) -> None:
        self._content, self._rules = content, rules

    @functools.cached_property
    def _words(self) -> Vocabulary:
        return vocabulary.parse(self._content)

    def __call__(self, lines: list[str]) -> list[list[int] | None]:
        # In a block, only the line end tells paragraphs apart.
        end = "\n" if self._rules.examples == "blocks" else ""
        texts = [(clean(line) if self._rules.clean_text else line) + end for line in lines if line]
        encoded = iter(self._words.encode_all(texts))
        return [next(encoded) if line else None for line in lines]


def paragraphs(
    sources: Sequence[File], words: Vocabulary, rules: Text, check: RowCheck
) -> Iterator[list[int] | None]:
    """Each paragraph's ids, in order, and None wherever a document ends."""
    work = _Encoder(words.content, rules)
    return itertools.chain.from_iterable(_on_all_cores(work, _chunks(sources, check)))
