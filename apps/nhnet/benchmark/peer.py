"""The peer's side of the benchmark: tf-models-official's model, steps and preprocessor.

Tuned has oneDNN's bfloat16 rewrite, or else XLA in training.
"""

import statistics
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf
from official.nlp.data import classifier_data_lib
from official.nlp.tools import tokenization
from official.projects.nhnet import evaluation, models, optimizer, raw_data_processor, trainer

from apps.nhnet.benchmark import original
from shared.benchmark import contender
from shared.benchmark.contender import Report, Round, Work

_SHARDS = 20
# convert_single_example logs the examples before this one.
_UNLOGGED = 5


def _train(work: Work, model: Any, params: Any) -> Round:
    stepper = trainer.Trainer(model, params)
    xla = work.is_tuned and work["precision"] != "bfloat16"
    stepper.compile(optimizer=optimizer.create_optimizer(params), jit_compile=xla)
    # What fit() calls for each step.
    step = stepper.make_train_function()
    batches = iter(original.batches(str(work.folder / "stories"), work["step_size"], params))

    def run_round(steps: int) -> Report:
        losses = [float(step(batches)["training_loss"]) for _ in range(steps)]
        return {"work": steps * work["step_size"], "outcome": statistics.fmean(losses)}

    return run_round


def _decoding(
    work: Work, batches: Iterator[Any], read: Callable[[Any], tuple[float, float]]
) -> Round:
    """`read` gives a batch's part of the outcome, and what that is to be divided by."""

    def run_round(steps: int) -> Report:
        parts = [read(next(batches)) for _ in range(steps)]
        total, count = map(sum, zip(*parts, strict=True))
        return {"work": len(parts) * work["step_size"], "outcome": total / count}

    return run_round


def _evaluate(work: Work, model: Any, params: Any) -> Round:
    """The step of its `continuous_eval`, which gives no way to take turns."""
    metrics = evaluation.metrics_v2.MetricLayer(params.vocab_size)

    @tf.function
    def step(inputs: Any) -> Any:
        targets = models.remove_sos_from_seq(inputs["target_ids"], params.pad_token_id)
        logits = metrics([model(inputs, training=False, mode="train")[0], targets])
        loss = trainer.transformer_metrics.transformer_loss(
            logits, targets, params.label_smoothing, params.vocab_size
        )
        return loss, targets, model(inputs, training=False, mode="eval")

    def read(batch: Any) -> tuple[float, float]:
        loss, targets, logits = (output.numpy() for output in step(batch))
        for score in (evaluation.bleu_score, evaluation.rouge_2_fscore, evaluation.rouge_l_fscore):
            score(logits, targets)
        labels = int((targets != params.pad_token_id).sum())
        return float(loss) * labels, labels

    batches = original.batches(str(work.folder / "stories"), work["step_size"], params)
    return _decoding(work, iter(batches), read)


def _tokenized(work: Work, params: Any) -> Iterator[dict[str, tf.Tensor]]:
    """The original predicts only from records, so these are its preprocessor's steps."""
    chosen, is_nhnet = work["settings"], params.get("multi_channel_cross_attention", value=False)
    tokenizer = tokenization.FullTokenizer(str(work.folder / "vocab.txt"), chosen["do_lower_case"])
    slots = len(chosen["passage_list"])
    shape = [-1, slots, params.len_passage] if is_nhnet else [-1, params.len_passage]

    def convert(text: str) -> Any:
        example = classifier_data_lib.InputExample(guid=0, text_a=text, label=0)
        return classifier_data_lib.convert_single_example(
            _UNLOGGED, example, [0], params.len_passage, tokenizer
        )

    take = work.turns(texts + [""] * (slots - len(texts)) for texts in work["articles"])
    while stories := take(1):
        passages = [convert(text) for texts in stories for text in texts]
        yield {
            name: tf.reshape([getattr(passage, name) for passage in passages], shape)
            for name in ("input_ids", "input_mask", "segment_ids")
        }


def _predict(work: Work, model: Any, params: Any) -> Round:
    step = tf.function(lambda inputs: model(inputs, training=False, mode="predict"))

    def read(batch: Any) -> tuple[float, float]:
        best = step(batch)[1][:, 0].numpy()
        return float(best.sum()), len(best)

    return _decoding(work, _tokenized(work, params), read)


def _preprocess(work: Work) -> Round:
    chosen = work["settings"]

    def write(folder: Path) -> int:
        limits = (chosen["len_title"], chosen["len_passage"], len(chosen["passage_list"]))
        processor = raw_data_processor.RawDataProcessor(
            str(work.folder / "vocab.txt"), chosen["do_lower_case"], *limits, False, True
        )
        processor.read_crawled_articles(str(work.folder / "crawl"))
        shards = [str(folder / str(number)) for number in range(_SHARDS)]
        processor.generate_examples(str(work.folder / "train.json"), shards)
        return sum(shard.stat().st_size for shard in folder.iterdir())

    return contender.preprocessing(work, write)


def main(work: Work) -> Round:
    if work["workload"] == "preprocess":
        return _preprocess(work)
    if work.is_tuned and work["precision"] == "bfloat16":
        # Its decoder fails under Keras's mixed_bfloat16 policy, so the graph is rewritten instead.
        tf.config.optimizer.set_experimental_options({"auto_mixed_precision_onednn_bfloat16": True})
    params = original.params(work["settings"])
    model = original.model(params, work["settings"]["model_type"], work.folder)
    tf.train.Checkpoint(model=model).read(str(work.folder / "start")).assert_consumed()
    start = {"train": _train, "evaluate": _evaluate, "predict": _predict}[work["workload"]]
    return start(work, model, params)


if __name__ == "__main__":
    contender.serve(main(Work.read()))
