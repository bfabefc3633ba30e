"""`python -m coterie.accel` runs a program as `python` does, and reaches its workers."""

import subprocess
import sys
import textwrap

import pytest

from helpers import run_command

# It describes its surroundings, and ends with an error.
PROGRAM = """
import atexit, pickle, sys
class State: pass
atexit.register(lambda: print(len(pickle.dumps(State()))))
print(sys.argv, sys.path[:2], sorted(globals()), globals().get("__file__"), __package__)
print(__spec__ and __spec__.name, type(__loader__), type(__builtins__))
raise KeyError("the end")
"""
# Patching is tested below. Without it, each of these processes starts in a twentieth of the time.
UNPATCHED = """
import runpy, sys
from coterie import accel
accel.install = lambda: None
runpy.run_module("coterie.accel", run_name="__main__")
"""


@pytest.mark.parametrize(
    "words",
    [
        ["folder/__main__.py", "--", "--report"],
        ["folder", "-m"],
        ["-m", "folder", "-c"],
        ["-mfolder"],
        ["-c", PROGRAM, "-h"],
        ["-", "x"],
        [],
    ],
    ids=["script", "folder", "module", "joined", "code", "dash", "input"],
)
def test_a_program_sees_what_python_shows_it(words, tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder" / "__main__.py").write_text(PROGRAM)
    plain, launched = (
        subprocess.run(
            [sys.executable, *start, *words],
            input=PROGRAM,
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        for start in ([], ["-c", UNPATCHED])
    )
    assert (launched.stdout, launched.returncode) == (plain.stdout, 1)
    assert launched.stderr.count("File ") == plain.stderr.count("File ")
    assert launched.stderr.endswith("KeyError: 'the end'\n")


def test_workers_that_are_not_forked_are_patched_before_they_import_the_script(tmp_path):
    program = """
        import multiprocessing, sys
        from coterie import accel
        from sklearn.svm import SVC

        SVC().fit([[0], [1]], [0, 1])

        def count():
            return accel.report()["SVC.fit"].on_coterie

        if __name__ == "__main__":
            sys.stderr = sys.stdout
            for method in {"spawn", "forkserver"} & {*multiprocessing.get_all_start_methods()}:
                with multiprocessing.get_context(method).Pool(1) as pool:
                    assert pool.apply(count) == 1
    """
    (tmp_path / "job.py").write_text(textwrap.dedent(program))
    said = run_command(sys.executable, "-m", "coterie.accel", "--report", "job.py", cwd=tmp_path)
    assert said.splitlines()[-1].split() == ["SVC.fit", "1", "0"]
