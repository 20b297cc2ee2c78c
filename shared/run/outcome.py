"""What a trainer prints at its end."""

from collections.abc import Callable, Mapping

from shared.run.folder import RunFolder
from shared.run.options import RunOptions
from shared.run.results import Sample


def show(
    options: RunOptions,
    lines: Callable[[Sample], Mapping[str, str]],
    count: int,
    advice: str,
    **places: str,
) -> None:
    """The newest `count` samples, each as labelled `lines`, then where things are, and `advice`."""
    folder = RunFolder(options.model_dir)
    if options.evaluates and (evaluations := folder.evaluations()):
        for sample in evaluations[max(evaluations)]["samples"][:count]:
            labelled = lines(Sample(**sample))
            width = max(map(len, labelled)) + 1
            print(
                "",
                *(f"  {label + ':':{width}} {text}" for label, text in labelled.items()),
                sep="\n",
            )
    places["Report"] = folder.file("report.html")
    print("", *(f"{name}: {place}" for name, place in places.items()), sep="\n")
    if advice:
        print(f"\n{advice}")
