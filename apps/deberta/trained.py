"""A trained model, rebuilt from its run folder alone."""

import dataclasses

from apps.deberta import config, origin, tokenizer
from apps.deberta.config import Config
from apps.deberta.exporting import Arrays
from apps.deberta.tokenizer import Tokenizer
from shared.log import log
from shared.run.folder import RunFolder
from shared.run.options import CheckpointOptions
from shared.tf import weights


@dataclasses.dataclass(frozen=True)
class Trained:
    config: Config
    tokenizer: Tokenizer | None
    arrays: Arrays

    @classmethod
    def load(cls, options: CheckpointOptions, vocab_file: str) -> "Trained":
        folder, named = origin.find_run(options.model_dir) or (RunFolder(options.model_dir), "")
        chosen = Config.of(folder.described(config.APP)["settings"])
        name, checkpoint = weights.MODEL_FILE, named if named.isdigit() else options.checkpoint
        step, arrays = folder.load(checkpoint, lambda local: weights.read(local / name), only=name)
        log.info("Using checkpoint-%d of %s.", step, folder.path)
        if RunFolder(folder.file("phase2")).description():
            log.warning("This is phase 1. Phase 2 is in %s.", folder.file("phase2"))
        words = tokenizer.at(folder.path) or (tokenizer.load(vocab_file) if vocab_file else None)
        return cls(chosen, words, arrays)
