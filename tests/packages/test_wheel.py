"""What the Linux wheel holds, needs and shows to the process that loads it."""

import re
import sys
import zipfile

import pytest

from helpers import run_command

pytestmark = [
    pytest.mark.downstream,
    pytest.mark.skipif(sys.platform != "linux", reason="reads ELF files"),
]


def files_in(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return [name for name in archive.namelist() if not name.endswith("/")]


@pytest.fixture
def extension_file(wheel, tmp_path):
    (name,) = (name for name in files_in(wheel) if re.search(r"\.so\b", name))
    with zipfile.ZipFile(wheel) as archive:
        return archive.extract(name, tmp_path)


def test_auditwheel_accepts_it_and_bundles_nothing(wheel, tmp_path):
    run_command(sys.executable, "-m", "auditwheel", "repair", wheel, "-w", tmp_path)
    (repaired,) = tmp_path.glob("*manylinux*.whl")
    assert sorted(files_in(repaired)) == sorted(files_in(wheel))


def test_it_needs_only_the_c_library(extension_file):
    needed = re.findall(r"NEEDED.*\[([\w-]+)", run_command("readelf", "-d", extension_file))
    assert {name for name in needed if not name.startswith("ld-")} - {"libpthread"} == {
        "libc",
        "libm",
    }


def test_it_exports_only_what_python_and_threadpoolctl_look_for(extension_file):
    listed = run_command("nm", "--dynamic", "--defined-only", extension_file).splitlines()
    assert {line.split()[-1] for line in listed} == {
        "PyInit__coterie_native",
        "coterie_get_thread_limit",
        "coterie_set_thread_limit",
    }


def test_it_holds_the_interface_and_no_leftovers(wheel):
    names = files_in(wheel)
    assert {"coterie/include/coterie.h", "coterie/c_api.pxd", "coterie/py.typed"} <= set(names)
    assert not [name for name in names if name.endswith((".pyc", ".a", ".c", ".pxi", ".build"))]
