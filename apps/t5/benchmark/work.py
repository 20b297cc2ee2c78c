"""The updates that every contender makes, as compare.py leaves them in a folder."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# Each example's inputs and targets.
Update = list[list[list[int]]]


def read(folder: str) -> tuple[dict[str, Any], Iterator[Update]]:
    work = json.loads(Path(folder, "work.json").read_text())
    rows, size = work["rows"], work["settings"]["batch_size"]
    return work, (
        [e for row in rows[at : at + size] for e in row] for at in range(0, len(rows), size)
    )


def tokens(update: Update) -> int:
    return sum(len(inputs) + len(targets) for inputs, targets in update)
