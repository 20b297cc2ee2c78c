"""Loads or builds a seq2seq model, and gives its loss."""

from pathlib import Path
from typing import Any

import torch
import transformers
from torch.nn import functional

from apps.summarizer import kernels, pretrained
from apps.summarizer.batching import IGNORED, Tensors
from apps.summarizer.config import Generation, Scratch, Text
from shared.errors import UserError

Model = Any


def read_config(source: str | Path) -> Any:
    with pretrained.loading(source):
        found = transformers.AutoConfig.from_pretrained(source)
    if not found.is_encoder_decoder:
        raise UserError(f"{source} is a {found.model_type} model, not a seq2seq one like T5.")
    return found


def prefix_of(config: Any) -> str:
    tasks = getattr(config, "task_specific_params", None) or {}
    return tasks.get("summarization", {}).get("prefix") or ""


def check_lengths(config: Any, **lengths: int) -> None:
    most = getattr(config, "max_position_embeddings", None)
    for name, length in lengths.items():
        if most and length > most:
            raise UserError(f"{name} is {length}, but this model has only {most} positions.")


def load(source: str | Path) -> Model:
    with pretrained.loading(source):
        model, report = transformers.AutoModelForSeq2SeqLM.from_pretrained(
            source, dtype=torch.float32, output_loading_info=True
        )
        if missing := sorted(report["missing_keys"]):
            raise ValueError(f"it lacks {len(missing)} weights, such as {missing[0]}")
    return model


def build(sizes: Scratch, vocabulary_size: int, seed: int) -> Model:
    torch.manual_seed(seed)
    config = transformers.T5Config(
        vocab_size=vocabulary_size,
        d_model=sizes.hidden_size,
        d_kv=sizes.hidden_size // 4,
        d_ff=4 * sizes.hidden_size,
        num_layers=sizes.num_layers,
        num_heads=4,
        decoder_start_token_id=0,
    )
    return transformers.AutoModelForSeq2SeqLM.from_config(config, dtype=torch.float32)


def is_plain(model: Model) -> bool:
    """Of a family that `kernels.attention` and `greedy.search` are tested with."""
    return model.config.model_type in ("t5", "bart")


def use_cpu_attention(model: Model) -> None:
    if is_plain(model):
        # T5's two stacks hold copies of the config.
        for module in model.modules():
            if isinstance(module, transformers.PreTrainedModel):
                module.config._attn_implementation = kernels.ATTENTION


def record_input(model: Model, text: Text) -> None:
    """So that the saved folder alone says how to use it. The prefix goes where T5 has its own."""
    model.config.task_specific_params = {"summarization": {"prefix": text.prefix or ""}}
    model.config.document_column = text.document_column


def set_generation(model: Model, generation: Generation) -> None:
    values = generation.applied_to(model.generation_config.to_diff_dict())
    model.generation_config = transformers.GenerationConfig(**values)
    check_lengths(model.config, generation_max_length=values.get("max_new_tokens", 0))


def decoder_inputs(model: Model, part: Tensors) -> Tensors:
    """A model that is given labels shifts them itself, but also computes a loss for nothing."""
    if hasattr(model, "prepare_decoder_input_ids_from_labels"):
        return {"decoder_input_ids": model.prepare_decoder_input_ids_from_labels(part["labels"])}
    return {"labels": part["labels"]}


def summed_loss(model: Model, labels: torch.Tensor, **inputs: Any) -> torch.Tensor:
    """Over the labels, in float32. `model` may be wrapped for several processes."""
    if "decoder_input_ids" not in inputs:
        inputs["labels"] = labels
    logits = model(**inputs, use_cache=False).logits
    return functional.cross_entropy(
        logits.flatten(0, 1).float(), labels.flatten(), ignore_index=IGNORED, reduction="sum"
    )
