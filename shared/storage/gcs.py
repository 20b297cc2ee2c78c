"""Objects in Cloud Storage, through gcsfs alone. Every transfer is checked by checksum."""

import base64
import contextlib
import functools
import logging
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from shared.errors import UserError
from shared.log import log
from shared.storage import disk
from shared.storage.file import File, crc32c_of_bytes, crc32c_of_file

T = TypeVar("T")

# gcsfs gives up after about 35 seconds. We start it again until this much time has passed.
_DEFAULT_PATIENCE_SECONDS = 300
# gcsfs's own sizes: below the first it uploads a file in one request, and else in chunks.
_ONE_REQUEST_BYTES = 5 << 20
_CHUNK_BYTES = 50 << 20


class BucketUnreachable(UserError):
    pass


class _Garbled(ConnectionError):
    """What arrived is not what was sent, so the transfer is worth another try."""


@functools.cache
def _credentials() -> Any:
    """None if there are none. gcsfs would search too, but hide that it found nothing."""
    import google.auth

    try:
        return google.auth.default(["https://www.googleapis.com/auth/devstorage.read_write"])[0]
    except google.auth.exceptions.DefaultCredentialsError:
        return None


def _emulator() -> str | None:
    return os.environ.get("STORAGE_EMULATOR_HOST") or None


def _client() -> Any:
    # The experimental client asks a second, gRPC service about every bucket.
    os.environ["GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT"] = "false"
    # Its usage reports would probe the cloud metadata address, even with an emulator.
    os.environ["GCSFS_NO_TELEMETRY"] = "true"
    import gcsfs

    # It logs a traceback for errors that we retry or explain.
    logging.getLogger("gcsfs").setLevel(logging.CRITICAL)
    # Public buckets need no credentials. gcsfs reuses the instance for equal arguments.
    token = "anon" if _emulator() else _credentials() or "anon"
    return gcsfs.GCSFileSystem(token=token, use_listings_cache=False)


def _bucket(path: str) -> str:
    return "gs://" + path.removeprefix("gs://").split("/")[0]


def _refusal(error: Exception, path: str) -> UserError | None:
    """Explains an error that trying again cannot mend."""
    from google.auth.exceptions import RefreshError

    sign_in = "Run `gcloud auth application-default login` or set GOOGLE_APPLICATION_CREDENTIALS."
    forbidden = isinstance(error, OSError) and str(error).startswith("Forbidden")
    rejected = isinstance(error, RefreshError) and not error.retryable
    if rejected or getattr(error, "code", None) == 401:
        anonymous = _emulator() or _credentials() is None
        state = "none were found" if anonymous else "it did not accept the ones found"
        return UserError(f"Cloud Storage needs credentials for {path}, and {state}. {sign_in}")
    if forbidden and not _emulator() and _credentials() is None:
        return UserError(
            f"Cloud Storage needs credentials for {path}, and none were found. {sign_in}"
        )
    if forbidden:
        return UserError(
            f"Access to {path} is denied. The account needs roles/storage.objectViewer on the "
            f"bucket to read, and roles/storage.objectUser to write. {str(error).splitlines()[-1]}"
        )
    return None


def _patiently(path: str, request: Callable[[Any], T]) -> T:
    client = _client()
    from gcsfs.retry import HttpError, is_retriable
    from google.auth.exceptions import TransportError

    patience = float(os.environ.get("TRAINYARD_BUCKET_PATIENCE", _DEFAULT_PATIENCE_SECONDS))
    deadline = None
    while True:
        started = time.monotonic()
        try:
            return request(client)
        except Exception as error:
            if refusal := _refusal(error, path):
                raise refusal from error
            passing = (ConnectionError, TimeoutError, TransportError)
            if not (is_retriable(error) or isinstance(error, passing)):
                if isinstance(error, HttpError | ValueError):
                    raise UserError(f"Cloud Storage refused {path}: {error}") from error
                raise
            # A long transfer may have run well until just now.
            deadline = deadline or max(started, time.monotonic() - 35) + patience
            reason = str(error) or type(error).__name__
            if time.monotonic() >= deadline:
                raise BucketUnreachable(f"Cannot reach {path}: {reason}.") from error
            log.warning("Still trying %s: %s", path, reason)
            time.sleep(1)


def _in_bucket(path: str, request: Callable[[Any], T]) -> T:
    """For listings and uploads, where "not found" can only mean the bucket."""
    try:
        return _patiently(path, request)
    except FileNotFoundError as error:
        if error.filename:
            raise
        raise UserError(f"The bucket {_bucket(path)} does not exist.") from error


def _file(info: dict[str, Any]) -> File:
    return File(f"gs://{info['name']}", info["size"], base64.b64decode(info["crc32c"]).hex())


def _files(listing: dict[str, dict[str, Any]]) -> list[File]:
    objects = (info for info in listing.values() if info["type"] == "file")
    return [_file(info) for info in objects if not info["name"].endswith("/")]


def stat(path: str) -> File | None:
    try:
        info = _patiently(path, lambda client: client.info(path))
    except FileNotFoundError:
        return None
    return _file(info) if info["type"] == "file" else None


def find(folder: str, prefix: str) -> list[File]:
    listing = _in_bucket(folder, lambda client: client.find(folder, prefix=prefix, detail=True))
    return [file for file in _files(listing) if file.path.startswith(f"{folder}/{prefix}")]


def glob(pattern: str) -> list[File]:
    return _files(_in_bucket(pattern, lambda client: client.glob(pattern, detail=True)))


def _confirm(crc32c: str, path: str, client: Any) -> None:
    info = client.info(path)
    if _file(info).crc32c != crc32c:
        # Such an object is unpacked on its way, and its checksum is that of the packed bytes.
        if info.get("contentEncoding") == "gzip":
            raise UserError(
                f"{path} is stored with Content-Encoding: gzip, so its download cannot be "
                "verified. Upload it again without that, as it is or as a .gz file."
            )
        raise _Garbled("the checksum differs after the transfer")


def read_bytes(path: str) -> bytes:
    def read(client: Any) -> bytes:
        content: bytes = client.cat_file(path)
        _confirm(crc32c_of_bytes(content), path, client)
        return content

    return _patiently(path, read)


def write_bytes(path: str, content: bytes, *, exclusive: bool = False) -> None:
    """With `exclusive`, an object that exists raises FileExistsError."""
    mode = "create" if exclusive else "overwrite"
    # gcsfs ends a one-request upload with a bare line feed, and a server may take a carriage
    # return before it for part of that line end. A chunk of the whole size avoids that form.
    chunk = len(content) if content.endswith(b"\r") else _CHUNK_BYTES
    options = {"consistency": "md5", "mode": mode, "chunksize": chunk}
    _in_bucket(path, lambda client: client.pipe_file(path, content, **options))


def put(source: Path, path: str) -> None:
    if os.path.getsize(source) < _ONE_REQUEST_BYTES:
        write_bytes(path, Path(source).read_bytes())
        return
    crc32c = crc32c_of_file(source)

    def upload(client: Any) -> None:
        client.put_file(str(source), path)
        _confirm(crc32c, path, client)

    _in_bucket(path, upload)


def get(path: str, target: Path) -> None:
    def download(client: Any) -> None:
        with disk.replacing(target) as temporary:
            client.get_file(path, str(temporary))
            _confirm(crc32c_of_file(temporary), path, client)

    _patiently(path, download)


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        _patiently(path, lambda client: client.rm_file(path))


def read_start(path: str, size: int) -> bytes:
    return _patiently(path, lambda client: client.cat_file(path, start=0, end=size))
