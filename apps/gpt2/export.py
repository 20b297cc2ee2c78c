"""Writes a folder that transformers' AutoModelForCausalLM and AutoTokenizer load.

export --model_dir=runs/gpt2-demo --output_dir=my-gpt2
"""

from absl import flags

from shared import settings, spelling
from shared.log import log
from shared.run import options
from shared.storage import files
from shared.tf import quiet

_VOCAB = flags.DEFINE_string("vocab", "", "Of an original model. Default: data/bpe_model.model.")


def main() -> None:
    typed = settings.typed_flags()
    chosen = options.checkpoint_options(typed)
    output_dir = options.output_dir(typed)
    quiet.import_tensorflow()
    from apps.gpt2 import hugging_face
    from apps.gpt2.trained import Trained

    with files.output_folder(output_dir, last=hugging_face.CONFIG_FILE) as folder:
        hugging_face.save(Trained.load(chosen, _VOCAB.value, ""), folder)
    log.info("Wrote %s.", output_dir)


if __name__ == "__main__":
    settings.define_flags(options.Output)
    settings.define_flags(options.CheckpointOptions, only=["model_dir", "checkpoint"])
    spelling.run(main)
