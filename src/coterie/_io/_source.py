"""The cells of a file or a data frame, unchanged, as batches of rows."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, TypeVar

import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coterie._common import Flags, Message, Option, TableError
from coterie.core._data import available_memory

Item = TypeVar("Item")
Result = TypeVar("Result")
# From the indices of some columns to batches of them, each a list with an Arrow array for a column.
BatchReader: TypeAlias = Callable[[Sequence[int]], Iterator[list[Any]]]

# Arrow takes about 10 kB for each column of a text file. Tables of gene expression have 60,000.
MAX_COLUMNS = 200_000
_MOST_LISTED = 30
# Cells beyond this share of the memory go to disk; the rest is for the features and the fit.
_MEMORY_SHARE = 0.2
# A batch may take several times its own size. Measuring the free memory is slow, so it is measured
# again only when this multiple of the batches since then would use up the cells' share.
_MOST_OVERHEAD = 16
# Each thread has a batch, in several forms, and a few more batches wait their turn.
_BATCHES_IN_MEMORY_PER_THREAD = 40


class FileFormat(NamedTuple):
    """What the user says of a file. What is None is found from the file itself."""

    decimal: str | None = None
    thousands: str = ""
    na: tuple[str, ...] = ()
    skip_rows: int | None = None
    header_rows: int | None = None
    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None


@dataclass
class Source:
    """A table that can be read many times, a batch of rows at a time."""

    schema: Any
    batches: BatchReader
    n_rows: int
    delimiter: str = ","
    is_text: bool = False
    has_header: bool = True
    array: NDArray[Any] | None = None  # The rows of an array or of a .npy file.
    shown_rows: Flags | None = None  # Those of `array` that a view made by `only` has.
    # The features of LIBSVM text, as a CSR array whose column j holds the file's index j.
    sparse: Any = None
    # What the format says of a column beyond its type: "category", "text", "number", "date" or
    # "index".
    declared: dict[int, str] = field(default_factory=dict)
    date_formats: dict[int, str] = field(default_factory=dict)  # Declared ones, for `strptime`.
    na: tuple[str, ...] = ()  # The format's own marks for a missing cell.
    form: FileFormat = field(default_factory=FileFormat)
    # A folder for what memory cannot hold. A file has one, and a data frame does not.
    scratch: Path | None = None
    # Text columns in which every cell was found to be a bare number, and so needs no quotes.
    bare_numbers: set[int] = field(default_factory=set)
    # What the user should know of the table, and of what was done with it.
    notices: list[Message] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.names: list[str] = self.schema.names
        self.types: list[Any] = self.schema.types
        self.indices: dict[str, list[int]] = {}
        # The columns that have been read as documents are kept, because embedding them is slow.
        self.documents: dict[Any, Any] = {}
        for index, name in enumerate(self.names):
            self.indices.setdefault(name, []).append(index)

    @property
    def is_file(self) -> bool:
        return self.scratch is not None

    def notify(self, *parts: Any) -> None:
        self.notices.append(Message(*parts))

    def pieces(self, index: int) -> Iterator[Any]:
        """Yield one column, a batch at a time."""
        return (batch[0] for batch in self.batches([index]))

    def only(self, rows: Flags) -> "Source":
        """Return a view of the rows where `rows` is true. It can be written, but not fitted."""

        def read(indices: Sequence[int]) -> Iterator[list[Any]]:
            first = 0
            for columns in self.batches(indices):
                if (own := rows[first : (first := first + len(columns[0]))]).any():
                    yield [column.filter(pa.array(own)) for column in columns]

        return replace(self, batches=read, n_rows=int(rows.sum()), shown_rows=rows)

    def index_of(self, name: str, wanted_by: Option | str = "the model") -> int:
        found = self.indices.get(name, [])
        if len(found) > 1:
            raise TableError(
                f"{len(found)} columns are called {name!r}, which ",
                wanted_by,
                " names; rename all but one",
            )
        if not found:
            listed = ", ".join(self.names[:_MOST_LISTED])
            listed += ", ..." * (len(self.names) > _MOST_LISTED)
            raise TableError(
                f"there is no column {name!r}, which ",
                wanted_by,
                f" names; the columns are {listed}",
            )
        return found[0]


def check_width(n_columns: int, title: str) -> None:
    if n_columns > MAX_COLUMNS:
        raise TableError(
            f"{title} has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}; save such rows "
            "as a .npy file, as LIBSVM text, or as a Parquet column of lists"
        )


def batch_bytes(wanted: int) -> int:
    """Return the size for a batch: `wanted`, or less where memory is short."""
    room = available_memory() // (_BATCHES_IN_MEMORY_PER_THREAD * pa.cpu_count())
    return max(1 << 16, min(wanted, room))


def map_in_order(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Work on several items at once, and never far ahead of the caller.

    `Executor.map` would take all the items at the start, and so hold a whole file.
    """
    n_threads = pa.cpu_count()
    if n_threads == 1:
        yield from map(work, items)
        return
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(n_threads) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > n_threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def is_text_type(kind: Any) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_blank(cells: Any) -> Any:
    """Return which cells are null, or hold nothing but spaces."""
    if not is_text_type(cells.type):
        return cells.is_null()
    lengths = pc.binary_length(pc.ascii_trim(cells.cast(pa.large_string()), " \t"))
    return pc.invert(lengths.cast(pa.bool_())).fill_null(True)


def without_blank_rows(batch: Any) -> Any:
    blank = is_blank(batch.column(0))
    for index in range(1, batch.num_columns):
        if not blank.true_count:
            break
        blank = pc.and_(blank, is_blank(batch.column(index)))
    return batch.filter(pc.invert(blank)) if blank.true_count else batch


def stored_source(batches: Iterable[Any], schema: Any, scratch: Path, **details: Any) -> Source:
    """Hold the record batches in memory as far as they fit, and map the rest from files."""
    available, n_unchecked, kept = available_memory(), 0, []
    reserve = (1 - _MEMORY_SHARE) * available
    filled = (batch for batch in batches if batch.num_rows)
    for batch in filled:
        n_unchecked += (size := batch.get_total_buffer_size())
        if _MOST_OVERHEAD * n_unchecked > available - reserve:
            available, n_unchecked = available_memory(), 0
        if available - size < reserve:
            kept += _spilled(itertools.chain([batch], filled), scratch / "cells.arrow")
        else:
            kept.append(batch)

    def read(indices: Sequence[int]) -> Iterator[list[Any]]:
        return ([batch.column(index) for index in indices] for batch in kept)

    return Source(schema, read, sum(batch.num_rows for batch in kept), **details)


def _spilled(batches: Iterator[Any], path: Path) -> list[Any]:
    first = next(batches)
    with path.open("wb") as file, pa.ipc.new_stream(file, first.schema) as writer:
        for batch in itertools.chain([first], batches):
            writer.write_batch(batch)
    return list(pa.ipc.open_stream(pa.memory_map(str(path))))
