"""Filling a template, and writing it as one file that loads nothing and runs no script."""

import base64
import io
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from matplotlib.figure import Figure

from coterie._common import replacing
from coterie.metrics._sentences import percent, shortened
from coterie.report._facts import Report, facts, failures

# Paths on the writer's machine mean nothing to a reader.
_PRIVATE = ("file", "output", "model", "plot", "report")
_DOTS_PER_INCH, _CSS_PIXELS_PER_INCH = 150, 96

_TEMPLATES = Environment(
    # PackageLoader cannot find the folder in an editable install.
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "percent": percent,
    "shortened": shortened,
    "commas": "{:,}".format,
    "counted": lambda count, noun: f"{count:,} {noun}{'s' * (count != 1)}",
}


class Picture(NamedTuple):
    address: str  # It holds the image itself.
    width: int
    description: str


def picture(figure: Figure, description: str) -> Picture:
    figure.savefig(image := io.BytesIO(), format="png", dpi=_DOTS_PER_INCH)
    address = "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
    return Picture(address, round(_CSS_PIXELS_PER_INCH * figure.get_figwidth()), description)


def render(path: Path, template: str, subject: str, report: Report, **content: Any) -> None:
    """Write a page that ends with the report's notices and facts.

    Its title is the report's, or else the `subject` and the name of the report's file.
    """
    page = _TEMPLATES.get_template(template).render(
        title=report.get("title") or f"{subject} {Path(report['file']).name}",
        notices=[*report["notices"], *failures(report)],
        facts=[*facts({name: value for name, value in report.items() if name not in _PRIVATE})],
        report=report,
        **content,
    )
    with replacing(path) as draft:
        draft.write_text(page, "utf-8", "replace")
