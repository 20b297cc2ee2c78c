"""Times pre-training beside the same objective built from transformers, on the same masked rows.

benchmark --train_data=books.txt --max_seq_length=512 --train_batch_size=4 --model_type=roberta
benchmark --train_data=books.txt --workload=predict
"""

import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from apps.deberta import config, plan
from apps.deberta.batching import Masking
from apps.deberta.plan import Plan
from shared import cli, devices, settings
from shared.benchmark import rounds
from shared.data import text
from shared.data.rows import RowCheck
from shared.data.sources import Source
from shared.run.options import RunOptions
from shared.tf import quiet

_DEFAULTS = {
    "train_data": config.DEMO_DATA["train_data"],
    "model_size": "xsmall",
    "train_batch_size": 16,
    "disentangled_gradients": True,
    "max_position_embeddings": 514,
}
_SCHEDULE = {"learning_rate": 1e-4, "num_warmup_steps": 0, "lr_schedule": "constant"}


def _masked_rows(chosen: Plan, turns: rounds.RoundOptions) -> dict[str, Any]:
    assert chosen.train
    drawn = chosen.train.rows.shuffled(chosen.options.seed, chosen.train.rows.start())
    rows = [row for row, _ in itertools.islice(drawn, turns.all_steps * turns.step_size)]
    masking = Masking(chosen.config)
    return {
        "rows": [[row.ids.tolist(), row.segments.tolist(), row.draw] for row in rows],
        "masks": [[part.tolist() for part in masking.masks(row)] for row in rows],
    }


def _masked_lines(chosen: Plan, source: Source) -> Iterator[tuple[str, list[int]]]:
    """The lines that fit a row, each with its middle word masked."""
    assert chosen.tokenizer
    for file in source.files:
        for _, line in text.lines(file, RowCheck(False)):
            if words := line.split():
                words[len(words) // 2] = "[MASK]"
                ids, _ = chosen.tokenizer.encode_with_masks(" ".join(words))
                if len(ids) <= chosen.config.text.max_seq_length:
                    yield " ".join(words), ids


def _save_tokenizer(chosen: Plan, folder: Path) -> None:
    quiet.import_tensorflow()
    from apps.deberta import exporting

    assert chosen.tokenizer
    exporting.save_tokenizer(chosen.tokenizer, chosen.config.model, folder)


def _save_model(chosen: Plan, folder: Path) -> None:
    quiet.import_tensorflow()
    from apps.deberta import exporting
    from apps.deberta.parameters import parameters
    from shared.tf import weights

    arrays = dict(weights.initial_values(parameters(chosen.config.model), seed=0))
    for role in chosen.config.model.roles:
        exporting.save(chosen.config, arrays, None, role, folder / role)


def main() -> None:
    typed: settings.Values = _DEFAULTS | _SCHEDULE | settings.typed_flags()
    typed.setdefault("electra_objective", typed.get("model_type") != config.ROBERTA)
    turns = settings.build(rounds.RoundOptions, typed).with_update(typed["train_batch_size"])
    source = Source.of(typed["train_data"], "train_data", config.RECORDS)
    with tempfile.TemporaryDirectory() as scratch:
        chosen = plan.make(typed | {"model_dir": f"{scratch}/run"})
        precision = devices.choose_precision(chosen.options.precision, devices.cpu_has_bfloat16())
        folder = Path(scratch)
        work: dict[str, Any] = {
            "settings": chosen.config.values(),
            "roles": chosen.config.model.roles,
            "precision": precision,
        }
        if turns.workload == "preprocess":
            work |= rounds.inputs(source.files)
        elif turns.workload == "predict":
            lines = itertools.cycle(_masked_lines(chosen, source))
            work["lines"] = list(itertools.islice(lines, turns.all_steps * turns.step_size))
        else:
            work |= _masked_rows(chosen, turns)
        _save_tokenizer(chosen, folder)
        if turns.workload != "preprocess":
            _save_model(chosen, folder)
        results = rounds.compare(config.APP, turns, folder, work)
    rounds.print_summary(results, turns, "tokens", precision=precision)


if __name__ == "__main__":
    settings.define_flags(rounds.RoundOptions)
    settings.define_flags(RunOptions, only=["train_data", "precision"], defaults=_DEFAULTS)
    settings.define_flags(config.Model, defaults=_DEFAULTS)
    settings.define_flags(config.Text, only=["max_seq_length", "vocab_file"])
    dropouts = ["hidden_dropout_prob", "attention_probs_dropout_prob"]
    settings.define_flags(config.Objective, only=dropouts)
    settings.define_flags(config.Training, only=["train_batch_size"], defaults=_DEFAULTS)
    cli.run(main)
