"""A run's tokenizer: a published one, or byte-level BPE learned from the training text."""

import functools
import re
from collections.abc import Iterable
from typing import Any

import tokenizers

from shared import hub
from shared.data import word_cache
from shared.errors import UserError
from shared.settings import Values
from shared.storage import cache, files

FILE = "tokenizer.json"
_WORD_PIECES = "vocab.txt"
# In the order of the original's ids. Each has BERT's spelling and RoBERTa's.
_MARKS = {
    "pad": ("[PAD]", "<pad>"),
    "cls": ("[CLS]", "<s>"),
    "sep": ("[SEP]", "</s>"),
    "unk": ("[UNK]", "<unk>"),
    "mask": ("[MASK]", "<mask>"),
}


class Tokenizer:
    def __init__(self, content: bytes, source: str = "The tokenizer") -> None:
        self.content = content
        try:
            self._backend = tokenizers.Tokenizer.from_buffer(content)
        # The library has no exception type of its own.
        except Exception as error:
            raise UserError(f"{source} is no usable {FILE}: {error}.") from error
        self._backend.no_padding()
        self._backend.no_truncation()
        # A "[SEP]" in users' text stays text.
        self._backend.encode_special_tokens = True
        pieces = self._backend.get_vocab()
        self.size = max(pieces.values(), default=0) + 1
        self.marks: dict[str, str] = {}
        for kind, spellings in _MARKS.items():
            if found := [spelling for spelling in spellings if spelling in pieces]:
                self.marks[kind] = found[0]
            elif kind != "unk":
                raise UserError(f"{source} has no {' or '.join(spellings)}.")
        self.ids = {kind: pieces[spelling] for kind, spelling in self.marks.items()}

    @functools.cached_property
    def fingerprint(self) -> str:
        return cache.key(self._backend.get_vocab())

    def special_ids(self) -> Values:
        """The settings that follow from it."""
        names = {"pad": "pad", "cls": "bos", "sep": "eos", "mask": "mask"}
        ids = {f"{name}_token_id": self.ids[kind] for kind, name in names.items()}
        return ids | {"ignored_ids": ",".join(map(str, sorted(self.ids.values())))}

    @functools.cached_property
    def encode(self) -> word_cache.Encode:
        whole = functools.partial(word_cache.encode_whole, self._backend)
        return word_cache.of_tokenizer(self._backend) or whole

    def encode_with_masks(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        """A row's ids, where either spelling of a mask is one, and each id's span in `text`."""
        ids, spans, start = [self.ids["cls"]], [(0, 0)], 0
        for mask in [*re.finditer(r"\[MASK\]|<mask>", text), None]:
            # The masked token holds the space before it.
            before = text[start : mask.start()].rstrip() if mask else text[start:]
            encoding = self._backend.encode(before, add_special_tokens=False)
            ids += encoding.ids
            spans += [(start + first, start + last) for first, last in encoding.offsets]
            if mask:
                ids.append(self.ids["mask"])
                spans.append(mask.span())
                start = mask.end()
        return [*ids, self.ids["sep"]], [*spans, (0, 0)]

    def decode(self, ids: Iterable[int], *, marks: bool = False) -> str:
        return self._backend.decode([int(token) for token in ids], not marks).strip()

    def lower_cased(self) -> "Tokenizer":
        changed = tokenizers.Tokenizer.from_buffer(self.content)
        steps = [changed.normalizer, tokenizers.normalizers.Lowercase()]
        changed.normalizer = tokenizers.normalizers.Sequence([s for s in steps if s is not None])
        return Tokenizer(changed.to_str().encode())


def _finished(made: Any) -> Tokenizer:
    """With the marks that transformers puts around a text."""
    marks = [(mark, made.token_to_id(mark)) for mark in ("[CLS]", "[SEP]")]
    made.post_processor = tokenizers.processors.TemplateProcessing(
        single="[CLS] $A [SEP]", pair="[CLS] $A [SEP] $B:1 [SEP]:1", special_tokens=marks
    )
    return Tokenizer(made.to_str().encode())


def learn(texts: Iterable[str], size: int) -> Tokenizer:
    bytewise = tokenizers.pre_tokenizers.ByteLevel
    if size < (least := len(_MARKS) + len(bytewise.alphabet())):
        raise UserError(f"vocab_size is {size}, but a learned tokenizer needs at least {least}.")
    made = tokenizers.Tokenizer(tokenizers.models.BPE())
    made.pre_tokenizer = bytewise(add_prefix_space=True)
    made.decoder = tokenizers.decoders.ByteLevel()
    marks = [
        tokenizers.AddedToken(spellings[0], lstrip=kind == "mask", special=True)
        for kind, spellings in _MARKS.items()
    ]
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=marks,
        initial_alphabet=bytewise.alphabet(),
        show_progress=False,
    )
    made.train_from_iterator(texts, trainer)
    return _finished(made)


def _from_word_pieces(path: str) -> Tokenizer:
    pieces = files.read_bytes(path).decode("utf-8-sig", "replace").replace("\r\n", "\n").split("\n")
    ids = {piece: index for index, piece in enumerate(pieces) if piece}
    try:
        made = tokenizers.BertWordPieceTokenizer(ids, lowercase=False)
    except TypeError as error:
        raise UserError(f"{path} is no WordPiece vocabulary: {error}.") from error
    return Tokenizer(made.to_str().encode(), path)


def at(path: str) -> Tokenizer | None:
    """The one that a file is, or that a folder holds."""
    for file in (files.join(path, FILE), files.join(path, _WORD_PIECES), path):
        if files.stat(file):
            is_json = file.lower().endswith(".json")
            return Tokenizer(files.read_bytes(file), file) if is_json else _from_word_pieces(file)
    return None


def load(source: str) -> Tokenizer:
    if hub.is_hub_name(source):
        return Tokenizer(hub.fetch(source, FILE).read_bytes(), source)
    if found := at(files.resolve(source)):
        return found
    raise UserError(f"{source} is no tokenizer file, and holds no {FILE} or {_WORD_PIECES}.")
