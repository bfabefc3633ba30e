"""Code built with the first header keeps working, and the .pxd says what the header does."""

import ctypes
import re
from pathlib import Path

import pytest

from c_table import ADDRESS, HEADER, TABLE, C, constants_in, structures_in
from helpers import run_command

HERE = Path(__file__).parent
# Never edit this copy: it stands for the libraries that were built with it.
FIRST = HERE / "version1/coterie.h"
GROWING = ["api", "context", "smo_options"]


def test_the_header_has_only_grown():
    assert constants_in(FIRST).items() <= constants_in(HEADER).items()
    first, present = structures_in(FIRST), structures_in(HEADER)
    assert len(first["api"]) == 13
    present |= {name: present[name][: len(first[name])] for name in GROWING}
    assert first == {name: present[name] for name in first}


@pytest.mark.parametrize("name", GROWING)
def test_a_new_field_would_change_the_size(name):
    structure = getattr(C, name)
    last = getattr(structure, structure._fields_[-1][0])
    assert last.offset + last.size == ctypes.sizeof(structure)


def test_the_table_is_complete():
    assert f"#define COTERIE_API_VERSION {TABLE.version}\n" in HEADER.read_text()
    assert TABLE.size == ctypes.sizeof(C.api)
    assert all(getattr(TABLE, name) for name, _ in C.api._fields_)


@pytest.fixture(scope="module")
def checks(tmp_path_factory):
    library = tmp_path_factory.mktemp("checks") / "checks.so"
    flags = "-O1", "-ffp-contract=off", "-shared", "-fPIC", f"-I{FIRST.parent}"
    run_command("env", "-u", "LD_PRELOAD", "cc", *flags, HERE / "checks.c", "-o", library, "-lm")
    return ctypes.CDLL(str(library))


def test_code_built_with_the_first_header_gets_right_answers(checks, isa):
    assert checks.count_failed_checks(ctypes.c_void_p(ADDRESS), 3) == 0


@pytest.mark.parametrize(("language", "standard"), [("c", "c99"), ("c++", "c++11")])
def test_the_header_is_plain(language, standard):
    flags = f"-std={standard}", "-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only"
    assert run_command("env", "-u", "LD_PRELOAD", "cc", "-x", language, *flags, HEADER) == ""


def test_the_pxd_declares_the_same():
    pxd = (HEADER.parent.parent / "c_api.pxd").read_text()
    declared = set(re.findall(r"\w+", pxd))
    assert {f"COTERIE_{name}" for name in constants_in(HEADER)} <= declared
    for name, fields in structures_in(HEADER).items():
        body = re.search(rf"ctypedef struct coterie_{name}:\n(.*?)\n\n", pxd, re.DOTALL)[1]
        for field in fields:
            if "(" in field:
                assert field.replace(" ", "") in re.sub(r"\s", "", body)
            else:
                assert set(re.findall(r"\w+", field)) <= set(re.findall(r"\w+", body))
