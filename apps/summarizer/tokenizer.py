"""A run's tokenizer: a model's own, or one learned from the data."""

import dataclasses
import functools
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import tokenizers
import transformers

from apps.summarizer import pretrained
from shared.data import word_cache
from shared.storage import cache, files

_LEARNED_PIECES = 2000
_PROBE = "Dr. Müller's  2 CATS,\n北京."


@dataclasses.dataclass(frozen=True)
class Tokenizer:
    backend: Any

    @classmethod
    def load(cls, source: str | Path) -> "Tokenizer":
        with pretrained.loading(source):
            backend = transformers.AutoTokenizer.from_pretrained(source)
            # Without its files, transformers makes a tokenizer of special tokens alone.
            if len(backend) <= len(backend.all_special_ids) + 1:
                raise ValueError("it has no tokenizer files")
            if backend.pad_token_id is None:
                raise ValueError("its tokenizer has no padding token")
        return cls(backend)

    @classmethod
    def from_files(cls, contents: dict[str, bytes]) -> "Tokenizer":
        with tempfile.TemporaryDirectory() as scratch:
            for name, content in contents.items():
                Path(scratch, name).write_bytes(content)
            return cls.load(scratch)

    @classmethod
    def learn(cls, texts: Iterable[str]) -> "Tokenizer":
        """Byte-level BPE, so that no script is unknown to it."""
        bytewise = tokenizers.pre_tokenizers.ByteLevel
        learned = tokenizers.Tokenizer(tokenizers.models.BPE())
        learned.pre_tokenizer = bytewise(add_prefix_space=True)
        learned.decoder = tokenizers.decoders.ByteLevel()
        learned.post_processor = tokenizers.processors.TemplateProcessing(
            single="$A </s>", special_tokens=[("</s>", 1)]
        )
        trainer = tokenizers.trainers.BpeTrainer(
            vocab_size=_LEARNED_PIECES,
            special_tokens=["<pad>", "</s>"],
            initial_alphabet=bytewise.alphabet(),
            show_progress=False,
        )
        learned.train_from_iterator(texts, trainer)
        return cls(
            transformers.PreTrainedTokenizerFast(
                tokenizer_object=learned, pad_token="<pad>", eos_token="</s>"
            )
        )

    def as_files(self, max_input_length: int) -> dict[str, bytes]:
        self.backend.model_max_length = max_input_length
        with tempfile.TemporaryDirectory() as scratch:
            self.backend.save_pretrained(scratch)
            return {name: files.read_bytes(f.path) for name, f in files.find(scratch).items()}

    @functools.cached_property
    def fingerprint(self) -> str:
        return cache.key(self.backend.get_vocab(), self.backend(_PROBE)["input_ids"])

    @functools.cached_property
    def _words(self) -> word_cache.WordCache | None:
        fits = self.backend.is_fast and self.backend.truncation_side == "right"
        return word_cache.of_tokenizer(self.backend.backend_tokenizer) if fits else None

    @functools.cached_property
    def _marks(self) -> dict[str, tuple[list[int], list[int]]]:
        """For documents and for summaries: the ids before a text, and those after it."""
        marks = {}
        for side in ("text", "text_target"):
            probe = self.backend(**{side: _PROBE}, return_special_tokens_mask=True)
            ids, is_mark = probe["input_ids"], probe["special_tokens_mask"]
            marks[side] = ids[: is_mark.index(0)], ids[len(ids) - is_mark[::-1].index(0) :]
        return marks

    def encode(
        self, texts: Sequence[str], limit: int, *, targets: bool = False
    ) -> tuple[list[list[int]], int]:
        """Each text's ids, and how many texts the limit cut."""
        side = "text_target" if targets else "text"
        if self._words:
            before, after = self._marks[side]
            room = limit - len(before) - len(after)
            rows = self._words(texts, room + 1)
            return [before + x[:room] + after for x in rows], sum(len(x) > room for x in rows)

        def ids(chosen: Sequence[str], most: int) -> list[list[int]]:
            given = {side: list(chosen)}
            return self.backend(**given, truncation=True, max_length=most)["input_ids"]

        rows = ids(texts, limit + 1)
        cut = [index for index, row in enumerate(rows) if len(row) > limit]
        if cut:
            # Encoded again, because a cut row still ends with the end marker.
            for index, row in zip(cut, ids([texts[i] for i in cut], limit), strict=True):
                rows[index] = row
        return rows, len(cut)

    def decode(self, rows: Iterable[Sequence[int]]) -> list[str]:
        """Negative ids are padding."""
        real = ([int(token) for token in row if token >= 0] for row in rows)
        return [self.backend.decode(row, skip_special_tokens=True).strip() for row in real]
