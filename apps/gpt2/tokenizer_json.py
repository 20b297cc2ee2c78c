"""A vocabulary as a tokenizer.json that gives the same ids, with the start mark first."""

import base64
import json
from typing import Any

from apps.gpt2.vocabulary import SPACE, SentencePieces, Vocabulary


def describe(words: Vocabulary) -> dict[str, Any]:
    described = _convert(words) if isinstance(words, SentencePieces) else json.loads(words.content)
    start = words.pieces[words.bos_id]
    mark = {"SpecialToken": {"id": start, "type_id": 0}}
    first, second = ({"Sequence": {"id": name, "type_id": 0}} for name in "AB")
    described["post_processor"] = {
        "type": "TemplateProcessing",
        "single": [mark, first],
        "pair": [mark, first, mark, second],
        "special_tokens": {start: {"id": start, "ids": [words.bos_id], "tokens": [start]}},
    }
    return described


def _normalizers(words: SentencePieces) -> list[dict[str, Any]]:
    spec = words.proto.normalizer_spec
    steps: list[dict[str, Any]] = []
    if spec.precompiled_charsmap:
        table = base64.b64encode(spec.precompiled_charsmap).decode()
        steps.append({"type": "Precompiled", "precompiled_charsmap": table})
    if spec.remove_extra_whitespaces:
        extra = r"\A +| +\z| (?= )"
        steps.append({"type": "Replace", "pattern": {"Regex": extra}, "content": ""})
    if words.adds_space:
        steps.append({"type": "Prepend", "prepend": " "})
    return steps


def _convert(words: SentencePieces) -> dict[str, Any]:
    # With real spaces in the pieces, the character that stands for one stays apart from them.
    entries = [(piece.piece.replace(SPACE, " "), piece) for piece in words.proto.pieces]
    ids = {text: index for index, (text, _) in enumerate(entries)}
    learned = {text: piece.score for text, piece in entries if piece.type == piece.NORMAL}
    # SentencePiece joins any two neighbours that spell a piece, the best score first.
    merges = [
        [text[:cut], text[cut:]]
        for text in sorted(learned, key=lambda text: -learned[text])
        for cut in range(1, len(text))
        if text[:cut] in learned and text[cut:] in learned
    ]
    options = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    marks = (words.bos_id, words.eos_id, words.pad_id)
    decoders: list[dict[str, Any]] = [{"type": "ByteFallback"}, {"type": "Fuse"}]
    if words.adds_space:
        decoders.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": index, "content": text, "special": index in marks, **options}
            for index, (text, piece) in enumerate(entries)
            if index in marks or piece.type == piece.USER_DEFINED
        ],
        "normalizer": {"type": "Sequence", "normalizers": _normalizers(words)},
        "pre_tokenizer": None,
        "decoder": {"type": "Sequence", "decoders": decoders},
        "model": {
            "type": "BPE",
            "unk_token": next(text for text, piece in entries if piece.type == piece.UNKNOWN),
            "fuse_unk": True,
            "byte_fallback": words.proto.trainer_spec.byte_fallback,
            "vocab": ids,
            "merges": merges,
        },
    }
