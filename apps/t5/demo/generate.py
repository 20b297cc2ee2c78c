"""Writes the demo's synthetic conversations: generate TRAIN_FILE VALIDATION_FILE.

A customer orders at a café. Later replies repeat the order, so they need the earlier turns.
"""

import itertools
import random
import sys
from collections.abc import Iterator
from pathlib import Path

_DRINKS = "tea coffee cocoa lemonade cider milk juice water"
_SIZES = "small medium large"
_FOODS = "muffin scone bagel waffle cookie pretzel sandwich pancake"
_SEATS = "window door garden fireplace counter stairs"


def _rows(draw: random.Random, drink: str, size: str, food: str, seat: str) -> Iterator[str]:
    exchanges = [
        (
            [
                f"Hello, I would like some {drink}.",
                f"Do you have {drink}?",
                f"One {drink}, please.",
            ],
            f"Of course. What size of {drink} would you like?",
        ),
        (
            [f"A {size} one.", f"Make it {size}, please."],
            f"One {size} {drink}. Anything to eat?",
        ),
        (
            [f"A {food}, please.", f"I will have a {food}."],
            f"A {food} goes well with {drink}. Where will you sit?",
        ),
        (
            [f"By the {seat}.", f"Near the {seat}, I think."],
            f"I will bring the {size} {drink} and the {food} to the {seat}.",
        ),
    ]
    turns: list[str] = []
    for wordings, reply in exchanges:
        turns.append(draw.choice(wordings))
        yield f"{'/b'.join(turns)}\t{reply}\n"
        turns.append(reply)


def main() -> None:
    draw = random.Random(0)
    orders = list(itertools.product(*map(str.split, (_DRINKS, _SIZES, _FOODS, _SEATS))))
    # No order is used twice, so the last reply of each validation conversation is new.
    conversations = ["".join(_rows(draw, *order)) for order in draw.sample(orders, 1050)]
    train, validation = map(Path, sys.argv[1:])
    train.write_text("".join(conversations[:1000]))
    validation.write_text("".join(conversations[1000:]))


if __name__ == "__main__":
    main()
