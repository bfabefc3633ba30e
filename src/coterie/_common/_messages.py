"""Errors and notices that name options, so that Python and the command line can each word them."""

from collections.abc import Callable
from typing import NamedTuple


class Option(NamedTuple):
    """A parameter of `TableModel` or a way to read a file, and perhaps the value to give it."""

    name: str
    value: object = None

    def __str__(self) -> str:
        return f"`{self.name}`" if self.value is None else f"{self.name}={self.value!r}"


class Quote(NamedTuple):
    """Text quoted from the user's data. A report meant for sharing leaves it out."""

    text: str

    def __str__(self) -> str:
        return repr(self.text)


class Message:
    """A message made of parts. `str` formats it for a Python caller."""

    def __init__(self, *parts: "str | Option | Quote | Message") -> None:
        self.parts = parts

    def worded(self, option: Callable[[Option], str], quote: Callable[[Quote], str] = str) -> str:
        def word(part: str | Option | Quote | Message) -> str:
            if isinstance(part, Message):
                return part.worded(option, quote)
            if isinstance(part, Option):
                return option(part)
            return quote(part) if isinstance(part, Quote) else part

        return "".join(map(word, self.parts))

    def __str__(self) -> str:
        return self.worded(str)


class TableError(ValueError):
    """A table cannot be read or used as asked. `message` has the cause and the remedy."""

    def __init__(self, *parts: str | Option | Quote | Message) -> None:
        self.message = Message(*parts)
        super().__init__(str(self.message))
