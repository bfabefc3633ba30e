"""Reading Weka's ARFF format: typed column names, and rows that are converted to CSV."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from coterie._io._delimited import Layout, read_batches
from coterie._io._source import Source, check_width, stored_source

_QUOTED = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
_ATTRIBUTE = re.compile(
    rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{.*\}}|\w+)\s*({_QUOTED}|[^\s%]+)?", re.IGNORECASE
)
_TOKEN = re.compile(rf"{_QUOTED}|%.*|[^\s,%]+")
_SPACE_BETWEEN_VALUES = re.compile(r"[^\s,][^\S\r\n]+[^\s,%]")
_VALUE = rf"{_QUOTED}|[^,{{}}\s][^,{{}}]*"
# A quote opens a value only at its start, so that O'Brien stays as it is.
_QUOTED_OR_COMMENT = re.compile(rf"(?<![^,\s])(?:{_QUOTED})|%[^\r\n]*")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_DECLARED = {"numeric": None, "real": None, "integer": None, "string": "text", "date": "date"}
# A date attribute has a pattern of Java's SimpleDateFormat. These are its fields for `strptime`.
_DATE_FIELDS = {
    "yyyy|y": "%Y",
    "yy": "%y",
    "MM?": "%m",
    "MMM": "%b",
    "MMMM+": "%B",
    "dd?": "%d",
    "D+": "%j",
    "HH?": "%H",
    "hh?": "%I",
    "mm?": "%M",
    "ss?": "%S",
    "SSS": "%f",
    "a+": "%p",
    "E{1,3}": "%a",
    "EEEE+": "%A",
    "Z+|X+": "%z",
    "z+": "%Z",
}


class _Attribute(NamedTuple):
    name: str
    declared: str | None
    default: str  # What a sparse row leaves out, as it is written in the file.
    date_format: str | None = None


def is_arff(lines: list[str]) -> bool:
    first = next((line for line in map(str.strip, lines) if line and line[0] != "%"), "")
    return first.lower().startswith("@relation")


def read_attributes(lines: Iterator[str], title: str) -> list[_Attribute]:
    """Read the lines up to and including @data, and return the columns that they declare."""
    attributes: list[_Attribute] = []
    for line in map(str.strip, lines):
        if line.lower().startswith("@data") and attributes:
            check_width(len(attributes), title)
            return attributes
        if not line.lower().startswith("@attribute"):
            continue
        found = _ATTRIBUTE.match(line)
        if found and found[2].startswith("{"):
            first = re.search(_VALUE, found[2])
            attributes.append(
                _Attribute(_unquoted(found[1]), "category", first[0] if first else "")
            )
        elif found and found[2].lower() in _DECLARED:
            declared = _DECLARED[found[2].lower()]
            date_format = _for_strptime(found[3]) if declared == "date" and found[3] else None
            attributes.append(_Attribute(_unquoted(found[1]), declared, "0", date_format))
        else:
            raise ValueError(
                f"{title} has the line {line[:60]!r}; make that attribute numeric, string, date or "
                "a list of values"
            )
    raise ValueError(f"{title} has no @attribute lines with @data below them; save it again")


def read_arff(
    attributes: list[_Attribute], pieces: Iterable[str], title: str, scratch: Path
) -> Source:
    names = [attribute.name for attribute in attributes]
    defaults = [attribute.default for attribute in attributes]
    blocks = (_as_csv(piece, defaults, title).encode() for piece in pieces)
    return stored_source(
        read_batches(blocks, Layout(",", 0, names, len(names)), title),
        pa.schema([(name, pa.string()) for name in names]),
        scratch,
        is_text=True,
        declared={at: own.declared for at, own in enumerate(attributes) if own.declared},
        date_formats={at: own.date_format for at, own in enumerate(attributes) if own.date_format},
        na=("?",),
    )


def _unquoted(text: str) -> str:
    if text[0] not in "'\"":
        return text
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), text[1:-1])


def _for_strptime(pattern: str) -> str:
    """Convert a Java date pattern for `strptime`.

    An unknown field stays as it is, so that reading such a date fails with a message.
    """

    def translate(found: re.Match[str]) -> str:
        if found[1] is not None:
            return found[1] or "'"
        fields = (own for java, own in _DATE_FIELDS.items() if re.fullmatch(java, found[0]))
        return next(fields, found[0])

    return re.sub(r"'([^']*)'|([A-Za-z])\2*", translate, _unquoted(pattern).replace("%", "%%"))


def _as_csv(text: str, defaults: list[str], title: str) -> str:
    def requote(found: re.Match[str]) -> str:
        return "" if found[0][0] == "%" else '"' + _unquoted(found[0]).replace('"', '""') + '"'

    def fill_in(found: re.Match[str]) -> str:
        cells = defaults.copy()
        for place, value in re.findall(rf"(\d+)\s+({_VALUE})", found[1]):
            if int(place) >= len(cells):
                raise ValueError(
                    f"{title} has a value for attribute {place}, and declares only {len(cells)}; "
                    "count them from 0"
                )
            cells[int(place)] = value.strip()
        return ",".join(cells)

    def with_commas(line: re.Match[str]) -> str:
        """Return a row as CSV. White space separates values too, unless that gives too many."""
        values = [token for token in _TOKEN.findall(line[0]) if token[0] != "%"]
        return ",".join(values) if len(values) == len(defaults) else line[0]

    if "{" in text:
        if re.search(r"(?m),[ \t]*\{[\d.eE+-]+\}[ \t\r]*$", text):
            raise ValueError(f"{title} gives its rows weights, as in {{3}}; take those off")
        text = re.sub(r"(?m)^[ \t]*\{(.*)\}", fill_in, text)
    if "\t" in text or _SPACE_BETWEEN_VALUES.search(text):
        text = re.sub(r"[^\r\n]+", with_commas, text)
    return _QUOTED_OR_COMMENT.sub(requote, text) if any(map(text.__contains__, "'\"%")) else text
