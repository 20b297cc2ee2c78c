"""Pushes an image to a registry, unpacks what comes back, and runs it with nothing of the host."""

import json
import socket
import subprocess
import time
from pathlib import Path

import pytest


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def layout(params):
    return (Path(params["image"]) / "index.json").resolve().parent


@pytest.fixture(scope="module")
def settings(layout):
    return json.loads(run("skopeo", "--insecure-policy", "inspect", "--config", f"oci:{layout}"))[
        "config"
    ]


@pytest.fixture(scope="module")
def pushed(layout, tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = "{}:{}".format(*probe.getsockname())
    serve = [
        "crane",
        "registry",
        "serve",
        f"--address={address}",
        "--disk",
        tmp_path_factory.mktemp("blobs"),
    ]
    with subprocess.Popen(serve, stderr=subprocess.DEVNULL) as registry:
        try:
            while subprocess.run(["crane", "catalog", address], capture_output=True).returncode:
                assert registry.poll() is None
                time.sleep(0.1)
            run("crane", "push", layout, f"{address}/app:test")
            yield f"{address}/app:test"
        finally:
            registry.kill()


@pytest.fixture(scope="module")
def root(pushed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("root")
    run("bash", "-c", 'set -o pipefail; crane export "$0" - | tar -xpC "$1"', pushed, folder)
    yield folder
    run("rm", "-rf", folder)


@pytest.fixture
def inside(root, settings, tmp_path):
    user, group = settings["User"].split(":")
    assert int(user)
    sandbox = [
        *(
            "bwrap",
            "--unshare-all",
            "--die-with-parent",
            "--uid",
            user,
            "--gid",
            group,
            "--clearenv",
        ),
        *("--ro-bind", root, "/", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"),
        *(
            "--hostname",
            "localhost",
            "--bind",
            tmp_path,
            "/work",
            "--chdir",
            settings["WorkingDir"],
        ),
        *(part for variable in settings["Env"] for part in ("--setenv", *variable.split("=", 1))),
    ]
    return lambda *command: run(*sandbox, *command)


def test_the_registry_has_the_same_digest(layout, pushed):
    [manifest] = json.loads((layout / "index.json").read_text())["manifests"]
    described = json.loads(
        run("skopeo", "--insecure-policy", "inspect", "--tls-verify=false", f"docker://{pushed}")
    )
    assert described["Digest"] == manifest["digest"] and len(described["Layers"]) == 3
    assert described["Labels"]["org.opencontainers.image.source"]


def test_it_holds_one_app_and_its_listed_packages(root, params):
    assert [path.name for path in (root / "app/trainyard/apps").iterdir()] == [
        Path(params["image"]).parent.name
    ]
    listed = [
        p for p in json.loads((root / "app/contents.json").read_text()) if p["source"] == "PyPI"
    ]
    installed = list(root.glob("opt/environment/venv/lib/*/site-packages/*.dist-info"))
    assert len(listed) == len(installed) and all(package["sha256"] for package in listed)


def test_the_demo_trains_and_evaluates(inside, settings, params, tmp_path):
    flags = [
        "--mode=train_and_eval",
        "--train_steps=40",
        "--model_dir=run",
        *params["flags"].split(),
    ]
    inside(*settings["Entrypoint"], *flags)
    metrics = json.loads((tmp_path / "run/metrics.json").read_text())
    assert metrics["step"] == 40 and metrics["eval_examples"] > 0
    assert (tmp_path / "run/report.html").exists()


def test_python_finds_the_certificates(inside):
    count = "import ssl; print(ssl.create_default_context().cert_store_stats()['x509_ca'])"
    assert int(inside("python", "-c", count)) > 50


def test_a_compiler_that_is_there_works(inside, root, tmp_path):
    if not (root / "opt/environment/conda").exists():
        pytest.skip("This app compiles nothing as it runs.")
    (tmp_path / "a.cc").write_text("#include <iostream>\nint main() { std::cout << 6 * 7; }")
    assert inside("sh", "-c", "g++ a.cc && ./a.out") == "42"


def test_dockers_reader_finds_the_same_settings(layout, settings, tmp_path):
    """skopeo reads an archive's manifest.json as `docker load` does."""
    run("tar", "-cf", tmp_path / "image.tar", "-C", layout, ".")
    try:
        found = run(
            "skopeo",
            "--insecure-policy",
            "inspect",
            "--config",
            f"docker-archive:{tmp_path}/image.tar",
        )
    finally:
        (tmp_path / "image.tar").unlink()
    assert json.loads(found)["config"] == settings
