"""Replace a file that belongs to a person: all of it, or nothing."""

import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path


def replace_file(path: Path, data: bytes, check: Callable[[], None] = lambda: None) -> None:
    """A link stays a link, and a file keeps its mode and owner. Raise OSError.

    `check` runs at the last moment, and may raise to leave the file as it is.
    """
    real = path.resolve()
    with tempfile.TemporaryDirectory(prefix=".backstay-", dir=real.parent) as private:
        with (new := Path(private, real.name)).open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if real.exists():
            status = real.stat()
            shutil.copymode(real, new)
            with suppress(OSError, AttributeError):  # Not everyone can, nor can Windows.
                os.chown(new, status.st_uid, status.st_gid)
        check()
        new.replace(real)
