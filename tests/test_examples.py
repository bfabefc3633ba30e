"""Every example in a docstring or a page of the manual runs, and prints what it says."""

import doctest
import importlib
import inspect
import pkgutil
import re
import runpy
from pathlib import Path

import pytest
import sklearn
from click.testing import CliRunner

import coterie
from coterie.cli import main

ROOT = Path(__file__).parent.parent
MODULES = [module.name for module in pkgutil.walk_packages(coterie.__path__, "coterie.")]
# hosts.md needs other packages, so tests/hosts runs it.
PAGES = [ROOT / "README.md", *sorted(set(ROOT.glob("docs/*.md")) - {ROOT / "docs/hosts.md"})]
# These write the files that their commands read.
PAGES_WITH_FILES = ("tutorial.md", "deploying.md")


@pytest.mark.parametrize("name", MODULES)
def test_docstrings(name):
    assert (
        doctest.testmod(
            importlib.import_module(name), optionflags=doctest.NORMALIZE_WHITESPACE
        ).failed
        == 0
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_pages(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace, runner = {}, doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S):
        test = doctest.DocTestParser().get_doctest(block, namespace, page.name, str(page), 0)
        assert runner.run(test, clear_globs=False).failed == 0
        namespace = test.globs
        if language == "sh" and page.name in PAGES_WITH_FILES:
            for line in re.findall(r"^coterie (.*)", block, re.MULTILINE):
                # One method is enough for `compare`: each starts a Python.
                words = line.split() + ["--method", "kmeans"] * line.startswith("compare")
                assert CliRunner().invoke(main, words).exit_code == 0


@pytest.mark.parametrize("home", ["coterie", "coterie.dask", "coterie.kernels"])
def test_every_estimator_and_kernel_documents_its_parameters(home):
    module, missing = importlib.import_module(home), {}
    for name in module.__all__:
        if hasattr(kind := getattr(module, name), "get_params"):
            section = inspect.getdoc(kind).partition("Parameters\n---")[2].split("\n\n")[0]
            if absent := set(inspect.signature(kind).parameters) - set(re.findall(r"\w+", section)):
                missing[name] = absent
    assert not missing


def test_the_api_reference_is_current():
    built = runpy.run_path(str(ROOT / "tools" / "write_api.py"))["page"]()
    pages = [built, (ROOT / "docs" / "api.md").read_text()]
    if not sklearn.__version__.startswith("1.9."):
        # The last section lists the names of that release.
        pages = [page.partition("## Which names are ours")[0] for page in pages]
    assert pages[0] == pages[1], "run make api"


def test_the_backend_page_quotes_the_examples_that_are_built():
    page = (ROOT / "docs/backend.md").read_text()
    sources = [path.read_text() for path in ROOT.glob("examples/downstream_*/*.[cp]*")]
    blocks = re.findall(r"```(?:c|cython|py)\n(.*?)```", page, re.DOTALL)
    lines = {line.strip() for source in sources for line in source.splitlines()}
    assert blocks
    assert {line.strip() for block in blocks for line in block.splitlines()} <= lines
