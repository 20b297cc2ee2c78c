"""BERT's WordPiece vocabulary: loading, learning, text to ids and back."""

import collections
import functools
import re
import string
import unicodedata
from collections.abc import Iterable, Sequence

import tokenizers

from shared import hub
from shared.errors import UserError
from shared.storage import files

FILE = "vocab.txt"
DEFAULT_SOURCE = "google-bert/bert-base-uncased"
PAD, UNKNOWN, START, END = "[PAD]", "[UNK]", "[CLS]", "[SEP]"

_LONGEST_WORD = {"standard": 100, "original": 400}
_LEARNED_WORDS = 8000
_CJK = re.compile(
    "[\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
    "\U00020000-\U0002a6df\U0002a700-\U0002ceaf\U0002f800-\U0002fa1f]"
)


class Vocabulary:
    def __init__(self, content: bytes, source: str) -> None:
        try:
            lines = re.split(r"\r?\n", content.decode("utf-8-sig").rstrip("\r\n"))
        except UnicodeDecodeError:
            raise UserError(f"The vocabulary {source} is not UTF-8 text.") from None
        self.pieces = [line.strip() for line in lines]
        self.ids = {piece: index for index, piece in enumerate(self.pieces)}
        if missing := [name for name in (PAD, UNKNOWN, START, END) if name not in self.ids]:
            raise UserError(f"{source} is no BERT vocabulary: it lacks {', '.join(missing)}.")
        self.content = "".join(f"{piece}\n" for piece in self.pieces).encode()

    @classmethod
    def load(cls, source: str) -> Vocabulary:
        """From a file, or from the vocab.txt of a folder or a hub model."""
        path = files.resolve(source)
        if files.stat(path):
            return cls(files.read_bytes(path), source)
        if source.endswith(".txt"):
            raise UserError(f"--vocab: there is no file {source}.")
        return cls(hub.fetch(source, FILE).read_bytes(), source)

    @classmethod
    def learn(cls, texts: Iterable[str], lower_case: bool) -> Vocabulary:
        """Every character, and the commonest words. Equal text gives an equal vocabulary."""
        splitter = WordSplitter(lower_case, split_punctuation=True)
        counts = collections.Counter(word for text in texts for word in splitter(text).split())
        characters = sorted(set("".join(counts)) | set(string.ascii_lowercase + string.digits))
        common = [word for word, count in counts.most_common(_LEARNED_WORDS) if count > 1]
        pieces = [PAD, UNKNOWN, START, END, *characters, *(f"##{c}" for c in characters), *common]
        return cls("\n".join(dict.fromkeys(pieces)).encode(), "the learned vocabulary")

    @property
    def is_lower_case(self) -> bool:
        words = (piece for piece in self.pieces if not re.fullmatch(r"\[.+\]|<.+>", piece))
        return not any(re.search("[A-Z]", word) for word in words)

    def special_ids(self) -> dict[str, int]:
        names = {"pad_token_id": PAD, "start_token_id": START, "end_token_id": END}
        return {setting: self.ids[piece] for setting, piece in names.items()}

    def words(self, ids: Iterable[int]) -> str:
        """Words and punctuation with a space between each two. Markers are left out."""
        pieces = (self.pieces[i] if i < len(self.pieces) else UNKNOWN for i in ids)
        text = "".join(f" {piece}" for piece in pieces if piece not in (PAD, START, END))
        return text.replace(" ##", "").strip()


# Puts punctuation back against its word. The exported model applies the same rules.
TIDYING = (
    (r" ([-/'’]) ", r"\1"),
    (r"(\d) ([.,]) (\d)", r"\1\2\3"),
    (r" ([.,:;!?%)\]])", r"\1"),
    (r"([(\[$]) ", r"\1"),
)


def tidy(words: str) -> str:
    for pattern, replacement in TIDYING:
        words = re.sub(pattern, replacement, words, flags=re.ASCII)
    return words


class WordSplitter(dict[int, str]):
    """BERT's cleaning, as a table from a character to what replaces it.

    A table, so that the exported model can hold the same rule. The `tokenizers` normalizer also
    differs from BERT's on private-use characters and the Greek final sigma.
    """

    def __init__(self, lower_case: bool, split_punctuation: bool) -> None:
        super().__init__()
        self.lower_case, self._split_punctuation = lower_case, split_punctuation

    def __call__(self, text: str) -> str:
        return (text.lower() if self.lower_case else text).translate(self)

    def __missing__(self, code: int) -> str:
        self[code] = self._replacement(chr(code))
        return self[code]

    def _replacement(self, character: str) -> str:
        if character not in "\t\n\r" and unicodedata.category(character) in ("Cc", "Cf"):
            return ""
        if character.isspace():
            return " "
        text = character.replace("\ufffd", "")
        if self.lower_case:
            decomposed = unicodedata.normalize("NFD", text.lower())
            text = "".join(part for part in decomposed if unicodedata.category(part) != "Mn")
        return "".join(f" {part} " if self._stands_alone(part) else part for part in text)

    def _stands_alone(self, character: str) -> bool:
        is_punctuation = (
            character in string.punctuation or unicodedata.category(character)[0] == "P"
        )
        return bool(_CJK.match(character)) or (self._split_punctuation and is_punctuation)


class Tokenizer:
    def __init__(self, vocabulary: Vocabulary, lower_case: bool, tokenization: str) -> None:
        self.vocabulary = vocabulary
        self.splitter = WordSplitter(lower_case, split_punctuation=tokenization == "standard")
        self.longest_word = _LONGEST_WORD[tokenization]

    @functools.cached_property
    def _word_pieces(self) -> tokenizers.CompiledTokenizer:
        model = tokenizers.models.WordPiece(
            self.vocabulary.ids, max_input_chars_per_word=self.longest_word
        )
        tokenizer = tokenizers.Tokenizer(model)
        tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
        return tokenizer.compile()

    def __call__(self, text: str) -> Sequence[int]:
        return self._word_pieces.encode(self.splitter(text)).ids
