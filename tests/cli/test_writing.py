"""An output is written whole or not at all, and replaces nothing but an ordinary file's content."""

import os
import resource
import signal
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import coterie

COMMAND = [sys.executable, "-m", "coterie", "cluster"]
MODEL = coterie.KMeans(1).fit([[0], [1]])


@pytest.mark.parametrize("name", ["out.npy", "out.csv", "out.parquet"])
def test_a_failed_write_keeps_the_old_file(rng, name):
    np.save("in.npy", rng.normal(size=(300, 3)))
    Path(name).write_bytes(b"old")
    done = subprocess.run(
        [*COMMAND, "in.npy", "-k", "2", "-o", name],
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (7000, 7000)),
    )
    assert (done.returncode, Path(name).read_bytes()) == (1, b"old")
    assert b"Traceback" not in done.stderr
    assert sorted(os.listdir()) == ["in.npy", name]


def test_a_replaced_file_keeps_its_mode_and_its_link():
    Path("private.npz").touch(0o600)
    Path("link.npz").symlink_to("private.npz")
    coterie.save(MODEL, "link.npz")
    assert Path("link.npz").is_symlink()
    assert stat.S_IMODE(Path("private.npz").stat().st_mode) == 0o600
    assert coterie.load("private.npz").cluster_centers_ == 0.5


def test_a_pipe_is_written_in_place_and_a_folder_refused():
    os.mkfifo("pipe")
    with ThreadPoolExecutor(1) as pool:
        received = pool.submit(Path("pipe").read_bytes)
        coterie.save(MODEL, "pipe")
    assert received.result().startswith(b"PK")
    assert Path("pipe").is_fifo()
    with pytest.raises(IsADirectoryError, match="name a file"):
        coterie.save(MODEL, ".")


def test_sigterm_leaves_no_scratch_folder():
    line = [*COMMAND, "-", "-k", "2", "-o", "out.csv"]
    with subprocess.Popen(line, stdin=subprocess.PIPE) as process:
        while not list(Path().glob(".coterie-*/input")):
            assert process.poll() is None
            time.sleep(0.01)
        process.terminate()
        assert process.wait() == 128 + signal.SIGTERM
    assert not os.listdir()
