"""report.html: one page that needs no other file, no script and no network."""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2

from shared.run.folder import RunFolder
from shared.storage import files

Points = Sequence[tuple[float, float]]
_MOST_POINTS = 1000


def _chart(title: str, curves: Mapping[str, Points]) -> dict[str, str]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5, 2.9))
    figure.subplots_adjust(left=0.15, right=0.97, top=0.96, bottom=0.17)
    axes = figure.add_subplot(xlabel="step")
    for label, points in curves.items():
        thinned = [*points[: -1 : len(points) // _MOST_POINTS + 1], points[-1]]
        axes.plot(*zip(*thinned, strict=True), "o-" if len(points) < 20 else "-", label=label, ms=4)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    if len(curves) > 1:
        axes.legend(frameon=False, fontsize="small")
    image = io.BytesIO()
    figure.savefig(image, format="svg", metadata=dict.fromkeys(["Creator", "Date"]))
    return {"title": title, "svg": base64.b64encode(image.getvalue()).decode()}


def write(folder: RunFolder) -> None:
    history, evaluations = folder.history(), folder.evaluations()

    def trained(name: str) -> Points:
        return [(row["step"], row[name]) for row in history]

    def scored(name: str) -> Points:
        return [(s, e["scores"][name]) for s, e in evaluations.items() if name in e["scores"]]

    newest = evaluations[max(evaluations)] if evaluations else None
    scores = [
        n for n in (newest or {}).get("scores", ()) if n not in ("eval_loss", "eval_examples")
    ]
    panels = {
        "Loss": {"training": trained("loss"), "evaluation": scored("eval_loss")},
        "Tokens per second": {"": trained("tokens_per_second")},
        "Learning rate": {"": trained("learning_rate")},
    }
    score_charts = [
        _chart(name.removeprefix("eval_"), {"": scored(name)})
        for name in scores
        if len(evaluations) > 1
    ]
    charts = [
        _chart(title, drawn)
        for title, curves in panels.items()
        if (drawn := {label: points for label, points in curves.items() if points})
    ]
    template = Path(__file__).with_name("report.html.jinja").read_text()
    page = jinja2.Template(template, autoescape=True).render(
        run=folder.description(),
        last=history[-1] if history else None,
        charts=charts,
        score_charts=score_charts,
        evaluation=newest,
        evaluated_step=max(evaluations, default=None),
    )
    files.write_bytes(folder.file("report.html"), page.encode(errors="replace"))
