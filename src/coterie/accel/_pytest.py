"""The report at the end of a pytest run, with the calls in pytest-xdist's workers."""

from typing import Any

import pytest

from coterie.accel._tally import tally


class Summary:
    def __init__(self, config: Any) -> None:
        self.config = config

    def pytest_sessionfinish(self) -> None:
        if hasattr(self.config, "workeroutput"):
            self.config.workeroutput["coterie"] = tally.take()

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        tally.merge(getattr(node, "workeroutput", {}).get("coterie", {}))

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("coterie.accel")
        terminalreporter.write_line(str(tally.report()))
