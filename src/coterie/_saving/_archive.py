"""The .npz container: a JSON header, and arrays of plain numbers or text."""

import json
import math
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coterie._common import replacing
from coterie._config import __version__

FORMAT = "coterie-model"
VERSION = 2
_HEADER = "header"

Arrays = dict[str, NDArray[Any]]


def write_archive(path: Path, model: Any, arrays: Arrays) -> None:
    header = {"format": FORMAT, "version": VERSION, "written_by": __version__, "model": model}
    text = np.array(json.dumps(header, allow_nan=False).encode())
    members: dict[str, Any] = {_HEADER: text, **arrays}
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, **members)
        file.flush()
        os.fsync(file.fileno())


def read_archive(path: Path) -> tuple[int, Any, Arrays]:
    """Return the format's version, the description of the model, and the arrays by name."""
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                # A small compressed file could otherwise fill the memory when unpacked.
                if sum(member.file_size for member in archive.infolist()) > path.stat().st_size:
                    raise ValueError("its members are larger than it is")
                arrays = {
                    member.filename.removesuffix(".npy"): _read_member(archive, member)
                    for member in archive.infolist()
                }
            if _HEADER not in arrays:
                raise ValueError("it has no header")
            header = json.loads(arrays.pop(_HEADER).item())
            kind, version, model = header["format"], header["version"], header.get("model")
            if kind != FORMAT or not isinstance(version, int) or version < 1:
                raise ValueError("its header names another format")
        except MemoryError:
            raise
        except Exception as fault:  # Damage raises a dozen classes in zipfile, zlib and NumPy.
            raise ValueError(
                f"{path} is damaged, cut short, or not a coterie model ({fault}); "
                "restore it, or write it with coterie.save"
            ) from fault
    if version > VERSION:
        raise ValueError(
            f"{path} has the newer format {version}, and coterie {__version__} reads up to "
            f"{VERSION}; upgrade to coterie {header.get('written_by')}"
        )
    return version, model, arrays


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> NDArray[Any]:
    with archive.open(member) as file:
        if np.lib.format.read_magic(file) != (1, 0):
            raise ValueError(f"{member.filename} is not a plain array")
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        if dtype.kind not in "biufmMSU" or dtype.itemsize == 0:
            raise ValueError(f"{member.filename} holds {dtype}")
        # NumPy allocates what a header claims, and the checksum is tested only at the end.
        if file.tell() + math.prod(shape) * dtype.itemsize != member.file_size:
            raise ValueError(f"{member.filename} has the wrong length")
        file.seek(0)
        array = np.lib.format.read_array(file, allow_pickle=False)
    return array.astype(dtype.newbyteorder("="), order="C", copy=False)
