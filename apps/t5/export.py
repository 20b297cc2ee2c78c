"""Writes a model for use elsewhere.

  export --model_dir=runs/t5 --output_dir=my-t5 --format=transformers
  export -dir runs/t5 -out exports -name chat -temperature 0.9

transformers: for AutoModelForSeq2SeqLM. mesh: a folder that t5.models.MtfModel loads.
saved_model: strings in and out, for TensorFlow Serving; the original's flags mean this one.
"""

import dataclasses
import shutil
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from apps.t5 import config
from shared import cli, settings
from shared.log import log
from shared.run import options
from shared.settings import setting
from shared.storage import files
from shared.tf import quiet

if TYPE_CHECKING:
    from apps.t5.pretrained import Trained

# The file that marks each format's output as complete.
_FORMATS = {"transformers": "config.json", "mesh": "checkpoint", "saved_model": "saved_model.pb"}


@dataclasses.dataclass(frozen=True)
class Export:
    format: str = setting("transformers", "What to write.", choices=tuple(_FORMATS))
    dir: str = setting("", "The original's name for --model_dir.")
    out: str = setting("export", "With -name, the original's --output_dir: OUT/NAME.")
    name: str = setting("model", "See -out.")
    batch_size: int = setting(1, "The most prompts that the SavedModel takes at once.", minimum=1)


def _saved_model(trained: "Trained", rules: config.Decoding, batch_size: int, folder: Path) -> None:
    from apps.t5 import library, mesh_folder

    with tempfile.TemporaryDirectory() as scratch:
        mesh_folder.save(trained.config, trained.vocabulary, trained.state, Path(scratch))
        written = library.model(scratch, trained.config, batch_size).export(
            f"{scratch}/export",
            beam_size=rules.beam_size,
            temperature=rules.temperature,
            keep_top_k=rules.keep_top_k or -1,
            vocabulary=library.library_vocabulary(scratch),
        )
        shutil.copytree(written.decode(), folder, dirs_exist_ok=True)


def main() -> None:
    typed = settings.typed_flags()
    if is_original := bool({"dir", "out", "name"} & typed.keys()):
        sampling = {} if typed.get("beam_size", 1) > 1 else {"temperature": 0.9}
        typed = {"format": "saved_model", "model_dir": typed.get("dir"), **sampling, **typed}
    chosen, output = options.checkpoint_options(typed), settings.build(Export, typed)
    rules = settings.build(config.Decoding, typed)
    default_dir = {"output_dir": f"{output.out}/{output.name}"} if is_original else {}
    output_dir = options.output_dir(default_dir | typed)
    quiet.import_tensorflow()
    from apps.t5 import hugging_face, pretrained

    with files.output_folder(output_dir, last=_FORMATS[output.format]) as folder:
        trained = pretrained.Trained.load(
            chosen.model_dir, chosen.checkpoint, typed.get("vocab", "")
        )
        files.write_json(str(folder / pretrained.TEXT_FILE), settings.flatten(trained.config.text))
        if output.format == "transformers":
            hugging_face.save(trained.config, trained.vocabulary, trained.state.weights, folder)
        elif output.format == "mesh":
            from apps.t5 import mesh_folder

            mesh_folder.save(trained.config, trained.vocabulary, trained.state, folder)
        else:
            _saved_model(trained, rules, output.batch_size, folder)
    log.info("Wrote %s.", output_dir)


if __name__ == "__main__":
    settings.define_flags(options.CheckpointOptions, only=["model_dir", "checkpoint"])
    settings.define_flags(options.Output)
    settings.define_flags(Export)
    only = ["beam_size", "temperature", "keep_top_k"]
    settings.define_flags(config.Decoding, only=only, aliases={"beams": "beam_size"})
    settings.define_flags(config.Training, only=["vocab"])
    cli.run(main)
