"""Files that are either whole or not there."""

import errno
import hashlib
import os
import uuid
from collections.abc import Iterable
from pathlib import Path


def sha256(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def write_durably(file: Path, data: bytes | Iterable[bytes], known_as: Path) -> str:
    """Returns the content's hash. An error names `known_as`, which is where the user expects the file."""
    digest = hashlib.sha256()
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("wb") as stream:
            for part in [data] if isinstance(data, bytes) else data:
                stream.write(part)
                digest.update(part)
            stream.flush()
            os.fsync(stream.fileno())
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(known_as)) from error
    return digest.hexdigest()


def write_atomically(file: Path, data: bytes | Iterable[bytes]) -> None:
    temporary = file.with_name(f".pnpkit-{uuid.uuid4().hex}.tmp")
    try:
        write_durably(temporary, data, file)
        temporary.replace(file)
    finally:
        temporary.unlink(missing_ok=True)


def sync_names(folder: Path) -> None:
    """Put a folder's renames on the disk, so that a power cut cannot let a later one overtake them."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno != errno.EINVAL:  # some network file systems have no such thing
                raise
        finally:
            os.close(descriptor)
