"""ROUGE as the plain mean of rouge-score's per-row F1, with nothing to download."""

import functools
import statistics
import tempfile
import unicodedata
from collections.abc import Sequence

import datasets
import evaluate
import regex
from nltk.stem import porter
from nltk.tokenize import punkt
from rouge_score import rouge_scorer, tokenize, tokenizers

from shared.log import log

KINDS = ("rouge1", "rouge2", "rougeL", "rougeLsum")

# Punkt's trained English model is a download. Untrained, it must be told the abbreviations.
_ABBREVIATIONS = (
    "mr mrs ms dr prof sr jr st mt gen gov sen rep lt col sgt capt rev inc ltd co corp vs etc al "
    "e.g i.e cf fig eq approx u.s u.k u.n a.m p.m ph.d jan feb aug sept oct nov dec"
)
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_WORD = regex.compile(rf"(?V1){_UNSPACED}\p{{M}}*|[[\p{{L}}\p{{M}}\p{{N}}]--{_UNSPACED}]+")


def _splitter() -> punkt.PunktSentenceTokenizer:
    parameters = punkt.PunktParameters()
    parameters.abbrev_types = set(_ABBREVIATIONS.split())
    return punkt.PunktSentenceTokenizer(parameters)


_SENTENCES = _splitter()


def sentence_per_line(text: str) -> str:
    return "\n".join(_SENTENCES.tokenize(regex.sub("(?<=[。！？।؟])", "\n", text).strip()))


class _Stemmed(tokenizers.Tokenizer):
    """rouge-score's own, which spends most of its time stemming the same words again."""

    def __init__(self) -> None:
        self.stem = functools.cache(porter.PorterStemmer().stem)

    def tokenize(self, text: str) -> list[str]:
        return tokenize.tokenize(text, self)


class _AnyScript(tokenizers.Tokenizer):
    """Words, or single characters in the scripts that have no spaces."""

    def tokenize(self, text: str) -> list[str]:
        return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def _is_other_script(text: str) -> bool:
    """rouge-score sees only a-z and 0-9. One Greek letter in English is no reason to leave it."""
    return len(regex.findall(r"\p{L}", text)) > 2 * len(regex.findall(r"\p{Latin}", text))


class Rouge(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        text = datasets.Value("string")
        features = datasets.Features({"predictions": text, "references": text})
        return evaluate.MetricInfo(description=__doc__, citation="", features=features)

    def _compute(self, predictions: Sequence[str], references: Sequence[str]) -> dict[str, float]:
        words: dict[bool, tokenizers.Tokenizer] = {False: _Stemmed(), True: _AnyScript()}
        scorers = {
            other: rouge_scorer.RougeScorer(KINDS, tokenizer=words[other]) for other in words
        }
        rows, others, empty = [], 0, 0
        for prediction, reference in zip(predictions, references, strict=True):
            other = _is_other_script(reference)
            others += other
            empty += not words[other].tokenize(reference)
            rows.append(scorers[other].score(*map(sentence_per_line, (reference, prediction))))
        if others:
            log.info("%d references are not in Latin script, and are scored by its words.", others)
        if empty:
            log.warning("%d references have no word that ROUGE can score, and count as 0.", empty)
        return {
            kind: round(100 * statistics.fmean(row[kind].fmeasure for row in rows), 4)
            for kind in KINDS
        }


def score(predictions: Sequence[str], references: Sequence[str]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        metric = Rouge(keep_in_memory=True, cache_dir=scratch, seed=0)
        return metric.compute(predictions=predictions, references=references)
