"""Runs the pages of docs/hosts."""

import doctest
import re
from pathlib import Path

PAGES = Path(__file__).parents[1] / "docs" / "hosts"


def run_recipe(name):
    """Run the page's examples, and return their variables."""
    blocks = re.findall(r"^```python\n(.*?)^```", (PAGES / name).read_text(), re.M | re.S)
    test = doctest.DocTestParser().get_doctest("\n".join(blocks), {}, name, name, 0)
    assert doctest.DocTestRunner().run(test, clear_globs=False).failed == 0
    return test.globs
