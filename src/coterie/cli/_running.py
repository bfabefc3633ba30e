"""Processing files one by one, so that a bad file gets a message and does not stop the rest."""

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

from coterie._common import Message, TableError, folder_beside
from coterie._io import (
    PARQUET_SUFFIXES,
    STANDARD,
    TEXT_SUFFIXES,
    FileFormat,
    Source,
    read_file,
    unpacked_name,
)
from coterie.cli._printing import as_flag, has_failed, show
from coterie.core._data import thread_count
from coterie.report._facts import Report, missing_packages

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
    """Return a job for each file, and raise now for a target that could not be written later.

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
            if folder := next(
                (own for own in files if own.resolve() in path.resolve().parents), None
            ):
                raise click.UsageError(f"{path} is in the input {folder}; give {flag} another name")
            taken[_identity(path)] = f"written for {job.source} already"
    for folder in folders:
        folder.mkdir(exist_ok=True)
    return jobs


def _identity(path: Path) -> object:
    """Return a value that is equal for two names of the same file."""
    return (path.stat().st_dev, path.stat().st_ino) if path.exists() else path.resolve()


def _name_for(source: Path, suffix: str | None) -> str:
    name = Path("stdin.csv" if source == STANDARD else unpacked_name(source).name)
    known = name.suffix.lower() in (*TEXT_SUFFIXES, *PARQUET_SUFFIXES, ".npy")
    return (
        name.stem + suffix
        if suffix
        else name.name + ("" if known else ".parquet" if source.is_dir() else ".csv")
    )


def run_jobs(
    jobs: Sequence[Job], work: Callable[[Job, Source], Report], options: Mapping[str, Any]
) -> None:
    """Run and report each job. The exit status is 1 if a file or a group has failed."""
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
            report = {"file": title, "error": _worded(error, title)}
        failed = failed or has_failed(report)
        show(
            report,
            options["as_json"],
            aside=job.targets.get("-o") == STANDARD,
            among_others=len(jobs) > 1,
        )
    if failed:
        raise click.exceptions.Exit(1)


def _worded(error: Exception, title: str) -> str:
    if isinstance(error, TableError):
        return error.message.worded(as_flag)
    return (
        str(error).split("\n\n")[0] or f"{title} does not fit in memory; use fewer columns or rows"
    )


def _run(
    job: Job, title: str, work: Callable[[Job, Source], Report], options: Mapping[str, Any]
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
        scratch, path = Path(folder).absolute(), job.source
        if path == STANDARD or path.is_fifo():
            path = scratch / "input"
            with click.open_file(job.source, "rb") as stream, path.open("wb") as file:
                shutil.copyfileobj(stream, file)
        elif not path.exists():
            raise FileNotFoundError(f"{title} does not exist; check its name")
        source = read_file(path, title, form, scratch)
        report: Report = {"file": title} | work(job, source)
        notices = [*source.notices, *(Message(str(each.message)) for each in caught)]

        def with_notices(quote: Callable[[Any], str]) -> Report:
            return report | {
                "notices": [*dict.fromkeys(own.worded(as_flag, quote) for own in notices)]
            }

        # The page shows the notices, so it is written last. Its readers see no cell in them.
        if page := report.pop("page", None):
            page(with_notices(lambda _: "\u2026"))
        return with_notices(str)


def check_picture(path: Path, flag: str, suffixes: tuple[str, ...]) -> None:
    if missing := missing_packages("matplotlib", *["jinja2"] * (flag == "--report")):
        raise click.UsageError(f"{flag} needs {missing}: install coterie with its [plot] extra")
    if path.suffix.lower() not in suffixes:
        raise click.UsageError(f"end the name {path} in one of {', '.join(suffixes)}")
