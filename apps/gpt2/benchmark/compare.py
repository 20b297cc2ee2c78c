"""Times GPT-2 beside transformers' own, on the same examples, weights and batches.

benchmark --train_data=books.txt --examples=blocks
benchmark --train_data=books.txt --workload=predict --step_size=8
"""

import dataclasses
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from apps.gpt2 import config, data, plan
from apps.gpt2.config import Config
from apps.gpt2.vocabulary import Vocabulary
from shared import devices, settings, spelling
from shared.benchmark import rounds
from shared.data.sources import Source
from shared.errors import UserError
from shared.run.options import RunOptions
from shared.settings import setting
from shared.tf import quiet

_DEFAULTS = {"train_data": config.DEMO_DATA["train_data"]}
# What the peer's Trainer does.
_TRAINING = {"held_out_percent": 0, "optimizer": "adamw"}


@dataclasses.dataclass(frozen=True)
class Prompts:
    prompt_tokens: int = setting(16, "With predict, the length of a prompt.", minimum=1)
    new_tokens: int = setting(128, "With predict, the tokens added to it.", minimum=1)


def _examples(source: Source, chosen: Config, words: Vocabulary, seed: int) -> Iterator[Any]:
    dataset, _ = data.load(source, chosen, words, False, "training")
    for example, _ in dataset.shuffled(seed, dataset.start()):
        yield [ids.tolist() for ids in example]


def _save_tokenizer(chosen: Config, words: Vocabulary, folder: Path) -> None:
    quiet.import_tensorflow()
    from apps.gpt2 import hugging_face

    hugging_face.save_tokenizer(words, chosen.model.context, folder)


def _save_model(chosen: Config, words: Vocabulary, folder: Path) -> None:
    quiet.import_tensorflow()
    from apps.gpt2 import hugging_face
    from apps.gpt2.parameters import parameters
    from apps.gpt2.trained import Trained
    from shared.tf import weights

    arrays = dict(weights.initial_values(parameters(chosen.model), seed=0))
    hugging_face.save(Trained(chosen, words, arrays), folder)


def main() -> None:
    values = _DEFAULTS | settings.typed_flags()
    run, prompts = settings.build(RunOptions, values), settings.build(Prompts, values)
    source = Source.of(run.train_data, "train_data", data.SPLIT)
    words = plan.choose_vocabulary(values, source, None)
    chosen = Config.of(values | _TRAINING | {"vocab_size": len(words.pieces)})
    turns = settings.build(rounds.RoundOptions, values).with_update(chosen.training.batch_size)
    longest = prompts.prompt_tokens + prompts.new_tokens
    if turns.workload == "predict" and longest > chosen.model.context:
        raise UserError(f"prompt_tokens and new_tokens exceed the context, {chosen.model.context}.")
    work = {
        **settings.flatten(prompts),
        "settings": chosen.values(),
        "precision": devices.choose_precision(run.precision, devices.cpu_has_bfloat16()),
    }
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if turns.workload == "preprocess":
            work |= rounds.inputs(source.files)
            _save_tokenizer(chosen, words, folder)
        else:
            drawn = _examples(source, chosen, words, run.seed)
            work["examples"] = list(itertools.islice(drawn, turns.all_steps * turns.step_size))
            _save_model(chosen, words, folder)
        results = rounds.compare(config.APP, turns, folder, work)
    rounds.print_summary(results, turns, "tokens", precision=work["precision"])


if __name__ == "__main__":
    settings.define_flags(rounds.RoundOptions)
    settings.define_flags(Prompts)
    settings.define_flags(RunOptions, only=["train_data", "precision", "seed"], defaults=_DEFAULTS)
    settings.define_flags(config.Model)
    settings.define_flags(config.Text, only=["examples"])
    settings.define_flags(config.Training, only=["vocab", "batch_size", "dropout"])
    spelling.run(main)
