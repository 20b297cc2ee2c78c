"""Writes the demo's synthetic tales: generate TRAIN_FILE VALIDATION_FILE.

A tale keeps to one traveller, place and thing, so a model gains from reading what came before.
"""

import itertools
import random
import sys
from pathlib import Path

_ANIMALS = "fox heron badger otter raven hare lynx toad beaver owl mole stork"
_PLACES = "mill harbour orchard market bridge meadow tower quarry forest island"
_THINGS = "lantern key map bell kettle ribbon compass drum ladder basket"
_MOODS = "tired curious proud hungry cheerful worried"
_PARAGRAPHS = (
    (
        "One morning a {mood} {animal} set out for the {place}.",
        "Long ago, a {mood} {animal} lived near the {place}.",
        "One day a {mood} {animal} came to the {place}.",
    ),
    (
        "At the {place} the {animal} found a {thing}. Nobody knew whose {thing} it was.",
        "A {thing} lay by the {place}, and the {animal} picked the {thing} up.",
    ),
    (
        '"That {thing} is mine," said the {other}. "Prove it," said the {animal}.',
        'The {other} had lost a {thing}. "Is this your {thing}?" asked the {animal}.',
    ),
    (
        "In the end the {animal} and the {other} shared the {thing}.",
        "So the {other} took the {thing}, and the {animal} left the {place}.",
    ),
)


def _tale(draw: random.Random, pair: tuple[str, str], place: str, thing: str) -> str:
    tale = "".join(draw.choice(wordings) + "\n" for wordings in _PARAGRAPHS)
    mood = draw.choice(_MOODS.split())
    return tale.format(animal=pair[0], other=pair[1], place=place, thing=thing, mood=mood)


def main() -> None:
    draw = random.Random(0)
    pairs = itertools.permutations(_ANIMALS.split(), 2)
    plots = list(itertools.product(pairs, _PLACES.split(), _THINGS.split()))
    # No plot is used twice, so every validation tale is new to the model.
    tales = [_tale(draw, *plot) for plot in draw.sample(plots, 3150)]
    train, validation = map(Path, sys.argv[1:])
    train.write_text("\n".join(tales[:3000]))
    validation.write_text("\n".join(tales[3000:]))


if __name__ == "__main__":
    main()
