"""Small synthetic inputs that several tests share."""

import json
import random
import string

WORDS = [
    "the",
    "city",
    "won",
    "lost",
    "a",
    "new",
    "bridge",
    "river",
    "team",
    "vote",
    "storm",
    "opens",
    "closed",
    "market",
    "école",
    "οδος",
    "北",
    "京",
]
PIECES = [
    "[PAD]",
    *("[unused]", "[UNK]", "[CLS]", "[SEP]"),
    *dict.fromkeys([*WORDS, "ecole", *"tsaeo.,-'"]),
    *(f"##{piece}" for piece in [*string.ascii_lowercase[:8], "s", "ed", ",", "."]),
]
AWKWARD = [
    "The city WON, a bridge-vote's closed.",
    "ÉCOLE\u00a0écoles ΟΔΟΣ ΟΔΟΣ. 北京won\tlost\r\nriver\u2028team",
    "zero\u200bwidth the\x00 \ue000 \ufffd city 😀 [SEP] İ 한국",
    "a" * 101 + " " + "a" * 401 + " " + "a" * 100,
]
SIZES = {
    "vocab_size": len(PIECES),
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_decoder_layers": 2,
    "num_attention_heads": 2,
    "num_decoder_attn_heads": 2,
    "intermediate_size": 24,
    "decoder_intermediate_size": 24,
    "max_position_embeddings": 40,
    "start_token_id": 3,
    "end_token_id": 4,
    "len_title": 8,
    "len_passage": 24,
}


def sentence(draw, most):
    return " ".join(draw.choices(WORDS, k=draw.randint(1, most)))


def raw_stories(count, seed=0):
    """With 1 to 5 articles in turn. Some titles and articles are past the limits."""
    draw = random.Random(seed)
    return [
        {"title": sentence(draw, 8), "articles": [sentence(draw, 30) for _ in range(1 + n % 5)]}
        for n in range(count)
    ]


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def write_vocabulary(folder):
    (folder / "vocab.txt").write_text("\n".join(PIECES) + "\n")
    return folder / "vocab.txt"


def write_crawl(folder):
    draw, stories = random.Random(1), []
    (folder / "crawl/site").mkdir(parents=True)
    for number, story in enumerate(raw_stories(10) + [{"title": "won", "articles": AWKWARD * 2}]):
        urls = ["https://example.org/never-crawled"]
        for index, text in enumerate(story["articles"]):
            url = f"example.org/{number}/a b{index}"
            article = {
                "url": f"http://{url}?from=feed",
                "title": sentence(draw, 20),
                "maintext": text,
            }
            (folder / f"crawl/site/{number}-{index}.json").write_text(json.dumps(article))
            urls.append("https://" + url.replace(" ", "%20"))
        stories.append({"label": story["title"], "urls": urls})
    stories.insert(3, {"label": "lost", "urls": ["https://example.org/gone"]})
    for split in ("train", "valid", "test"):
        (folder / f"{split}.json").write_text(json.dumps(stories))
