"""Weka's ARFF: typed names above rows that become CSV with a change of quotes."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from coterie._tables._delimited import Layout, read_batches
from coterie._tables._table import Table, stored_table

_QUOTED = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{.*\}}|\w+)", re.IGNORECASE)
_VALUE = rf"{_QUOTED}|[^,{{}}\s][^,{{}}]*"
# A quote opens a value only at its start, so that O'Brien stays as it is.
_QUOTED_OR_COMMENT = re.compile(rf"(?<![^,\s])(?:{_QUOTED})|%[^\r\n]*")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_DECLARED = {"numeric": None, "real": None, "integer": None, "string": "text", "date": "date"}


class _Attribute(NamedTuple):
    name: str
    declared: str | None
    default: str  # What a sparse row leaves out, as it is written in the file.


def is_arff(lines: list[str]) -> bool:
    first = next((line for line in map(str.strip, lines) if line and line[0] != "%"), "")
    return first.lower().startswith("@relation")


def read_attributes(lines: Iterator[str], title: str) -> list[_Attribute]:
    """Takes the lines up to and with @data."""
    attributes: list[_Attribute] = []
    for line in map(str.strip, lines):
        if line.lower().startswith("@data") and attributes:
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
            attributes.append(_Attribute(_unquoted(found[1]), _DECLARED[found[2].lower()], "0"))
        else:
            raise ValueError(
                f"{title} has the line {line[:60]!r}; make that attribute numeric, string, date or "
                "a list of values"
            )
    raise ValueError(f"{title} has no @attribute lines with @data below them; save it again")


def read_arff(
    attributes: list[_Attribute], pieces: Iterable[str], title: str, scratch: Path
) -> Table:
    names = [attribute.name for attribute in attributes]
    defaults = [attribute.default for attribute in attributes]
    blocks = (_as_csv(piece, defaults, title).encode() for piece in pieces)
    return stored_table(
        read_batches(blocks, Layout(",", 0, names, len(names), []), title),
        pa.schema([(name, pa.string()) for name in names]),
        scratch,
        is_text=True,
        declared={place: own.declared for place, own in enumerate(attributes) if own.declared},
        na=("?",),
    )


def _unquoted(text: str) -> str:
    if text[0] not in "'\"":
        return text
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), text[1:-1])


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

    if "{" in text:
        if re.search(r"(?m),[ \t]*\{[\d.eE+-]+\}[ \t\r]*$", text):
            raise ValueError(f"{title} gives its rows weights, as in {{3}}; take those off")
        text = re.sub(r"(?m)^[ \t]*\{(.*)\}", fill_in, text)
    if "\t" in text and not any(map(text.__contains__, ",'\"")):  # Weka takes tabs for commas.
        text = re.sub(r"(?<=\S)[ \t]*\t[ \t]*(?=[^\s%])", ",", text)
    return _QUOTED_OR_COMMENT.sub(requote, text) if any(map(text.__contains__, "'\"%")) else text
