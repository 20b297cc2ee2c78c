"""T5's vocabulary: a SentencePiece model, then 100 extra ids.

It gives the ids of t5.data.SentencePieceVocabulary, without the seconds that importing it takes.
"""

import io
from collections.abc import Iterable, Sequence

import sentencepiece
from sentencepiece.sentencepiece_model_pb2 import ModelProto

from shared import hub
from shared.data.packing import round_up
from shared.errors import UserError
from shared.storage import files

FILE = "spiece.model"
PAD_ID, EOS_ID = 0, 1
EXTRA_IDS = 100
# Holds cc_all.32000, the vocabulary of every public T5.
STANDARD = "google-t5/t5-small"


class Vocabulary:
    def __init__(self, content: bytes, source: str = FILE) -> None:
        self.content = content
        try:
            sentencepiece.SentencePieceProcessor().LoadFromSerializedProto(content)
        except RuntimeError:
            raise UserError(f"{source} is no SentencePiece model.") from None
        model = ModelProto.FromString(content)
        for number in reversed(range(EXTRA_IDS)):
            model.pieces.add(
                piece=f"▁<extra_id_{number}>", type=ModelProto.SentencePiece.USER_DEFINED
            )
        self._pieces = sentencepiece.SentencePieceProcessor(model_proto=model.SerializeToString())
        if (self._pieces.pad_id(), self._pieces.eos_id()) != (PAD_ID, EOS_ID):
            raise UserError(
                f"{source} is no T5 vocabulary: padding must be id 0, and the end id 1."
            )
        self.size: int = self._pieces.vocab_size()
        # Mesh TensorFlow pads the model's tables.
        self.table_size = round_up(self.size, 128)
        self.unknown_id: int = self._pieces.unk_id()

    def encode(self, text: str) -> list[int]:
        return self._pieces.encode(text)

    def encode_all(self, texts: Sequence[str]) -> list[list[int]]:
        """On all cores."""
        return self._pieces.encode(list(texts))

    def decode(self, ids: Iterable[int]) -> str:
        return self._pieces.decode([int(i) if i < self.size else self.unknown_id for i in ids])

    def unknown_characters(self, text: str) -> str:
        pieces = zip(self.encode(text), self._pieces.encode(text, out_type=str), strict=True)
        return "".join(piece for number, piece in pieces if number == self.unknown_id)


def in_folder(folder: str) -> Vocabulary | None:
    for name in (FILE, "sentencepiece.model"):
        if found := files.stat(files.join(folder, name)):
            return Vocabulary(files.read_bytes(found.path), found.path)
    return None


def load(source: str) -> Vocabulary:
    """From a file, a folder or a hub model."""
    if hub.is_hub_name(source):
        return Vocabulary(hub.fetch(source, FILE).read_bytes(), source)
    path = files.resolve(source)
    found = Vocabulary(files.read_bytes(path), path) if files.stat(path) else in_folder(path)
    if found is None:
        raise UserError(f"--vocab: {path} is no SentencePiece model, and holds no {FILE}.")
    return found


def learn(sentences: Iterable[str], size: int) -> Vocabulary:
    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(sentences),
            model_writer=model,
            vocab_size=size,
            hard_vocab_limit=False,
            character_coverage=1.0,
            pad_id=PAD_ID,
            eos_id=EOS_ID,
            unk_id=2,
            bos_id=-1,
            # The result depends on the number of threads.
            num_threads=2,
            minloglevel=2,
        )
    except RuntimeError as error:
        raise UserError(
            f"Cannot learn {size} pieces (--vocab_size) from this text: {error}"
        ) from error
    return Vocabulary(model.getvalue())
