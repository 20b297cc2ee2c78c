"""What must hold in a fresh clone: a first start, a sixth app, and images that repeat."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

SOURCE = Path(os.environ["BUILD_WORKSPACE_DIRECTORY"])
NOBODY = 65534


class Clone:
    def __init__(self, scratch, is_new_user):
        """A new user has an empty cache, and is never root."""
        self.folder, self.cache = scratch / "my projects/trainyard", scratch / ".cache/trainyard"
        subprocess.run(["git", "clone", "-q", SOURCE.as_uri(), self.folder], check=True)
        ours = ("PYTHON", "RUNFILES_", "BUILD_WORK", "TRAINYARD_", "TEST_")
        variables = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        # Without this program's own environment, which the launcher put first.
        variables["PATH"] = variables["PATH"].split(":", 2)[2]
        self._options = {"cwd": self.folder, "env": variables, "text": True}
        if is_new_user:
            variables |= {"HOME": str(scratch), "XDG_CACHE_HOME": str(self.cache.parent)}
            if os.getuid() == 0:
                subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", scratch], check=True)
                variables["USER"] = "nobody"
                self._options |= {"user": NOBODY, "group": NOBODY, "extra_groups": []}

    def start(self, command):
        return subprocess.Popen(
            command.split() if isinstance(command, str) else command,
            stdin=subprocess.DEVNULL,
            start_new_session=True,
            stdout=subprocess.PIPE,
            **self._options,
        )

    def run(self, command):
        process = self.start(command)
        output = process.communicate()[0]
        assert process.returncode == 0, output
        return output

    def image(self, app):
        self.run(f"tools/bazel build //apps/{app}:image")
        return manifest(self.folder / f"bazel-bin/apps/{app}/image")


def manifest(layout):
    digest = json.loads((layout / "index.json").read_text())["manifests"][0]["digest"]
    return json.loads((layout / "blobs" / digest.replace(":", "/")).read_text())


def clone(is_new_user):
    with tempfile.TemporaryDirectory() as scratch:
        made = Clone(Path(scratch), is_new_user)
        yield made
        made.run("tools/clean" if is_new_user else "tools/bazel clean --expunge")
        assert not any(made.cache.glob("toolchains"))


@pytest.fixture(scope="module")
def newcomer():
    yield from clone(is_new_user=True)


@pytest.fixture(scope="module")
def scratch():
    yield from clone(is_new_user=False)


def test_a_newcomer_trains_after_an_interrupted_set_up(newcomer):
    demo = "tools/bazel run //apps/nhnet:trainer -- --mode=train_and_eval"
    first = newcomer.start(demo)
    while not any(newcomer.cache.glob("toolchains/*/bazel/*")):
        assert first.poll() is None
        time.sleep(0.1)
    os.killpg(first.pid, signal.SIGKILL)
    first.wait()
    newcomer.run(demo)
    assert (
        json.loads((newcomer.folder / "runs/nhnet-demo/metrics.json").read_text())["eval_loss"] > 0
    )
    # One app's packages, and no other's.
    assert len(list(newcomer.cache.glob("toolchains/*/environments/*/installed"))) == 1
    newcomer.run("tools/bazel test //apps/nhnet/tests:shared_test //tools/...")


def test_two_clones_and_caches_give_one_image(newcomer, scratch):
    assert newcomer.image("deberta") == scratch.image("deberta")


def test_a_change_reaches_only_its_own_layer_and_app(scratch):
    before = scratch.image("deberta")
    with (scratch.folder / "apps/gpt2/requirements.lock").open("a") as lock:
        lock.write("# Another lock.\n")
    assert scratch.run("tools/affected HEAD") == "gpt2\n"
    assert scratch.image("deberta") == before
    with (scratch.folder / "apps/deberta/model.py").open("a") as source:
        source.write("CHANGED = True\n")
    started = time.monotonic()
    after = scratch.image("deberta")
    print(f"A one-line change took {time.monotonic() - started:.1f} s.")
    assert after["layers"][:2] == before["layers"][:2] and after["layers"][2] != before["layers"][2]
    scratch.run("git checkout .")


def test_a_sixth_app_keeps_the_promises(scratch):
    scratch.run("tools/new_app sixth")
    assert len((scratch.folder / "apps/sixth/trainer.py").read_text().splitlines()) <= 100
    scratch.run("tools/lint")
    scratch.run("tools/bazel test //apps/sixth/tests:promises_test //apps/sixth/tests:image_test")
    shutil.rmtree(scratch.folder / "apps/sixth")
    scratch.run("git checkout .")


def shell_blocks(page):
    return re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize("app", sorted(path.name for path in (SOURCE / "apps").iterdir()))
def test_an_apps_readme_starts_with_commands_that_work(scratch, app):
    scratch.run(
        [
            "bash",
            "-euo",
            "pipefail",
            "-c",
            shell_blocks(scratch.folder / f"apps/{app}/README.md")[0],
        ]
    )


def test_the_docs_commands_have_real_flags(scratch):
    """These need users' own data, so only their flags are checked."""
    pages = [*scratch.folder.glob("apps/*/README.md"), *scratch.folder.glob("docs/*.md")]
    text = "\n".join(block for page in pages for block in shell_blocks(page)).replace("\\\n", "")
    commands = re.findall(
        r"^tools/bazel run (//apps/\w+:(?!launch)\w+) -- (.*)", text, re.MULTILINE
    )
    assert len(commands) > 20
    for target, typed in commands:
        flags = [
            word for word in shlex.split(typed, comments=True) if word not in ("FLAGS", "$data")
        ]
        scratch.run(["tools/bazel", "run", target, "--", "--only_check_args", *flags])


@pytest.mark.parametrize("app", sorted(path.parent.name for path in SOURCE.glob("apps/*/cuda.in")))
def test_the_cuda_variant_trains_on_a_cpu(scratch, app):
    trainer = f"tools/bazel run --config=cuda //apps/{app}:trainer --"
    scratch.run(
        f"env CUDA_VISIBLE_DEVICES=-1 {trainer} --train_steps=2 --model_dir=runs/cuda-{app}"
    )
    described = json.loads((scratch.folder / f"runs/cuda-{app}/run.json").read_text())
    assert "nvidia-cudnn-cu12" in described["packages"]
