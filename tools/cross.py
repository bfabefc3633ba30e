"""Builds the wheel for another platform, and runs the tests there: `make arm`, `make windows`.

    python tools/cross.py arm|windows ISA [pytest's arguments]

Arm runs under qemu and Windows under Wine. Each gets a Python from conda-forge, in build/<target>.
"""

import json
import os
import platform
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
VERSION = "3.12"
TARGETS = {
    "arm": {
        "conda": "linux-aarch64",
        "wheels": ["manylinux_2_28_aarch64", "manylinux_2_17_aarch64", "manylinux2014_aarch64"],
        "cross_file": "aarch64.ini",
        "platform": "linux-aarch64",
        "suffix": ".cpython-312-aarch64-linux-gnu.so",
        "headers": f"include/python{VERSION}",
        "site": f"lib/python{VERSION}/site-packages",
        "run": ["qemu-aarch64", "-cpu", "neoverse-n1", "-L", "/usr/aarch64-linux-gnu"],
        "python": f"bin/python{VERSION}",
    },
    "windows": {
        "conda": "win-64",
        "wheels": ["win_amd64"],
        "cross_file": "windows.ini",
        "platform": "win-amd64",
        "suffix": ".cp312-win_amd64.pyd",
        "headers": "include",
        "site": "Lib/site-packages",
        "run": ["wine"],
        "python": "python.exe",
    },
}


def run(*words, **options):
    subprocess.run([*map(str, words)], check=True, **options)


def install(target, prefix, *packages):
    platforms = [f"--platform={name}" for name in target["wheels"]]
    where = ["--target", prefix / target["site"], f"--python-version={VERSION}", "--upgrade"]
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "-q",
        "--only-binary=:all:",
        *platforms,
        *where,
        *packages,
    )


def create_python(target, prefix):
    shutil.rmtree(prefix, ignore_errors=True)
    where = ["--platform", target["conda"], "-p", prefix, "-c", "conda-forge"]
    run("micromamba", "create", "-qy", *where, f"python={VERSION}")


def set_up(target, prefix):
    create_python(target, prefix)
    # Wine has no service for this module to ask, and Python does without it.
    (prefix / "DLLs" / "_wmi.pyd").unlink(missing_ok=True)
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    needed = [
        *settings["project"]["dependencies"],
        *settings["project"]["optional-dependencies"]["cli"],
    ]
    # pip picks dependencies for the system that it runs on, so it would miss the last two.
    install(
        target, prefix, *needed, *settings["dependency-groups"]["portable"], "colorama", "tzdata"
    )
    (prefix / "ready").touch()


def build_details(target, prefix):
    """All that Meson needs to know of a Python that it cannot run (PEP 739)."""
    version = {"major": 3, "minor": 12, "micro": 0, "releaselevel": "final", "serial": 0}
    details = {
        "schema_version": "1.0",
        "base_prefix": str(prefix),
        "platform": target["platform"],
        "language": {"version": VERSION, "version_info": version},
        "implementation": {"name": "cpython", "version": version, "cache_tag": "cpython-312"},
        "abi": {"flags": [], "extension_suffix": target["suffix"], "stable_abi_suffix": ".abi3.so"},
        "suffixes": {"extensions": [target["suffix"]]},
        "c_api": {"headers": str(prefix / target["headers"])},
        "libpython": {"link_extensions": False},
    }
    if target["conda"] == "win-64":
        details["libpython"] = {"dynamic": str(prefix / "python312.dll"), "link_extensions": True}
    return details


def meson_options(target, folder, isa):
    prefix, details = folder / "python", folder / "build-details.json"
    details.write_text(json.dumps(build_details(target, prefix)))
    return [
        f"--cross-file={ROOT / 'tools' / target['cross_file']}",
        f"-Dpython.build_config={details}",
        f"-Disa={isa}",
        "-Dwerror=true",
        *os.environ.get("MESON_ARGS", "").split(),
    ]


def build(target, folder, isa):
    prefix, options = folder / "python", meson_options(target, folder, isa)
    settings = [f"-Cbuild-dir={folder / 'meson'}", *(f"-Csetup-args={each}" for each in options)]
    for old in folder.glob("*.whl"):
        old.unlink()
    run(sys.executable, "-m", "build", "-nxw", "-o", folder, *settings, ROOT)
    # meson-python names the wheel after the Python that built it.
    python = "cp" + VERSION.replace(".", "")
    tags = [
        f"--python-tag={python}",
        f"--abi-tag={python}",
        f"--platform-tag={target['wheels'][0]}",
    ]
    run(sys.executable, "-m", "wheel", "tags", "--remove", *tags, *folder.glob("*.whl"))
    install(target, prefix, "--no-deps", *folder.glob("*.whl"))


if __name__ == "__main__":
    name, isa, *tests = sys.argv[1:]
    target, folder = TARGETS[name], ROOT / "build" / name
    ready = folder / "python" / "ready"
    if not ready.exists() or ready.stat().st_mtime < (ROOT / "pyproject.toml").stat().st_mtime:
        set_up(target, folder / "python")
    build(target, folder, isa)
    if name == "windows" and platform.machine() != "x86_64":
        sys.exit(print("The wheel is built. Wine can run it on x86-64 only."))
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    environment["COTERIE_TEST_EMULATED"] = "1"
    if name == "windows":
        environment |= {"WINEPREFIX": str(folder / "wine"), "WINEDEBUG": "-all"}
        # Wine's own programs need its C library. Python gets Microsoft's, which it ships with.
        run("wineboot", env=environment | {"WINEDLLOVERRIDES": "mscoree,mshtml="})
        environment["WINEDLLOVERRIDES"] = "ucrtbase=n"
    pytest = [*target["run"], folder / "python" / target["python"], "-m", "pytest"]
    # Under Wine, Python cannot start with a plain file as its output.
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([*pytest, "-q", *tests], cwd=ROOT, env=environment, **pipes) as tested:
        for line in tested.stdout:
            print(line.decode(errors="replace").rstrip(), flush=True)
    sys.exit(tested.returncode)
