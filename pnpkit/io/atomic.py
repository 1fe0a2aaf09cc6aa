"""Files that are either whole or not there."""

import hashlib
import os
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path


def sha256(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def write_atomically(file: Path, data: bytes | Iterable[bytes], announce: Callable[[str], None] | None = None) -> None:
    """`announce` is given the content's hash, just before the file takes its name."""
    temporary, digest = file.with_name(f".pnpkit-{uuid.uuid4().hex}.tmp"), hashlib.sha256()
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with temporary.open("wb") as stream:
            for part in [data] if isinstance(data, bytes) else data:
                stream.write(part)
                digest.update(part)
            stream.flush()
            os.fsync(stream.fileno())
        if announce:
            announce(digest.hexdigest())
        temporary.replace(file)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(file)) from error
    finally:
        temporary.unlink(missing_ok=True)
