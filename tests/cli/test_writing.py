"""An output is written whole or not at all, and replaces nothing but an ordinary file's content."""

import os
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
IS_WINDOWS = sys.platform == "win32"
posix_only = pytest.mark.skipif(IS_WINDOWS, reason="needs links, modes, pipes or signals")


@pytest.mark.parametrize("name", ["out.npy", "out.csv", "out.parquet"])
def test_a_failed_write_keeps_the_old_file(rng, name):
    resource = pytest.importorskip("resource")
    np.save("in.npy", rng.normal(size=(300, 3)))
    Path(name).write_bytes(b"old")
    done = subprocess.run(
        [*COMMAND, "in.npy", "-k", "2", "-o", name],
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (7000, 7000)),
    )
    assert (done.returncode, Path(name).read_bytes()) == (1, b"old")
    assert b"Traceback" not in done.stderr
    assert name.encode() in done.stderr
    assert sorted(os.listdir()) == ["in.npy", name]


@posix_only
def test_a_replaced_file_keeps_its_mode_and_its_link():
    Path("private.npz").touch(0o600)
    Path("link.npz").symlink_to("private.npz")
    coterie.save(MODEL, "link.npz")
    assert Path("link.npz").is_symlink()
    assert stat.S_IMODE(Path("private.npz").stat().st_mode) == 0o600
    assert coterie.load("private.npz").cluster_centers_ == 0.5


@posix_only
def test_a_pipe_is_written_in_place_and_a_folder_refused():
    os.mkfifo("pipe")
    with ThreadPoolExecutor(1) as pool:
        received = pool.submit(Path("pipe").read_bytes)
        coterie.save(MODEL, "pipe")
    assert received.result().startswith(b"PK")
    assert Path("pipe").is_fifo()
    with pytest.raises(IsADirectoryError, match="name a file"):
        coterie.save(MODEL, ".")


@posix_only
def test_sigterm_leaves_no_scratch_folder():
    line = [*COMMAND, "-", "-k", "2", "-o", "out.csv"]
    with subprocess.Popen(line, stdin=subprocess.PIPE) as process:
        while not list(Path().glob(".coterie-*/input")):
            assert process.poll() is None
            time.sleep(0.01)
        process.terminate()
        assert process.wait() == 128 + signal.SIGTERM
    assert not os.listdir()


@pytest.mark.skipif(not IS_WINDOWS, reason="elsewhere an open file can be replaced")
def test_a_file_that_is_open_stays_and_the_error_says_why():
    Path("model.npz").write_bytes(b"old")
    with Path("model.npz").open("rb"), pytest.raises(PermissionError, match="close any program"):
        coterie.save(MODEL, "model.npz")
    assert (os.listdir(), Path("model.npz").read_bytes()) == (["model.npz"], b"old")


def test_a_narrow_console_changes_no_cell():
    Path("in.csv").write_text("身長,name\n1,Łódź\n2,Ōsaka\n9,Київ\n", "utf-8")
    done = subprocess.run(
        [*COMMAND, "in.csv", "-k", "2", "-o", "-"],
        capture_output=True,
        check=True,
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
    )
    assert "9,Київ," in done.stdout.decode()
    assert rb"\u8eab" in done.stderr
