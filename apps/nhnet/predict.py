"""Prints a JSON object for each story: its headline, the headline's score, and each article's vote.

echo '{"articles": ["...", "..."]}' | predict --model_dir=runs/nhnet-demo
"""

import json
from typing import Any

from absl import flags

from apps.nhnet import config
from shared import cli, settings
from shared.run import options
from shared.tf import quiet

_INPUT = flags.DEFINE_string("input", "-", "JSON Lines of stories. - is standard input.")
_BATCH_SIZE = flags.DEFINE_integer("batch_size", 32, "Stories to decode at once.", lower_bound=1)
_SKIP = flags.DEFINE_bool("skip_bad_rows", False, "Count and skip unreadable rows.")


def main() -> None:
    typed = settings.typed_flags()
    chosen = options.checkpoint_options(typed)
    quiet.import_tensorflow()
    from apps.nhnet import batching, stories
    from apps.nhnet.trained import Trained
    from apps.nhnet.vocabulary import tidy
    from shared.data import text
    from shared.data.feed import batched
    from shared.data.rows import BadRow, RowCheck, report_left_out
    from shared.tf import runtime
    from shared.tf.options import DeviceOptions
    from shared.tf.step import compile_for_batches

    sources = text.input_files(_INPUT.value)
    dtype = runtime.start(DeviceOptions(), chosen.precision).dtype
    trained = Trained.load(chosen, typed)
    write = compile_for_batches(lambda articles: trained.write(articles, dtype))
    encoder, check = stories.Encoder(trained.tokenizer, trained.config.text), RowCheck(_SKIP.value)
    slots, pad_id = len(trained.config.text.passage_list), trained.config.model.pad_token_id

    def encode(row: dict[str, Any]) -> tuple[int, dict[int, stories.Passage]]:
        texts = stories.raw_articles(row)
        if not (passages := encoder.articles(texts)):
            raise BadRow("no article has any text")
        return len(texts), passages

    rows = (row for source in sources for row in text.json_rows(source, check, encode))
    for group in batched(rows, _BATCH_SIZE.value):
        articles = batching.articles([list(kept.values()) for _, kept in group], slots, pad_id)
        outputs = (output.numpy().tolist() for output in write(articles))
        for (count, kept), ids, score, votes in zip(group, *outputs, strict=True):
            words = trained.tokenizer.vocabulary.words(trained.config.without_markers(ids))
            by_index = dict(zip(kept, votes, strict=False))
            shares = [by_index.get(index, 0.0) for index in range(count)]
            answer = {"headline": tidy(words), "score": score, "votes": shares}
            print(json.dumps(answer, ensure_ascii=False), flush=True)
    report_left_out(check.left_out)
    stories.report_cuts("--input", encoder.counts, trained.config.text)


if __name__ == "__main__":
    settings.define_flags(options.CheckpointOptions)
    settings.define_flags(config.Beams)
    cli.run(main)
