"""Stories as the arrays that the model reads, with no padding in the flat token lists.

B stories of up to A articles. N article tokens, at most L of them in a story. M headline tokens.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from apps.nhnet.stories import Passage, Story
from shared.data import packing
from shared.data.packing import Capacity, Rows


class Articles(NamedTuple):
    ids: Any  # [N]
    positions: Any  # [N]
    segments: Any  # [N]
    rows: Rows  # Articles packed into rows, for the encoder.
    story_rows: Rows  # A row for each story, for cross-attention.
    owners: Any  # [B, L] the article of each slot of story_rows; -1 where none may be attended to
    first_tokens: Any  # [B, A] where each article's [CLS] is in the flat list
    present: Any  # [B, A]


class Headlines(NamedTuple):
    ids: Any  # [M] what the decoder reads
    positions: Any  # [M]
    labels: Any  # [M] the next id; the pad id where there is none
    rows: Rows  # A row for each story.


class Batch(NamedTuple):
    articles: Articles
    headlines: Headlines


def articles(
    stories: Sequence[Sequence[Passage]], slots: int, pad_id: int, capacity: Capacity | None = None
) -> Articles:
    passages = [passage for story in stories for passage in story]
    lengths = [len(passage.ids) for passage in passages]
    rows = packing.pack(lengths, capacity)
    tokens = len(rows.places)
    shape = (capacity.examples, min(slots * capacity.width, tokens)) if capacity else None
    story_lengths = [sum(len(passage.ids) for passage in story) for story in stories]
    story_rows = packing.one_per_row(story_lengths, tokens, shape)

    owners = np.full(story_rows.slots.shape, -1, np.int32)
    first_tokens = np.zeros((len(owners), slots), np.int32)
    present = np.zeros((len(owners), slots), bool)
    for index, story in enumerate(stories):
        column = 0
        for number, passage in enumerate(story):
            end = column + len(passage.ids)
            owners[index, column:end] = np.where(passage.ids == pad_id, -1, number)
            first_tokens[index, number] = story_rows.slots[index, column]
            present[index, number] = True
            column = end
    return Articles(
        packing.flatten([passage.ids for passage in passages], tokens),
        packing.flatten([np.arange(length) for length in lengths], tokens),
        packing.flatten([passage.segments for passage in passages], tokens),
        rows,
        story_rows,
        owners,
        first_tokens,
        present,
    )


def batch(
    stories: Sequence[Story], slots: int, len_title: int, pad_id: int, capacity: Capacity | None
) -> Batch:
    # The last token of a title is only ever a label, so the decoder does not read it.
    lengths = [len(story.title) - 1 for story in stories]
    shape = (capacity.examples, len_title - 1) if capacity else None
    tokens = shape[0] * shape[1] if shape else packing.token_count(lengths)
    headlines = Headlines(
        packing.flatten([story.title[:-1] for story in stories], tokens),
        packing.flatten([np.arange(length) for length in lengths], tokens),
        packing.flatten([story.title[1:] for story in stories], tokens, filler=pad_id),
        packing.one_per_row(lengths, tokens, shape),
    )
    return Batch(
        articles([story.articles for story in stories], slots, pad_id, capacity), headlines
    )
