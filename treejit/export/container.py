"""The outer form of a model file: a versioned, checksummed, compressed JSON document with raw arrays behind it.

docs/model-file.md describes it byte by byte.
"""

import contextlib
import hashlib
import json
import os
import secrets
import stat
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

MAGIC = b"\x89treejit"
VERSION = 4  # Earlier versions lack only fields that have defaults, so they are read as they are.
HEAD = struct.Struct("<8sIQQ")  # Magic, version, bytes of JSON, bytes of arrays.
CHECKSUM_BYTES = 32
MOST_JSON_BYTES = 2**28
MOST_BYTES = 2**32
PIECE = 2**18  # Bytes that are packed, hashed and written while they are in cache.

FilePath = str | os.PathLike[str]


class DamagedFile(ValueError):
    """The reason why a file cannot be a model."""


def write(path: FilePath, document: Any, arrays: bytes | bytearray, compress: bool = True) -> None:
    """Replace the file in one step, so that a failure leaves the earlier one."""
    text = json.dumps(document, separators=(",", ":"), allow_nan=False).encode()
    if len(text) > MOST_JSON_BYTES or len(text) + len(arrays) > MOST_BYTES:
        raise ValueError("The model is too large to save: the limits are 4 GiB, and 256 MiB of names and levels.")
    checksum = hashlib.sha256()
    target = Path(path).resolve()  # A link keeps pointing at the model.
    if target.exists() and not target.is_file():
        raise ValueError(f"Cannot save to {os.fspath(path)!r}, which is a folder or a device. Give a file's path.")
    draft = target.with_name(f".treejit-{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                os.chmod(draft, stat.S_IMODE(target.stat().st_mode))
            for part in _parts(text, memoryview(arrays), compress):
                checksum.update(part)
                file.write(part)
            file.write(checksum.digest())
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _parts(text: bytes, arrays: memoryview, compress: bool) -> Iterator[bytes]:
    packer = zlib.compressobj(1 if compress else 0)
    yield HEAD.pack(MAGIC, VERSION, len(text), len(arrays)) + packer.compress(text)
    for start in range(0, len(arrays), PIECE):
        yield packer.compress(arrays[start : start + PIECE])
    yield packer.flush()


def check_version(version: int) -> None:
    if not 1 <= version <= VERSION:
        raise DamagedFile(f"it has format version {version}, and this treejit reads up to {VERSION}. Upgrade treejit")


def read(path: FilePath) -> tuple[Any, memoryview]:
    with open(path, "rb") as file:
        head = file.read(HEAD.size)
        if len(head) < HEAD.size or not head.startswith(MAGIC):
            raise DamagedFile("it is not a treejit model file, or it is cut short")
        _, version, json_bytes, array_bytes = HEAD.unpack(head)
        check_version(version)
        size = json_bytes + array_bytes
        if json_bytes > MOST_JSON_BYTES or size > MOST_BYTES:
            raise DamagedFile(f"it claims {size:,} bytes; the limits are 4 GiB, and 256 MiB of names and levels")
        if os.fstat(file.fileno()).st_size > size + size // 100 + 1024:
            raise DamagedFile("it is longer than its header says")
        rest = memoryview(file.read())
    packed, checksum = rest[:-CHECKSUM_BYTES], rest[-CHECKSUM_BYTES:]
    found = hashlib.sha256(head)
    found.update(packed)
    if found.digest() != checksum:
        raise DamagedFile("it is cut short or altered, since its checksum does not match")
    content = zlib.decompressobj().decompress(packed, size + 1)
    if len(content) != size:
        raise DamagedFile("its content is not the size that its header says")
    return json.loads(content[:json_bytes]), memoryview(content)[json_bytes:]
