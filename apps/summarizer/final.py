"""The folder to deploy: a checkpoint's model files, with its scores and a model card."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from apps.summarizer import config, pretrained
from shared import hub, settings
from shared.run.folder import RunFolder
from shared.storage import files

_METRICS = "metrics.json"


def check(outputs: Sequence[str], tokenizer_files: Iterable[str]) -> None:
    """Finds, before training, what would stop `publish` after it."""
    names = ["README.md", "model.safetensors", pretrained.CONFIG, pretrained.GENERATION_CONFIG]
    for output in outputs:
        files.refuse_clashes(output, _METRICS, [*names, *tokenizer_files])


def publish(
    folder: RunFolder, checkpoint: str, outputs: Sequence[str], typed: Mapping[str, Any] = {}
) -> None:
    """`typed` may change the generation settings."""
    step, local = pretrained.of_checkpoint(folder, checkpoint)
    run = folder.described(config.APP)["settings"]
    generation = settings.build(config.Generation, {**run, **typed})
    metrics = _metrics(folder, step, run)
    for output in outputs:
        with files.output_folder(output, last=_METRICS) as scratch:
            for file in local.iterdir():
                if file.is_file() and file.name not in ("manifest.json", "pending.json"):
                    (scratch / file.name).symlink_to(file)
            saved = files.read_json(str(local / pretrained.GENERATION_CONFIG))
            files.write_json(
                str(scratch / pretrained.GENERATION_CONFIG), generation.applied_to(saved)
            )
            (scratch / "README.md").write_text(card(run, metrics), encoding="utf-8")
            files.write_json(str(scratch / _METRICS), metrics)


def _metrics(folder: RunFolder, step: int, run: Mapping[str, Any]) -> dict[str, Any]:
    """With the keys that the original writes, which deployment reads."""
    metrics = {"step": step, "epoch": step / run["steps_per_epoch"]}
    if rows := [row for row in folder.history() if row["step"] <= step]:
        metrics["train_loss"] = rows[-1]["loss"]
    if scores := folder.evaluations().get(step, {}).get("scores"):
        examples, seconds = scores["eval_examples"], scores["eval_runtime"]
        batches = -(-examples // (run["batch_size"] * run["processes"]))
        metrics |= scores
        metrics["eval_samples_per_second"] = examples / seconds
        metrics["eval_steps_per_second"] = batches / seconds
    return metrics


def _literal(value: Any) -> str:
    """A JSON value, which is also Python and YAML, with nothing that Markdown or HTML acts on."""
    text = json.dumps(value, ensure_ascii=False)
    return re.sub("[`<>|&\u2028\u2029]", lambda found: f"\\u{ord(found[0]):04x}", text)


def card(run: Mapping[str, Any], metrics: Mapping[str, Any]) -> str:
    pages = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True)
    pages.filters["literal"] = _literal
    template = pages.from_string(Path(__file__).with_name("card.md.jinja").read_text())
    base = run["init_checkpoint"]
    # The card may be published, so it names no private path.
    on_hub = bool(base) and hub.is_hub_name(base)
    return template.render(
        run=run, metrics=metrics, on_hub=on_hub, base=base if on_hub else base.split("/")[-1]
    )
