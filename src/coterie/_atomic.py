"""Writing all of a file or none of it."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft's name. The draft takes the place of `path` if the block ends without an error."""
    if not path.parent.is_dir():
        raise FileNotFoundError(f"the folder {path.parent} does not exist; create it first")
    # A folder of its own gives the draft the permissions of any new file.
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".coterie-") as folder:
        draft = Path(folder, "draft" + path.suffix.lower()).absolute()
        yield draft
        os.replace(draft, path)
