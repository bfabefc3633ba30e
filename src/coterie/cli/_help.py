"""A command whose --help lists its flags under headings."""

from collections.abc import Callable
from typing import Any

import click


class _Heading(click.Option):
    """A placeholder among a command's options, which is removed when the command is built."""


def heading(title: str) -> Callable[[Any], Any]:
    """List the options that follow under this title."""
    return click.option("--heading", cls=_Heading, help=title)


class CommandWithHeadings(click.Command):
    def __init__(self, *args: Any, params: list[click.Parameter], **settings: Any) -> None:
        self.titles, title = dict[click.Parameter, str](), "Options"
        for param in params:
            if isinstance(param, _Heading):
                title = str(param.help)
            else:
                self.titles[param] = title
        super().__init__(*args, params=[*self.titles], **settings)  # type: ignore[misc]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        last_title = [*self.titles.values()][-1]  # The heading of --help, which click adds.
        for param in self.get_params(ctx):
            if isinstance(param, click.Option) and (record := param.get_help_record(ctx)):
                sections.setdefault(self.titles.get(param, last_title), []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)
