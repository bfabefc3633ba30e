"""Runs the sections of docs/hosts.md."""

import doctest
import re
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "hosts.md"


def run_recipe(name):
    """Run the examples under the heading `name`, and return their variables."""
    section = PAGE.read_text().split(f"\n## {name}\n")[1].split("\n## ")[0]
    blocks = re.findall(r"^```python\n(.*?)^```", section, re.M | re.S)
    test = doctest.DocTestParser().get_doctest("\n".join(blocks), {}, name, name, 0)
    assert doctest.DocTestRunner().run(test, clear_globs=False).failed == 0
    return test.globs
