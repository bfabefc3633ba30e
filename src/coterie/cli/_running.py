"""Taking files one by one, so that a bad one gets a message and stops no other."""

import shutil
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click
import pyarrow as pa

from coterie._common import folder_beside
from coterie._tables._cells import Cells
from coterie._tables._reading import PARQUET_SUFFIXES, read_table, unpacked_name
from coterie._tables._table import FileFormat
from coterie._tables._writing import STANDARD, TEXT_SUFFIXES
from coterie.cli._report import Report, has_failed, show
from coterie.core._data import thread_count

# Estimators raise TypeError for a parameter that does not suit another.
MISTAKES = (ValueError, TypeError, MemoryError, OSError, pa.ArrowException)


class Job(NamedTuple):
    """A file, and where the results go, by flag."""

    source: Path
    targets: dict[str, Path]


def shows_progress() -> bool:
    return sys.stderr.isatty()


def plan(
    files: Sequence[Path],
    targets: Mapping[str, tuple[Path | None, str | None]],
    also_read: Sequence[Path] = (),
) -> list[Job]:
    """Refuse before the work what could not be written after it.

    A target comes with the suffix that its files get in a folder, or None for the input's.
    """
    jobs = [Job(file, {}) for file in files]
    taken = {_identity(file): "an input" for file in (*files, *also_read) if file != STANDARD}
    folders = []
    for flag, (target, suffix) in targets.items():
        if target is None:
            continue
        if target == STANDARD and (suffix or len(files) > 1):
            raise click.UsageError(f"only one table can go to standard output; give {flag} a name")
        is_folder = target != STANDARD and (len(files) > 1 or target.is_dir())
        if is_folder and not target.is_dir() and (target.exists() or target.suffix):
            raise click.UsageError(
                f"each file gets its own output, so give {flag} a folder, not {target}"
            )
        if not target.parent.is_dir():
            raise click.UsageError(f"the folder {target.parent} does not exist; create it first")
        folders += [target] * is_folder
        for job in jobs:
            path = job.targets[flag] = (
                target / _name_for(job.source, suffix) if is_folder else target
            )
            if path != STANDARD and (other := taken.get(_identity(path))):
                raise click.UsageError(f"{path} is {other}; give {flag} another name")
            taken[_identity(path)] = f"written for {job.source} already"
    for folder in folders:
        folder.mkdir(exist_ok=True)
    return jobs


def _identity(path: Path) -> object:
    """The same for two names of one file."""
    return (path.stat().st_dev, path.stat().st_ino) if path.exists() else path.resolve()


def _name_for(source: Path, suffix: str | None) -> str:
    name = Path("stdin.csv" if source == STANDARD else unpacked_name(source).name)
    known = name.suffix.lower() in (*TEXT_SUFFIXES, *PARQUET_SUFFIXES, ".npy")
    return name.stem + suffix if suffix else name.name + ("" if known else ".csv")


def run_jobs(
    jobs: Sequence[Job], work: Callable[[Job, Cells, Path], Report], options: Mapping[str, Any]
) -> None:
    """`work` also gets a scratch folder. The exit status is 1 if a file or a group has failed."""
    failed = False
    for job in jobs:
        title, started = (
            "standard input" if job.source == STANDARD else str(job.source),
            time.perf_counter(),
        )
        try:
            report = _run(job, title, work, options)
            report["seconds"] = round(time.perf_counter() - started, 3)
        except MISTAKES as error:
            report = {"file": title, "error": str(error).split("\n\n")[0] or "out of memory"}
        failed = failed or has_failed(report)
        show(
            report,
            options["as_json"],
            aside=job.targets.get("-o") == STANDARD,
            among_others=len(jobs) > 1,
        )
    if failed:
        raise click.exceptions.Exit(1)


def _run(
    job: Job, title: str, work: Callable[[Job, Cells, Path], Report], options: Mapping[str, Any]
) -> Report:
    form = FileFormat(*(options[name] for name in FileFormat._fields))
    # The system's folder for temporary files is often in memory.
    folders = (folder_beside(path) for path in job.targets.values() if path != STANDARD)
    beside = next(filter(None, folders), None)
    pa.set_cpu_count(thread_count(options["jobs"]))
    with (
        tempfile.TemporaryDirectory(dir=beside, prefix=".coterie-") as folder,
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always", UserWarning)
        scratch, source = Path(folder).absolute(), job.source
        if source == STANDARD or source.is_fifo():
            source = scratch / "input"
            with click.open_file(job.source, "rb") as stream, source.open("wb") as file:
                shutil.copyfileobj(stream, file)
        elif not source.exists():
            raise FileNotFoundError(f"{title} does not exist; check its name")
        table = read_table(source, title, form, scratch)
        report = work(job, Cells(table, form), scratch)
        notices = [*table.notices, *(str(each.message) for each in caught)]
        report = {"file": title} | report | {"notices": [*dict.fromkeys(notices)]}
        if page := report.pop("page", None):  # It shows the notices, so it is written last.
            page(report)
        return report
