"""Continues text.

  predict --model_dir=runs/gpt2-demo --context "One day"
  predict --model_dir=runs/gpt2-demo --input=prompts.txt --seed=1

With --input it prints a JSON object for each line. Without, it prints plain text, as the original.
"""

import json
import os
from collections.abc import Iterable, Iterator

from absl import flags

from apps.gpt2 import config
from shared import settings, spelling
from shared.errors import UserError
from shared.log import log
from shared.run import options
from shared.tf import quiet

_INPUT = flags.DEFINE_string("input", "", "A prompt on each line. - is standard input.")
_CONTEXT = flags.DEFINE_string("context", "sample context", "The prompt, without --input.")
_BATCH_SIZE = flags.DEFINE_integer("batch_size", 16, "Prompts to continue at once.", lower_bound=1)
_SKIP = flags.DEFINE_bool("skip_bad_rows", False, "Count and skip unusable prompts.")
_VOCAB = flags.DEFINE_string("vocab", "", "Of an original model. Default: data/bpe_model.model.")
_MODEL_PARAM = flags.DEFINE_string("model_param", "", "The model_par.json of an original model.")


def main() -> None:
    typed = settings.typed_flags()
    default_dir = "model" if os.path.isdir("model") else f"runs/{config.APP}"
    chosen = options.checkpoint_options({"model_dir": default_dir} | typed)
    rules = settings.build(config.Sampling, typed)
    if "top_p" in typed and not rules.nucleus_sampling:
        log.warning("--top_p has no effect without --nucleus_sampling.")
    if _INPUT.value and _CONTEXT.present:
        raise UserError("Give --input or --context, not both.")
    quiet.import_tensorflow()
    from apps.gpt2 import corpus, sampling
    from apps.gpt2.trained import Trained
    from shared.data import text
    from shared.data.feed import batched
    from shared.data.rows import BadRow, RowCheck, report_left_out
    from shared.tf import runtime, weights
    from shared.tf.options import DeviceOptions

    check = RowCheck(_SKIP.value)
    lines: Iterable[tuple[str, str]] = [("--context", _CONTEXT.value)]
    if _INPUT.value:
        sources = text.input_files(_INPUT.value)
        lines = (line for source in sources for line in text.lines(source, check))
    dtype = runtime.start(DeviceOptions(), chosen.precision).dtype
    trained = Trained.load(chosen, _VOCAB.value, _MODEL_PARAM.value)
    words, model = trained.vocabulary, trained.config.model
    variables = weights.taken_from(trained.arrays, dtype)
    sampler = sampling.Sampler(model, variables, dtype, rules, words.eos_id, frozen=True)

    def prompts() -> Iterator[tuple[str, list[int]]]:
        for place, line in lines:
            with check.row(place):
                cleaned = corpus.clean(line) if trained.config.text.clean_text else line
                ids = [words.bos_id, *words.encode(text.utf8(cleaned))]
                if len(ids) > model.context:
                    raise BadRow(f"{len(ids)} tokens, but the model reads at most {model.context}")
                yield line, ids

    for number, group in enumerate(batched(prompts(), _BATCH_SIZE.value)):
        outputs = sampler([ids for _, ids in group], first=number * _BATCH_SIZE.value)
        for (line, ids), new in zip(group, outputs, strict=True):
            more = sampling.continuation(words, ids, new)
            limit = "seq_len" if len(new) == rules.seq_len else "max_seq_len"
            stop = "end" if new[-1] == words.eos_id else limit
            if _INPUT.value:
                answer = {"prompt": line, "continuation": more, "stopped_by": stop}
                print(json.dumps(answer, ensure_ascii=False), flush=True)
            else:
                print(" ".join((line + more).replace("[SEP]", " ").split()))
    report_left_out(check.left_out)


if __name__ == "__main__":
    settings.define_flags(options.CheckpointOptions, aliases={"model_path": "model_dir"})
    settings.define_flags(config.Sampling)
    spelling.run(main)
