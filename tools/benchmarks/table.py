"""Shows the last lines of several benchmarks, by the name of their work."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

type Results = Mapping[str, Mapping[str, Any]]

_COLUMNS = (
    "Work",
    "Ours",
    "Peer",
    "Best tuned",
    "Ratio",
    "To tuned",
    "Peak share",
    "GB, ours and the peer's",
)


def _rate(result: Mapping[str, Any], name: str) -> str:
    rate = result["per_second"][name]
    digits = 0 if rate >= 20 else 2
    slowest, fastest = (f"{each:,.{digits}f}" for each in result["spread"][name])
    return f"{rate:,.{digits}f} ({slowest}–{fastest})"


def as_markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def markdown(results: Results) -> str:
    rows = []
    for work, result in results.items():
        best = max(result["per_second"].keys() - {"ours"}, key=result["per_second"].get)
        rates = [_rate(result, name) for name in ("ours", "peer", best)]
        ratios = [
            f"**{result['ratio']:.1f}**",
            f"{result['ratio_tuned']:.1f}",
            f"{result['peak_share']:.0%}" if "peak_share" in result else "",
        ]
        memory = ", ".join(f"{result['peak_bytes'][name] / 1e9:.1f}" for name in ("ours", "peer"))
        rows.append([work, *rates, *ratios, memory])
    return as_markdown(_COLUMNS, rows)


def draw(results: Results, path: Path) -> None:
    figure = Figure(figsize=(7, 1.2 + 0.5 * len(results)), layout="constrained")
    axes = figure.add_subplot(xlabel="Speed, as a multiple of the peer's")
    for shift, key, label in ((-0.2, "ratio", "as commonly run"), (0.2, "ratio_tuned", "tuned")):
        places = [number + shift for number in range(len(results))]
        bars = axes.barh(places, [result[key] for result in results.values()], 0.38, label=label)
        axes.bar_label(bars, fmt="%.1f", padding=3)
    axes.axvline(1, color="gray", linewidth=0.8)
    axes.set_yticks(range(len(results)), list(results))
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(title="The peer", frameon=False)
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
