import gzip
import itertools
import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shared.data import packing, prepared, text, tfrecord
from shared.data.dataset import Position, RecordDataset
from shared.data.feed import Feed
from shared.data.rows import BadRow, RowCheck
from shared.data.sources import Source
from shared.errors import UserError
from shared.storage import files

pytest_plugins = ["tests.gcs.fixtures"]

ROWS = [{"text": "héllo \u2028 😀"}, {"text": "two"}]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS).encode()


def read(path, content, skip=False):
    path.write_bytes(content)
    check = RowCheck(skip)

    def convert(row):
        return {"text": text.text_value(text.field(row, "text"), "text")}

    return list(text.json_rows(files.stat(str(path)), check, convert)), check


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("bom.jsonl", b"\xef\xbb\xbf" + LINES),
        ("crlf.jsonl", LINES.replace(b"\n", b"\r\n")),
        ("cr.jsonl", LINES.replace(b"\n", b"\r")),
        ("blank.jsonl", b"\n" + LINES.replace(b"\n", b"\n \n").rstrip()),
        ("case.jsonl", LINES.replace(b'"text"', b'"extra": 1, "Text"')),
        ("array.json", json.dumps(ROWS, indent=2).encode()),
        ("DATA.JSONL.GZ", gzip.compress(LINES, mtime=0)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_as_people_save_them(tmp_path, name, content):
    assert read(tmp_path / name, content)[0] == ROWS


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"text": "cut of', "not valid JSON"),
        (b'{"text": null}', "null instead of text"),
        (b'{"body": "x"}', r'no "text" field \(found: body\)'),
        ('{"text": "é"}'.encode("latin-1"), "not valid UTF-8"),
        (rb'{"text": "\ud800"}', "not valid UTF-8"),
        (b'{"a":' * 100_000, "nests deeper"),
        (b"3", "expected a JSON object"),
    ],
    ids=range(7),
)
def test_a_bad_line_is_named_or_skipped_and_counted(tmp_path, line, cause):
    with pytest.raises(UserError, match=f"data.jsonl, line 3: .*{cause}"):
        read(tmp_path / "data.jsonl", LINES + line)
    rows, check = read(tmp_path / "data.jsonl", LINES + line, skip=True)
    assert rows == ROWS and check.left_out.total() == 1


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_utf16_is_named_with_or_without_its_mark(tmp_path, encoding):
    (tmp_path / "a.txt").write_text("plain words\n", encoding)
    with pytest.raises(UserError, match="line 1: .*UTF-16"):
        list(text.lines(files.stat(str(tmp_path / "a.txt")), RowCheck(False)))


def test_a_line_past_the_limit_and_a_cut_gzip_are_refused(tmp_path, monkeypatch):
    with pytest.raises(UserError, match="not a whole gzip"):
        read(tmp_path / "cut.gz", gzip.compress(LINES)[:-9])
    monkeypatch.setattr(text, "MAX_LINE_CHARACTERS", 10)
    with pytest.raises(UserError, match="line 1 is longer than 10"):
        read(tmp_path / "long.jsonl", LINES)


def number(record):
    return int(tfrecord.Features(record).integers("n", 10**9)[0])


def write_shards(folder, sizes):
    numbers = itertools.count()
    for shard, size in enumerate(sizes):
        records = (tfrecord.encode({"n": [n]}) for n in itertools.islice(numbers, size))
        files.write_bytes(f"{folder}/{shard:03d}", b"".join(map(tfrecord.frame, records)))
    return list(files.find(str(folder)).values())


def dataset(shards, parse=number, skip=False):
    return RecordDataset(shards, parse, "test", skip)


@given(
    sizes=st.lists(st.integers(0, 6), min_size=1, max_size=7).filter(sum),
    window=st.integers(1, 4),
    stop=st.integers(1, 40),
    seed=st.integers(0, 99),
)
def test_each_epoch_has_each_record_once_and_any_position_resumes(
    tmp_path_factory, sizes, window, stop, seed
):
    data, total = dataset(write_shards(tmp_path_factory.mktemp("shards"), sizes)), sum(sizes)
    drawn = list(itertools.islice(data.shuffled(seed, Position(window)), stop + 2 * total))
    for start in (0, total):
        assert sorted(n for n, _ in drawn[start : start + total]) == list(range(total))
    assert (
        list(itertools.islice(data.shuffled(seed, drawn[stop - 1][1]), 2 * total)) == drawn[stop:]
    )
    assert list(data) == list(range(total))


def test_the_shuffle_is_full_and_differs_by_epoch_and_seed(tmp_path):
    data = dataset(write_shards(tmp_path, [50] * 20))
    first, other = (
        [n for n, _ in itertools.islice(data.shuffled(s, data.start()), 2000)] for s in (0, 1)
    )
    assert len({n // 50 for n in first[:100]}) >= 18
    assert first[:1000] != first[1000:] and first != other


def test_resuming_late_reads_only_what_it_yields(tmp_path):
    parsed = []
    data = dataset(write_shards(tmp_path, [100] * 3), lambda record: parsed.append(1))
    data.check()
    parsed.clear()
    next(data.shuffled(0, Position(128, epoch=100_000, offset=250)))
    assert len(parsed) == 1


def test_a_feed_saves_what_was_taken_and_not_what_was_prefetched(tmp_path):
    data = dataset(write_shards(tmp_path / "data", [7, 6]))
    feed = Feed(data, 0, 5, list, None)
    feed.take(), feed.take()
    feed.save(tmp_path)
    resumed = Feed(data, 0, 5, list, tmp_path)
    assert [resumed.take() for _ in range(4)] == [feed.take() for _ in range(4)]


def test_training_starts_before_all_remote_shards_are_downloaded(bucket, proxy):
    write_shards(bucket, [10] * 40)
    proxy.heal()
    data = dataset(Source.of(bucket, "train_data", "train").files)
    assert data.check() is None
    stream = data.shuffled(0, data.start())
    first = next(stream)[0]
    assert len({request for request in proxy.requests if "alt=media" in request}) <= 9
    assert sorted([first, *(n for n, _ in itertools.islice(stream, 399))]) == list(range(400))


def test_memory_follows_the_window_and_not_the_corpus(tmp_path):
    def peak(shards):
        data = dataset(write_shards(tmp_path / str(shards), [1000] * shards))
        data.check()
        tracemalloc.start()
        for _ in itertools.islice(data.shuffled(0, Position(4)), 9000):
            pass
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(80) < 1.2 * peak(8)


@pytest.mark.parametrize(
    ("spoil", "message", "left"),
    [
        (lambda content: content[:-3], "record 3: the file is truncated", [0, 1]),
        (lambda content: content[:-5] + b"\x07" + content[-4:], "record 3: .*checksum", [0, 1]),
        (
            lambda content: content + tfrecord.frame(b"\xff\xff"),
            "record 4: .*no tf.train",
            [0, 1, 2],
        ),
    ],
)
def test_a_bad_record_is_named_or_skipped(tmp_path, spoil, message, left):
    write_shards(tmp_path, [3])
    (tmp_path / "000").write_bytes(spoil((tmp_path / "000").read_bytes()))
    shards = files.expand(str(tmp_path), "data")
    with pytest.raises(UserError, match=f"000, {message}"):
        dataset(shards).check()
    assert list(dataset(shards, skip=True)) == left


def test_an_id_outside_the_range_is_named():
    with pytest.raises(BadRow, match="ids holds 9, outside the range 0 to 8"):
        tfrecord.Features(tfrecord.encode({"ids": [1, 9]})).integers("ids", 9)


def test_prepared_data_is_built_once_and_again_if_unfinished_or_cut():
    builds = []

    def build(folder):
        builds.append(1)
        (folder / "records").write_bytes(b"whole")
        if len(builds) == 1:
            raise KeyboardInterrupt
        return {"count": 3}

    with pytest.raises(KeyboardInterrupt):
        prepared.cached("recipe", build)
    folder, details = prepared.cached("recipe", build)
    assert (
        prepared.cached("recipe", build)[1]["count"] == details["count"] == 3 and len(builds) == 2
    )
    (folder / "records").write_bytes(b"cut")
    assert (prepared.cached("recipe", build)[0] / "records").read_bytes() == b"whole"


def test_a_new_output_replaces_old_shards_and_a_newer_format_is_refused(tmp_path):
    for names in (["train.tfrecord-a", "train.tfrecord-b"], ["train.tfrecord-c"]):
        with prepared.output(str(tmp_path), {}) as folder:
            for name in (*names, "valid.tfrecord-a"):
                (folder / name).write_bytes(tfrecord.frame(b""))
    source = Source.of(str(tmp_path), "train_data", "train")
    assert [file.path for file in source.files] == [str(tmp_path / "train.tfrecord-c")]
    (tmp_path / "prepared.json").write_text('{"format_version": 99}')
    with pytest.raises(UserError, match="format version 99"):
        _ = source.prepared


@given(st.lists(st.integers(1, 40), min_size=1, max_size=30), st.booleans())
def test_packing_gives_each_token_one_slot_in_order(lengths, fixed):
    rows = packing.pack(lengths, packing.Capacity(0, len(lengths), 40) if fixed else None)
    total, slots = sum(lengths), rows.slots.ravel()
    assert (slots[rows.places[:total]] == np.arange(total)).all()
    assert (rows.places[total:] == slots.size).all() and (slots < total).sum() == total
    owners = np.repeat(np.arange(len(lengths)) + 1, lengths)
    assert (rows.segments.ravel()[rows.places[:total]] == owners).all()
    assert (np.diff(rows.places[:total])[np.diff(owners) == 0] == 1).all()


@given(st.lists(st.lists(st.integers(1, 20), min_size=1, max_size=3), min_size=1, max_size=20))
def test_split_parts_fit_and_lose_nothing(examples):
    capacity = packing.Capacity(len(examples), rows=3, width=20)
    parts = packing.split_to_fit(examples, list, capacity)
    assert sum(parts, []) == examples
    for part in parts:
        assert packing.pack(sum(part, []), capacity).slots.shape == (3, 20)
