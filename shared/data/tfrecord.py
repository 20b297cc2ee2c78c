"""TFRecord files of tf.train.Example, without TensorFlow, which takes seconds to import."""

import os
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, BinaryIO

import google_crc32c
import numpy as np
from google.protobuf import descriptor_pb2, message, message_factory, text_format

from shared.data.rows import BadRow
from shared.storage import files, gcs
from shared.storage.file import File

# The part of tf.train.Example's schema that the apps use.
_SCHEMA = """
name: "example.proto" package: "trainyard" syntax: "proto3"
message_type { name: "Bytes" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_BYTES } }
message_type { name: "Ints" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_INT64 } }
message_type { name: "Feature"
  field { name: "bytes_list" number: 1 type_name: "Bytes" }
  field { name: "int64_list" number: 3 type_name: "Ints" } }
message_type { name: "Features"
  field { name: "feature" number: 1 label: LABEL_REPEATED type_name: "FeatureEntry" }
  nested_type { name: "FeatureEntry" options { map_entry: true }
    field { name: "key" number: 1 type: TYPE_STRING }
    field { name: "value" number: 2 type_name: "Feature" } } }
message_type { name: "Example" field { name: "features" number: 1 type_name: "Features" } }
"""  # noqa: E501
_Example: Any = message_factory.GetMessages(
    [text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto())]
)["trainyard.Example"]

HEADER_BYTES = 12
_FOOTER_BYTES = 4


def _masked_crc(content: bytes) -> bytes:
    crc = google_crc32c.value(content)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def frame(record: bytes) -> bytes:
    """The bytes that one record takes in a file."""
    length = struct.pack("<Q", len(record))
    return length + _masked_crc(length) + record + _masked_crc(record)


def _is_header(header: bytes) -> bool:
    return header[8:] == _masked_crc(header[:8])


def is_tfrecord(file: File) -> bool:
    """By content, since the original trainers' file names follow no rule."""
    if files.is_remote(file.path):
        return file.size >= HEADER_BYTES and _is_header(gcs.read_start(file.path, HEADER_BYTES))
    with open(file.path, "rb") as stream:
        return _is_header(stream.read(HEADER_BYTES))


def spans(stream: BinaryIO) -> Iterator[tuple[int, int]]:
    """Each record's offset and length. BadRow means that the rest of the file is lost."""
    size, offset = os.fstat(stream.fileno()).st_size, 0
    while offset < size:
        header = os.pread(stream.fileno(), HEADER_BYTES, offset)
        if len(header) == HEADER_BYTES and not _is_header(header):
            raise BadRow("the file is damaged from here on, or is no uncompressed TFRecord file")
        length = int.from_bytes(header[:8], "little")
        end = offset + HEADER_BYTES + length + _FOOTER_BYTES
        if end > size:
            raise BadRow("the file is truncated here")
        yield offset + HEADER_BYTES, length
        offset = end


def read(stream: BinaryIO, offset: int, length: int) -> bytes:
    content = os.pread(stream.fileno(), length + _FOOTER_BYTES, offset)
    record = content[:length]
    if content[length:] != _masked_crc(record):
        raise BadRow("the record does not match its checksum")
    return record


def encode(features: Mapping[str, Sequence[int] | bytes]) -> bytes:
    example = _Example()
    for name, value in features.items():
        if isinstance(value, bytes):
            example.features.feature[name].bytes_list.value.append(value)
        else:
            example.features.feature[name].int64_list.value.extend(value)
    return example.SerializeToString(deterministic=True)


class Features:
    """One decoded record."""

    def __init__(self, record: bytes) -> None:
        try:
            self._features = _Example.FromString(record).features.feature
        except message.DecodeError:
            raise BadRow("the record is no tf.train.Example") from None

    def integers(self, name: str, below: int) -> np.ndarray:
        """An int64 feature whose values must lie in [0, below)."""
        if name not in self._features:
            raise BadRow(f"no feature {name} (found: {', '.join(sorted(self._features))})")
        # Slicing makes a list in one call, which NumPy reads far faster than the container.
        values = np.array(self._features[name].int64_list.value[:], np.int64)
        if values.size and (values.min() < 0 or values.max() >= below):
            outside = values[(values < 0) | (values >= below)][0]
            raise BadRow(f"{name} holds {outside}, outside the range 0 to {below - 1}")
        return values.astype(np.int32)

    def text(self, name: str) -> str:
        """A bytes feature of UTF-8. Empty if the record lacks it."""
        try:
            return b"".join(self._features[name].bytes_list.value).decode()
        except UnicodeDecodeError:
            raise BadRow(f"{name} is not valid UTF-8") from None
