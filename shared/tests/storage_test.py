import os
import time
import urllib.request
from pathlib import Path

import google.auth
import pytest

from shared.checkpoints.ownership import Lease
from shared.errors import UserError
from shared.storage import cache, files, gcs

pytest_plugins = ["tests.gcs.fixtures"]


@pytest.fixture(params=["disk", "bucket"])
def root(request, tmp_path):
    return (
        str(tmp_path / "a földer") if request.param == "disk" else request.getfixturevalue("bucket")
    )


def once(fault, when=""):
    left = [fault]
    return lambda request: left.pop() if left and when in request else None


def test_paths_resolve(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert files.resolve("/gcs/bucket//a/") == files.resolve("gs://bucket/a") == "gs://bucket/a"
    assert files.resolve("a/../b") == str(tmp_path / "b")
    with pytest.raises(UserError, match="s3://"):
        files.resolve("s3://bucket/a")


def test_files_folders_and_globs_expand(root):
    for name in ("data/b.txt", "data/a [1].txt", "data/deep/c.txt", "data/.hidden", "data2/d.txt"):
        files.write_bytes(f"{root}/{name}", name.encode())

    def names(patterns):
        return [file.path.removeprefix(f"{root}/") for file in files.expand(patterns, "data")]

    assert names(f"{root}/data") == ["data/a [1].txt", "data/b.txt", "data/deep/c.txt"]
    assert names(f"{root}/data*/[bd].txt") == ["data/b.txt", "data2/d.txt"]
    assert names(f"{root}/data2/d.txt,{root}/data/a [1].txt") == ["data2/d.txt", "data/a [1].txt"]
    with pytest.raises(UserError, match=r"--data: no file matches .*\*\.csv"):
        names(f"{root}/data,{root}/*.csv")


def test_an_output_replaces_an_earlier_one_but_no_file_of_the_users(root):
    def write(folder, content):
        with files.output_folder(folder, last="done") as scratch:
            (scratch / "model").write_bytes(content)
            (scratch / "done").write_bytes(b"yes")

    write(f"{root}/ours", b"1")
    write(f"{root}/ours", b"2")
    assert list(files.find(f"{root}/ours")) == ["done", "model"]
    assert files.read_bytes(f"{root}/ours/model") == b"2"
    files.write_bytes(f"{root}/theirs/model", b"mine")
    with pytest.raises(UserError, match="already holds model"):
        write(f"{root}/theirs", b"3")
    assert files.read_bytes(f"{root}/theirs/model") == b"mine"


@pytest.mark.parametrize("fault", [429, 503, "drop"])
def test_a_large_upload_survives(fault, bucket, proxy, tmp_path):
    source = tmp_path / "large"
    source.write_bytes(os.urandom(6 << 20))
    proxy.fault = once(fault, when="upload_id")
    files.put(source, f"{bucket}/large")
    assert cache.local_file(files.stat(f"{bucket}/large")).read_bytes() == source.read_bytes()


@pytest.mark.parametrize(
    "content", [b"", b"\r", b"a\r\nb\r", b"\n--\r\n", bytes(range(256))], ids=range(5)
)
def test_any_bytes_arrive_unchanged(content, bucket, tmp_path):
    (tmp_path / "file").write_bytes(content)
    files.put(tmp_path / "file", f"{bucket}/file")
    assert files.read_bytes(f"{bucket}/file") == content


def test_a_garbled_download_is_fetched_again(bucket, proxy):
    files.write_bytes(f"{bucket}/file", b"content")
    proxy.fault = once("garble", when="alt=media")
    assert files.read_bytes(f"{bucket}/file") == b"content"
    proxy.fault = once("garble", when="alt=media")
    copy = cache.local_file(files.stat(f"{bucket}/file"))
    assert copy.read_bytes() == b"content"
    copy.write_bytes(b"spoiled")
    assert cache.local_file(files.stat(f"{bucket}/file")).read_bytes() == b"content"


def test_the_cache_is_bounded_and_keeps_the_newest(bucket, proxy, monkeypatch, tmp_path):
    monkeypatch.setenv("TRAINYARD_CACHE", str(tmp_path))
    monkeypatch.setenv("TRAINYARD_CACHE_GB", "3.5e-6")
    for number in range(10):
        files.write_bytes(f"{bucket}/{number}", b"x" * 1000)
        cache.local_file(files.stat(f"{bucket}/{number}"))
    assert sorted(path.name for path in tmp_path.glob("downloads/*/*")) == ["7", "8", "9"]
    proxy.heal()
    cache.local_file(files.stat(f"{bucket}/9"))
    assert not [request for request in proxy.requests if "alt=media" in request]


def test_each_refusal_has_its_own_message(bucket, proxy):
    with pytest.raises(UserError, match="The bucket gs://elsewhere does not exist"):
        files.check_writable("gs://elsewhere/run")
    with pytest.raises(UserError, match="The bucket gs://elsewhere does not exist"):
        files.expand("gs://elsewhere/data*", "data")
    proxy.fault = lambda request: 403 if request.startswith("POST") else None
    with pytest.raises(UserError, match="Access to .* is denied"):
        files.check_writable(bucket)
    proxy.fault = lambda request: 401
    with pytest.raises(UserError, match="needs credentials .* none were found"):
        files.check_writable(bucket)


def test_denial_without_credentials_says_that_they_are_missing(bucket, proxy, monkeypatch):
    def none_found(scopes):
        raise google.auth.exceptions.DefaultCredentialsError

    # gcsfs still talks to the emulator. Only our own code is told that there is none.
    monkeypatch.setattr(gcs, "_emulator", lambda: None)
    monkeypatch.setattr(google.auth, "default", none_found)
    proxy.fault = lambda request: 403
    with pytest.raises(UserError, match="none were found.*GOOGLE_APPLICATION_CREDENTIALS"):
        files.check_writable(bucket)
    gcs._credentials.cache_clear()


def test_an_emulator_means_no_search_for_credentials(bucket, monkeypatch):
    monkeypatch.setattr(google.auth, "default", lambda *_, **__: pytest.fail("it searched"))
    files.check_writable(bucket)
    assert not files.find(bucket)


def lease(bucket, machine):
    Path(machine).mkdir(exist_ok=True)
    return Lease(bucket, machine, seconds=2)


def test_a_live_lease_is_refused_and_a_released_one_is_free(bucket, tmp_path):
    first = lease(bucket, tmp_path / "a")
    first.acquire()
    with pytest.raises(UserError, match="Another trainer is running"):
        lease(bucket, tmp_path / "b").acquire()
    first.release()
    assert not files.find(bucket)


def test_a_silent_holder_is_waited_out_and_then_knows_it(bucket, tmp_path):
    first, second = lease(bucket, tmp_path / "a"), lease(bucket, tmp_path / "b")
    first.acquire()
    first._released.set()
    started = time.monotonic()
    second.acquire()
    assert time.monotonic() - started >= 2
    with pytest.raises(UserError, match="taken over"):
        first.confirm()
    first.release()
    second.confirm()
    second.release()


def test_of_two_claims_on_one_number_the_later_fails(bucket, proxy, tmp_path):
    def rival_comes_first(request):
        if "ifGenerationMatch" in request:
            proxy.heal()
            path = f"{bucket}/.lease/1".removeprefix("gs://bucket/")
            url = f"{os.environ['STORAGE_EMULATOR_HOST']}/upload/storage/v1/b/bucket/o"
            urllib.request.urlopen(f"{url}?uploadType=media&name={path}", b"rival").close()

    proxy.fault = rival_comes_first
    with pytest.raises(UserError, match="Another trainer is running"):
        lease(bucket, tmp_path / "a").acquire()


def test_an_object_that_is_unpacked_in_transit_is_named_and_not_retried(monkeypatch):
    class Client:
        def cat_file(self, path):
            return b"unpacked"

        def info(self, path):
            return {"name": "a/b", "size": 1, "crc32c": "AAAAAA==", "contentEncoding": "gzip"}

    monkeypatch.setattr(gcs, "_client", Client)
    with pytest.raises(UserError, match="stored with Content-Encoding: gzip"):
        gcs.read_bytes("gs://a/b")
