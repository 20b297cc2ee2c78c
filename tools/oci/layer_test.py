import gzip
import hashlib
import json
import os
import tarfile

from tools.oci import contents, layer


def environment(folder, shebang):
    site = folder / "venv/lib/python3.11/site-packages"
    for name, text in {
        site / "tool.py": "NAMES = {'a', 'b'}\n",
        site / "template.py": "{% no Python %}\n",
        site / "__pycache__/tool.cpython-311.pyc": str(folder),
        site / "tool.dist-info/uv_cache.json": str(folder),
        site
        / "tool.dist-info/RECORD": f"tool.py,sha256=1,1\n../../../bin/tool,sha256={folder},1\n",
        folder / "venv/bin/tool": shebang.format(folder) + "import tool\n",
    }.items():
        name.parent.mkdir(parents=True, exist_ok=True)
        name.write_text(text)
    (folder / "venv/bin/tool").chmod(0o700)
    layer.write(contents.packages(folder), folder / "layer", folder / "layer.json")
    return (folder / "layer").read_bytes()


def test_a_layer_holds_nothing_of_the_machine(tmp_path):
    first = environment(tmp_path / "one", "#!{}/venv/bin/python\n")
    umask = os.umask(0o077)
    second = environment(tmp_path / "an other", "#!/bin/sh\n'''exec' '{}/python' \"$0\"\n' '''\n")
    os.umask(umask)
    assert first == second
    assert json.loads((tmp_path / "one/layer.json").read_text()) == {
        "digest": hashlib.sha256(first).hexdigest(),
        "diff_id": hashlib.sha256(gzip.decompress(first)).hexdigest(),
    }
    with tarfile.open(tmp_path / "one/layer") as archive:
        assert (
            archive.extractfile("opt/environment/venv/bin/tool").read().decode()
            == f"#!{contents.PYTHON}\nimport tool\n"
        )
        assert sum(name.endswith(".pyc") for name in archive.getnames()) == 1


def test_the_package_list_has_versions_and_hashes(tmp_path):
    lock = "a[x, y]==1.0 \\\n    --hash=sha256:11 \\\n    --hash=sha256:22\n    # via b\n"
    lock += "b-c==2 \\\n    --hash=sha256:33\n"
    (tmp_path / "requirements.lock").write_text(lock)
    listed = json.loads(contents.package_list([tmp_path / "requirements.lock"]))
    assert [(p["name"], p["version"], p["sha256"]) for p in listed] == [
        ("a", "1.0", ["11", "22"]),
        ("b-c", "2", ["33"]),
    ]
