"""Atomic writes: a file is written whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def _is_special(path: Path) -> bool:
    """Return whether the path is a pipe, a device such as /dev/null, or a folder."""
    return path.exists() and not path.is_file()


def folder_beside(path: Path) -> Path | None:
    """Return the folder that will hold `path`, or None if `path` is a pipe or a device."""
    return None if _is_special(path) else Path(os.path.realpath(path)).parent


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Make an OSError name `path`, rather than the temporary file or no file at all."""
    try:
        yield
    except OSError as error:
        if error.errno:
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from error
        if str(path) in str(error):
            raise
        raise OSError(f"{path} could not be written: {error}") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block ends without an error.

    A link is followed, and a file keeps its mode. A pipe or a device is written in place.
    """
    beside = folder_beside(path)
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; name a file")
    if beside is not None and not beside.is_dir():
        raise FileNotFoundError(f"the folder {beside} does not exist; create it first")
    # Writing in a temporary folder hides the unfinished file, yet gives it the usual permissions.
    with _naming(path), tempfile.TemporaryDirectory(dir=beside, prefix=".coterie-") as folder:
        draft = Path(folder, "draft" + path.suffix.lower()).absolute()
        yield draft
        if _is_special(path):
            with draft.open("rb") as source, path.open("wb") as target:
                shutil.copyfileobj(source, target)
            return
        if path.exists():
            # Only a Unix superuser may change a file's owner.
            with suppress(OSError, AttributeError):
                os.chown(draft, path.stat().st_uid, path.stat().st_gid)
            shutil.copymode(path, draft)
        try:
            os.replace(draft, os.path.realpath(path))
        except PermissionError as error:
            raise PermissionError(
                f"{path} cannot be replaced ({error.strerror}); close any program that has it "
                "open, or write to another file"
            ) from None
