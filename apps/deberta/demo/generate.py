"""Writes the demo's synthetic market reports: generate TRAIN_FILE VALIDATION_FILE.

Each trade has its own goods, tool and place, so a masked word follows from the others.
"""

import random
import sys
from pathlib import Path

_TRADES = (
    ("baker", "bread", "oven", "bakery"),
    ("smith", "nails", "hammer", "forge"),
    ("potter", "bowls", "wheel", "pottery"),
    ("weaver", "cloth", "loom", "mill"),
    ("farmer", "wheat", "plough", "field"),
    ("fisher", "herring", "net", "harbour"),
    ("printer", "books", "press", "shop"),
    ("miner", "coal", "pick", "mine"),
)
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday")
_SENTENCES = (
    "The {0} sells {1} at the {3}.",
    "On {day} the {0} takes the {2} to the {3}.",
    "Without a {2}, no {0} gets any {1}.",
    "People come to the {3} for {1}, and pay the {0}.",
    "The old {2} of the {0} broke on {day}.",
)


def _report(draw: random.Random) -> str:
    paragraphs = []
    for trade in draw.sample(_TRADES, draw.randint(1, 4)):
        sentences = draw.sample(_SENTENCES, draw.randint(1, 3))
        paragraphs.append(" ".join(sentences).format(*trade, day=draw.choice(_DAYS)) + "\n")
    return "".join(paragraphs)


def main() -> None:
    draw = random.Random(0)
    reports = list(dict.fromkeys(_report(draw) for _ in range(3000)))
    train, validation = map(Path, sys.argv[1:])
    train.write_text("\n".join(reports[200:]))
    validation.write_text("\n".join(reports[:200]))


if __name__ == "__main__":
    main()
