"""Writes the demo's synthetic news stories: generate TRAIN_FILE VALIDATION_FILE.

No article holds its headline: each words the event in its own way and in another order. Some
stories also have an article on another subject, which voting has to outweigh.
"""

import itertools
import json
import random
import sys
from pathlib import Path

_PLACES = "Lisbon Oslo Nairobi Lima Hanoi Dublin Quito Perth Tunis Riga Osaka Accra Porto Turin"
_ACTORS = "engineers students farmers nurses artists sailors teachers volunteers bakers rangers"
_THINGS = "bridge library market museum harbour school garden theatre clinic stadium tower ferry"
# The headline's verb, and how articles word the same event.
_EVENTS = {
    "open": ("celebrated the opening of", "cut the ribbon at", "welcomed the first visitors to"),
    "repair": ("finished mending", "fixed the cracks in", "completed repairs to"),
    "oppose": ("marched against", "signed a petition against", "held a protest over"),
    "fund": ("raised money for", "collected donations for", "paid the bills of"),
    "design": ("drew up plans for", "showed their drawings of", "presented a model of"),
    "save": ("stopped the closure of", "prevented the sale of", "won the fight to keep"),
}
_OPENINGS = (
    "On {day} morning,",
    "After weeks of talk,",
    "According to a statement on {day},",
    "Despite the heavy rain,",
    "As many had expected,",
)
_ASIDES = (
    "More details are expected next week.",
    "A small crowd came to watch.",
    "Traffic was slow for most of the day.",
    "Nobody from the council would comment.",
)
_OTHER_NEWS = (
    "The forecast for {day} is cloudy, with some wind in the evening.",
    "Prices rose a little on {day}, and trading was quiet.",
)
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday")


def _story(
    draw: random.Random, actors: str, verb: str, thing: str, place: str
) -> dict[str, object]:
    def article() -> str:
        opening = draw.choice(_OPENINGS).format(day=draw.choice(_DAYS))
        event = f"{opening} {actors} {draw.choice(_EVENTS[verb])} the {thing} in {place}."
        return " ".join([event, *draw.sample(_ASIDES, draw.randint(0, 1))])

    count = draw.randint(1, 3)
    articles = [article() for _ in range(count)]
    if count > 1 and draw.random() < 0.4:
        articles.append(draw.choice(_OTHER_NEWS).format(day=draw.choice(_DAYS)))
        draw.shuffle(articles)
    return {"title": f"{place} {actors} {verb} {thing}", "articles": articles}


def main() -> None:
    draw = random.Random(0)
    plots = itertools.product(_ACTORS.split(), _EVENTS, _THINGS.split(), _PLACES.split())
    # No plot is used twice, so every validation headline is new to the model.
    lines = [json.dumps(_story(draw, *plot)) + "\n" for plot in draw.sample(list(plots), 4200)]
    train, validation = map(Path, sys.argv[1:])
    train.write_text("".join(lines[:4000]))
    validation.write_text("".join(lines[4000:]))


if __name__ == "__main__":
    main()
