"""A trained model, rebuilt from its run folder alone."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from apps.nhnet import beam_search, config, vocabulary
from apps.nhnet.batching import Articles
from apps.nhnet.config import Config
from apps.nhnet.model import Network
from apps.nhnet.parameters import parameters
from apps.nhnet.vocabulary import Tokenizer, Vocabulary
from shared.log import log
from shared.run import description
from shared.run.folder import RunFolder
from shared.run.options import CheckpointOptions
from shared.tf import weights
from shared.tf.weights import Variables, Weights


@dataclasses.dataclass(frozen=True)
class Trained:
    config: Config
    tokenizer: Tokenizer
    variables: Variables

    @classmethod
    def load(cls, options: CheckpointOptions, typed: Mapping[str, Any]) -> Trained:
        """`typed` may change the beam search."""
        folder = RunFolder(options.model_dir)
        chosen = Config.of({**folder.described(config.APP)["settings"], **typed})
        words = Vocabulary.load(folder.file(vocabulary.FILE))
        description.refuse_changed_asset(folder, vocabulary.FILE, words.content)
        variables, name = weights.zeros(parameters(chosen.model)), weights.MODEL_FILE
        step, _ = folder.load(
            options.checkpoint, lambda local: weights.load(variables, local / name), only=name
        )
        log.info("Using checkpoint-%d of %s.", step, folder.path)
        tokenizer = Tokenizer(words, chosen.text.do_lower_case, chosen.text.tokenization)
        return cls(chosen, tokenizer, variables)

    def write(self, articles: Articles, dtype: tf.DType) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Each story's headline ids [B, T], its score [B], and its articles' votes [B, A]."""
        network = Network(self.config, Weights.of(self.variables, dtype))
        memory = network.read(articles, network.words(articles.ids))
        found = beam_search.search(network, memory, self.config.beams, self.config.text.len_title)
        return *found, memory.votes
