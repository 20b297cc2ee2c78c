"""Runs the original code on a folder of test inputs, and leaves its results there."""

import json
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from official.nlp.tools import tokenization
from official.projects.nhnet import models, optimizer, raw_data_processor, trainer

from apps.nhnet.benchmark import original
from apps.nhnet.tests import samples


def preprocess(folder):
    vocabulary = str(folder / "vocab.txt")
    for titles in (False, True):
        processor = raw_data_processor.RawDataProcessor(vocabulary, True, 8, 24, 5, titles, True)
        processor.read_crawled_articles(str(folder / "crawl"))
        shards = [str(folder / f"peer-{titles}-{number}") for number in range(2)]
        processor.generate_examples(str(folder / "train.json"), shards)
    standard = tokenization.FullTokenizer(vocabulary)
    # Hugging Face's limit for a word, which the pretrained BERTs' users get.
    standard.wordpiece_tokenizer.max_input_chars_per_word = 100
    ids = [standard.convert_tokens_to_ids(standard.tokenize(text)) for text in samples.AWKWARD]
    (folder / "standard_ids.json").write_text(json.dumps(ids))


def run_model(folder, settings):
    kind, params = settings["model_type"], original.params(settings)
    [batch] = original.batches(str(folder / "ours"), 10, params)
    model = models.create_model(kind, params)
    model(batch, mode="train")
    draw = np.random.default_rng(0)
    # Biases and norms too, so that mixing any two weights up shows.
    for variable in model.trainable_variables:
        variable.assign(("gamma" in variable.name) + draw.normal(0, 0.25, variable.shape))
    model.decoder_layer.embedding_postprocessor.output_layer_norm.gamma.assign_add([3.0] * 16)
    # Makes the end token likely enough for some beams to end, and others not to.
    ending = model.decoder_layer.embedding_lookup.embeddings[params.end_token_id]
    share = 0.15 if kind == "nhnet" else 0.03
    while np.mean(model(batch, mode="train")[1] == params.end_token_id) < share:
        model.decoder_layer.decoder.layers[-1].output_layer_norm.beta.assign_add(0.1 * ending)

    def save(name, **roots):
        tf.train.Checkpoint(**roots).write(str(folder / f"{kind}-{name}"))

    save("start", model=model)
    save("bert-model", model=model.bert_layer)
    save("bert-encoder", encoder=model.bert_layer)
    with tf.GradientTape() as tape:
        logits = model(batch, mode="train")[0]
        labels = models.remove_sos_from_seq(batch["target_ids"], 0)
        loss = trainer.transformer_metrics.transformer_loss(logits, labels, 0.1, params.vocab_size)
    variables = model.trainable_variables
    gradients = tape.gradient(loss, variables, unconnected_gradients="zero")
    results = {"logits": logits, "labels": labels, "loss": loss}
    for size in (1, 4):
        params.override({"beam_size": size})
        beams, scores = model(batch, mode="predict")
        results |= {f"beams{size}": beams[:, 0], f"scores{size}": scores[:, 0]}
    np.savez(folder / f"{kind}.npz", **results)

    start = [variable.numpy() for variable in variables]
    for variable, gradient in zip(variables, gradients, strict=True):
        variable.assign(tf.convert_to_tensor(gradient))
    save("gradients", model=model)
    for variable, value in zip(variables, start, strict=True):
        variable.assign(value)

    stepper = trainer.Trainer(model, params)
    stepper.compile(optimizer=optimizer.create_optimizer(params))
    for _ in range(4):
        stepper.train_step(batch)
    save("trained", model=model, optimizer=stepper.optimizer)


if __name__ == "__main__":
    inputs = Path(sys.argv[1])
    preprocess(inputs)
    for model_type in ("nhnet", "bert2bert"):
        run_model(inputs, json.loads(sys.argv[2]) | {"model_type": model_type})
