"""BLEU and ROUGE between headlines, on words. All are from 0 to 1."""

import statistics
import unicodedata
from collections.abc import Sequence

import sacrebleu
from rouge_score import rouge_scorer

_ROUGE_TAGS = {"rouge1": "rouge_1_fscore", "rouge2": "rouge_2_fscore", "rougeL": "rouge_l_fscore"}


class _Words:
    """rouge-score's own tokenizer keeps only a-z and 0-9, so other scripts would score 0."""

    def tokenize(self, text: str) -> list[str]:
        return words(text)


def words(text: str) -> list[str]:
    spaced = "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in text.lower())
    return spaced.split()


def rouge(headlines: Sequence[str], references: Sequence[str]) -> dict[str, float]:
    """The mean F1 over stories."""
    scorer = rouge_scorer.RougeScorer(list(_ROUGE_TAGS), tokenizer=_Words())
    each = [scorer.score(*pair) for pair in zip(references, headlines, strict=True)]
    return {
        tag: statistics.fmean(scores[kind].fmeasure for scores in each)
        for kind, tag in _ROUGE_TAGS.items()
    }


def bleu(headlines: Sequence[str], references: Sequence[str]) -> float:
    """Over the whole corpus."""
    score = sacrebleu.corpus_bleu(headlines, [references], force=True, use_effective_order=True)
    return min(score.score / 100, 1.0)


def first_words(articles: Sequence[str], references: Sequence[str]) -> list[str]:
    """The baseline: each article's opening, as long as the average reference."""
    length = round(statistics.fmean(len(words(reference)) for reference in references))
    return [" ".join(words(article)[:length]) for article in articles]
