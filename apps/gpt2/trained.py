"""A trained model, rebuilt from its folder alone."""

import dataclasses

from apps.gpt2 import pretrained, vocabulary
from apps.gpt2.config import Config
from apps.gpt2.conversion import Arrays
from apps.gpt2.vocabulary import Vocabulary
from shared.run.options import CheckpointOptions
from shared.storage import files

# Where the original's sampler looks. Its checkpoints come without one.
_ORIGINAL_VOCABULARY = "data/bpe_model.model"


@dataclasses.dataclass(frozen=True)
class Trained:
    config: Config
    vocabulary: Vocabulary
    arrays: Arrays

    @classmethod
    def load(cls, options: CheckpointOptions, vocab: str, model_parameters: str) -> Trained:
        found = pretrained.open_source(options.model_dir, options.checkpoint, model_parameters)
        if vocab or not found.vocabulary:
            words = vocabulary.load(vocab or files.resolve(_ORIGINAL_VOCABULARY))
        else:
            words = found.vocabulary
        chosen = Config.of(found.defaults | found.sizes | {"vocab_size": len(words.pieces)})
        found.check_fits(chosen.model, words)
        return cls(chosen, words, found.weights_for(chosen.model))
