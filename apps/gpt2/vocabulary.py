"""Text to ids and back: a SentencePiece model, or the byte-level BPE of a published GPT-2."""

import functools
import io
import json
import re
from collections.abc import Mapping, Sequence

import numpy as np
import sentencepiece
import tokenizers
from sentencepiece import sentencepiece_model_pb2

from shared import hub
from shared.data.word_cache import Encode, WordCache
from shared.errors import UserError
from shared.storage import files

# SentencePiece writes a space as this character.
SPACE = "▁"


class SentencePieces:
    file = "bpe_model.model"

    def __init__(self, content: bytes) -> None:
        self.content = content
        self._processor = processor = sentencepiece.SentencePieceProcessor(model_proto=content)
        self.proto = sentencepiece_model_pb2.ModelProto.FromString(content)
        if self.proto.trainer_spec.model_type != self.proto.trainer_spec.BPE:
            raise ValueError("its model_type is not bpe")
        self.pieces = [piece.piece for piece in self.proto.pieces]
        self._ids = {piece: index for index, piece in enumerate(self.pieces)}
        self.pad_id, self.unknown_id = processor.pad_id(), processor.unk_id()
        self.bos_id = self._ids.get("[BOS]", processor.bos_id())
        self.eos_id = self._ids.get("[EOS]", processor.eos_id())
        if min(self.bos_id, self.eos_id) < 0:
            raise ValueError("it has no [BOS] and [EOS]")
        self.adds_space = self.proto.normalizer_spec.add_dummy_prefix

    def encode(self, text: str) -> list[int]:
        if SPACE not in text or self.adds_space or not self.proto.trainer_spec.byte_fallback:
            return self._processor.encode(text)
        # As bytes, or it would come back as a space.
        mark = [self._ids[f"<0x{byte:02X}>"] for byte in SPACE.encode()]
        ids = [i for part in text.split(SPACE) for i in mark + self._processor.encode(part)]
        return ids[len(mark) :]

    @functools.cached_property
    def encode_all(self) -> Encode:
        def whole(texts: Sequence[str]) -> list[list[int]]:
            if any(SPACE in text for text in texts):
                return list(map(self.encode, texts))
            return self._processor.encode(list(texts))

        # A model that normalizes, or has a piece of two words, needs to see the whole line.
        spec, spans = self.proto.normalizer_spec, any(SPACE in piece[1:] for piece in self.pieces)
        return (
            whole
            if spans
            or spec.precompiled_charsmap
            or self.adds_space
            or spec.remove_extra_whitespaces
            else WordCache(whole)
        )

    def decode(self, ids: Sequence[int]) -> str:
        return self._processor.decode(list(ids))

    @functools.cached_property
    def piece_bytes(self) -> np.ndarray:
        return np.array(
            [
                1
                if piece.type in (piece.BYTE, piece.UNKNOWN)
                else len(piece.piece.replace(SPACE, " ").encode())
                for piece in self.proto.pieces
            ]
        )

    def listing(self) -> bytes:
        """SentencePiece's .vocab file."""
        return "".join(f"{piece.piece}\t{piece.score:g}\n" for piece in self.proto.pieces).encode()


class BytePairs:
    file = "tokenizer.json"
    pad_id = unknown_id = -1
    adds_space = False

    def __init__(self, content: bytes) -> None:
        self.content = content
        if (json.loads(content).get("decoder") or {}).get("type") != "ByteLevel":
            raise ValueError("it is not byte-level, as GPT-2's is")
        tokenizer = tokenizers.Tokenizer.from_str(content.decode())
        tokenizer.padding = tokenizer.truncation = None
        self._tokenizer = tokenizer.compile()
        ids = self._tokenizer.get_vocab()
        self.pieces = sorted(ids, key=ids.__getitem__)
        if "<|endoftext|>" not in ids:
            raise ValueError("it has no <|endoftext|>")
        self.bos_id = self.eos_id = ids["<|endoftext|>"]

    def encode(self, text: str) -> list[int]:
        return np.asarray(self._tokenizer.encode(text, add_special_tokens=False).ids).tolist()

    def encode_all(self, texts: Sequence[str]) -> list[list[int]]:
        return list(map(self.encode, texts))

    def decode(self, ids: Sequence[int]) -> str:
        return self._tokenizer.decode(list(ids), skip_special_tokens=False)

    @functools.cached_property
    def piece_bytes(self) -> np.ndarray:
        # Each character of a piece stands for one byte.
        return np.array([len(piece) for piece in self.pieces])


Vocabulary = SentencePieces | BytePairs


def parse(content: bytes, source: str = "The vocabulary") -> Vocabulary:
    try:
        return BytePairs(content) if content.startswith(b"{") else SentencePieces(content)
    # Neither library has an exception type of its own.
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise UserError(
            f"{source} is no usable SentencePiece model or tokenizer.json: {reason}."
        ) from error


def in_folder(folder: str) -> Vocabulary | None:
    paths = (files.join(folder, kind.file) for kind in (SentencePieces, BytePairs))
    return next((parse(files.read_bytes(path), path) for path in paths if files.stat(path)), None)


def load(source: str) -> Vocabulary:
    """From a file, a folder or a hub model."""
    if hub.is_hub_name(source):
        return parse(hub.fetch(source, BytePairs.file).read_bytes(), source)
    path = files.resolve(source)
    found = parse(files.read_bytes(path), path) if files.stat(path) else in_folder(path)
    if found is None:
        raise UserError(
            f"{path} is no vocabulary file, and holds no {SentencePieces.file} or {BytePairs.file}."
        )
    return found


def words(text: str) -> list[str]:
    """What `learn` counts. No piece spans two of them."""
    return re.findall(rf" ?[^\s\0{SPACE}]+", text)


def learn(counts: Mapping[str, int], size: int) -> SentencePieces:
    """The original's ids. The text is not normalized and bytes are pieces, so any text fits."""
    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(f"{word}\t{count}" for word, count in sorted(counts.items())),
            input_format="tsv",
            model_writer=model,
            model_type="bpe",
            vocab_size=size,
            hard_vocab_limit=False,
            pad_id=0,
            unk_id=1,
            bos_id=-1,
            eos_id=-1,
            pad_piece="[PAD]",
            unk_piece="[UNK]",
            user_defined_symbols=["[SEP]", "[BOS]", "[EOS]"],
            byte_fallback=True,
            normalization_rule_name="identity",
            add_dummy_prefix=False,
            remove_extra_whitespaces=False,
            minloglevel=2,
        )
    except (RuntimeError, ValueError) as error:
        needed = re.search(r"\d+ vs (\d+)", str(error))
        if needed:
            raise UserError(
                f"vocab_size is {size}, but this text needs at least {needed[1]}."
            ) from error
        raise UserError(f"Cannot learn {size} pieces from this text: {error}") from error
    return SentencePieces(model.getvalue())
