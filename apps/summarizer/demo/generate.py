"""Writes the demo's synthetic delivery notes: generate TRAIN_FILE VALIDATION_FILE.

A note spreads four facts over its sentences, among remarks. Its summary states them in one line.
"""

import itertools
import json
import random
import sys
from pathlib import Path

_GOODS = "apples bricks candles chairs lamps books tyres blankets bottles ropes"
_CARRIERS = "truck train ship plane barge van"
_TOWNS = "Bergen Cork Dakar Fez Graz Izmir Kyoto Leeds Malmo Pune Split Tartu"
# The summary's words, and how a note says the same.
_STATES = {
    "arrived": ("Everything was unloaded this morning.", "The customer has signed for it."),
    "are late": ("Nothing will come before next week.", "A storm has held it up."),
    "were lost": ("Nobody can find the shipment.", "There is no trace of the load."),
    "were damaged": ("Most of the crates are broken.", "Water got into the boxes."),
}
_REMARKS = (
    "The invoice follows by post.",
    "Please call the office with any questions.",
    "Our prices stay the same until spring.",
    "The warehouse closes early on Friday.",
    "Thank you for your patience.",
)


def _note(draw: random.Random, goods: str, carrier: str, town: str, state: str) -> dict[str, str]:
    sentences = [
        draw.choice((f"The order was for {goods}.", f"We packed the {goods} last week.")),
        draw.choice((f"It went by {carrier}.", f"A {carrier} took the load.")),
        draw.choice((f"The address is in {town}.", f"The buyer lives in {town}.")),
        draw.choice(_STATES[state]),
        *draw.sample(_REMARKS, draw.randint(0, 3)),
    ]
    draw.shuffle(sentences)
    summary = f"The {goods} sent to {town} by {carrier} {state}."
    return {"article": " ".join(sentences), "highlights": summary}


def main() -> None:
    draw = random.Random(0)
    facts = list(itertools.product(_GOODS.split(), _CARRIERS.split(), _TOWNS.split(), _STATES))
    # No set of facts is used twice, so every validation summary is new to the model.
    draw.shuffle(facts)
    lines = [json.dumps(_note(draw, *chosen)) + "\n" for chosen in facts]
    train, validation = map(Path, sys.argv[1:])
    train.write_text("".join(lines[:2720]))
    validation.write_text("".join(lines[2720:]))


if __name__ == "__main__":
    main()
