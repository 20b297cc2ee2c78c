import json
import tempfile
import uuid
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from shared.checkpoints.store import CheckpointStore, Damaged
from shared.errors import UserError
from shared.storage import disk, files, gcs

pytest_plugins = ["tests.gcs.fixtures"]


class Crash(BaseException):
    pass


def contents(step):
    return {"weights": b"weights %d" % step, "nested/state": b"state %d" % step}


def save(store, step, scratch):
    """As a trainer does: straight into a local store, or through one into a bucket."""
    written = Path(tempfile.mkdtemp(dir=scratch))
    for name, content in contents(step).items():
        files.write_bytes(str(written / name), content)
    if files.is_remote(store.root):
        local = CheckpointStore(tempfile.mkdtemp(dir=scratch))
        local.commit(step, written)
        store.copy_from(local, step, lambda: None)
    else:
        store.commit(step, written)


def crashing(root, after):
    """Lets `after` changes to `root` through, and then crashes."""
    left = [after]

    def counted(real, path_at):
        def call(*arguments, **named):
            if str(arguments[path_at]).startswith(root):
                left[0] -= 1
                if left[0] < 0:
                    raise Crash
            return real(*arguments, **named)

        return call

    backend = gcs if files.is_remote(root) else disk
    changes = (
        {"write_bytes": 0, "put": 1, "remove": 0} if backend is gcs else {"move": 1, "remove": 0}
    )
    return mock.patch.multiple(
        backend, **{n: counted(getattr(backend, n), at) for n, at in changes.items()}
    )


class Trainer(RuleBasedStateMachine):
    """Saves, prunes, crashes and meets damage. `good` is what is known to be whole."""

    def __init__(self, root, scratch):
        super().__init__()
        self.root, self.scratch = f"{root}/{uuid.uuid4().hex}", scratch
        self.store, self.step = CheckpointStore(self.root), 0
        self.good, self.foreign, self.ever_saved = set(), set(), False

    def restart(self):
        self.store = CheckpointStore(self.root)
        self.store.clear_unfinished()
        assert not [name for name in files.find(self.root) if name.endswith("pending.json")]
        try:
            resumed = self.store.newest()
        except UserError:
            assert not self.good
            return
        assert (resumed or 0) >= max(self.good, default=0)
        assert resumed or not self.ever_saved
        if resumed:
            self.good.add(resumed)
            self.ever_saved = True
            local = self.store.fetch(resumed)
            assert {name: (local / name).read_bytes() for name in contents(0)} == contents(resumed)
        self.step = resumed or 0

    @rule(keep=st.integers(1, 3), crash_after=st.one_of(st.just(999), st.integers(0, 14)))
    def save_and_prune(self, keep, crash_after):
        self.step += 1
        try:
            with crashing(self.root, crash_after):
                save(self.store, self.step, self.scratch)
                self.ever_saved = True
                self.good = {step for step in self.good | {self.step} if step > self.step - keep}
                self.store.prune(keep)
            assert len(list(CheckpointStore(self.root).intact_steps())) <= keep
        except Crash:
            self.restart()

    @precondition(lambda self: self.good)
    @rule(data=st.data(), name=st.sampled_from(["weights", "nested/state", "manifest.json"]))
    def damage(self, data, name):
        step = data.draw(st.sampled_from(sorted(self.good)))
        path = self.store.path(step, name)
        content = files.read_bytes(path)
        spoiled = data.draw(
            st.sampled_from([None, content[:3], bytes([content[0] ^ 1]) + content[1:]])
        )
        files.remove(path) if spoiled is None else files.write_bytes(path, spoiled)
        self.good.remove(step)
        with pytest.raises(Damaged, match=f"checkpoint-{step}/{name}"):
            self.store.verify(step)
        self.restart()

    @rule()
    def user_adds_a_file(self):
        self.foreign.add(path := self.store.path(self.step, "notes.txt"))
        files.write_bytes(path, b"mine")

    @invariant()
    def nothing_of_value_is_lost(self):
        for step in self.good:
            self.store.verify(step)
        assert self.foreign <= {file.path for file in files.find(self.root).values()}


@pytest.mark.parametrize("place", ["disk", "bucket"])
def test_saves_crashes_and_prunes(place, tmp_path, bucket):
    root, examples = (str(tmp_path / "runs"), 40) if place == "disk" else (bucket, 8)
    limits = settings(max_examples=examples, stateful_step_count=12)
    run_state_machine_as_test(lambda: Trainer(root, tmp_path), settings=limits)


def test_pruning_spares_what_it_is_told_to_and_leaves_no_folders(tmp_path):
    store = CheckpointStore(str(tmp_path / "run"))
    for step in range(1, 6):
        save(store, step, tmp_path)
    store.prune(0)
    assert store.steps() == [1, 2, 3, 4, 5]
    store.prune(2, spare=[1])
    assert sorted(path.name for path in (tmp_path / "run").glob("check*")) == [
        f"checkpoint-{step}" for step in (1, 4, 5)
    ]


def test_damaged_checkpoints_do_not_count_as_kept(tmp_path):
    store = CheckpointStore(str(tmp_path / "run"))
    for step in (1, 2, 3):
        save(store, step, tmp_path)
    for step in (2, 3):
        files.remove(store.path(step, "weights"))
    assert store.newest() == 1
    store.prune(1)
    assert CheckpointStore(store.root).newest() == 1


def test_a_newer_format_is_refused_and_not_taken_for_damage(tmp_path):
    store = CheckpointStore(str(tmp_path / "run"))
    for step in (1, 2):
        save(store, step, tmp_path)
    manifest = Path(store.path(2, "manifest.json"))
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    with pytest.raises(UserError, match="format version 99"):
        store.newest()
