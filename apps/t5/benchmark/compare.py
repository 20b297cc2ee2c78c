"""Times fine-tuning beside stock t5.models.MtfModel and transformers' T5, on the same updates.

benchmark --train_data=train.tsv --turn_separator=" | " --batch_size=4
benchmark --train_data=train.tsv --turn_separator=" | " --workload=evaluate --out_len=64
"""

import itertools
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from apps.t5 import config, data, examples, hugging_face, plan, vocabulary
from apps.t5.config import Config
from apps.t5.examples import Example
from apps.t5.state import State
from apps.t5.vocabulary import Vocabulary
from shared import cli, devices, settings
from shared.benchmark import rounds
from shared.data import prepared
from shared.data.sources import Source
from shared.run.options import RunOptions
from shared.tf import quiet

_DEFAULTS = {"train_data": config.DEMO_DATA["train_data"], "batch_size": 4}


def _programs(turns: rounds.RoundOptions) -> dict[str, str]:
    """MtfModel pads every prompt to in_len when it decodes, so there transformers is the peer."""
    programs = rounds.usual_programs(turns)
    if turns.workload in ("train", "preprocess"):
        programs |= {"peer": "stock", "tuned": "stock"}
    return programs | ({"torch": "peer"} if turns.trains else {})


def _rows(
    source: Source, chosen: Config, words: Vocabulary, seed: int, turns: rounds.RoundOptions
) -> list[Sequence[Example]]:
    dataset = data.load(source, "train", chosen, words, False).examples
    drawn = (example for example, _ in dataset.shuffled(seed, dataset.start()))
    packed = examples.packed(drawn, chosen.text, lambda e: e) if turns.trains else zip(drawn)
    # One step more than is timed, so that no contender wraps around within the last.
    return list(itertools.islice(packed, (turns.all_steps + 1) * turns.step_size))


def _save_model(
    chosen: Config, words: Vocabulary, state: State, folder: Path, trains: bool
) -> None:
    hugging_face.save(chosen, words, state.weights, folder)
    if trains:
        quiet.import_tensorflow()
        from apps.t5 import mesh_folder

        mesh_folder.save(chosen, words, state, folder)


def main() -> None:
    values = _DEFAULTS | settings.typed_flags()
    run = settings.build(RunOptions, values)
    source, initial = Source.of(run.train_data, "train_data", "train"), plan.open_initial(values)
    assert initial
    chosen, words = Config.of(plan.derive(values, initial, source) | values), initial.words("")
    turns = settings.build(rounds.RoundOptions, values).with_update(chosen.training.batch_size)
    work: dict[str, Any] = {
        "settings": chosen.values()
        | {"tokens_per_microbatch": values.get("tokens_per_microbatch")},
        "precision": devices.choose_precision(run.precision, devices.cpu_has_bfloat16()),
    }
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if turns.workload == "preprocess":
            work |= rounds.inputs(source.files)
            (folder / vocabulary.FILE).write_bytes(words.content)
        else:
            rows = _rows(source, chosen, words, run.seed, turns)
            work["rows"] = [[[e.inputs.tolist(), e.targets.tolist()] for e in row] for row in rows]
            _save_model(chosen, words, initial.state_for(chosen.model, words), folder, turns.trains)
            if turns.trains:
                prepared.deal((e.record() for row in rows for e in row), [folder / "records"])
        results = rounds.compare(config.APP, turns, folder, work, _programs(turns))
    unit = "tokens" if turns.trains else "prompts"
    rounds.print_summary(results, turns, unit, precision=work["precision"])


if __name__ == "__main__":
    settings.define_flags(rounds.RoundOptions)
    only = ["train_data", "init_checkpoint", "precision", "seed"]
    settings.define_flags(RunOptions, only=only, defaults=_DEFAULTS)
    settings.define_flags(config.Text)
    settings.define_flags(
        config.Training, only=["model_size", "batch_size", "dropout", "z_loss"], defaults=_DEFAULTS
    )
    settings.define_flags(config.Devices, only=["tokens_per_microbatch"])
    cli.run(main)
