"""Runs a program with the `__main__`, `sys.argv` and `sys.path` that python would give it."""

import builtins
import code
import os
import pkgutil
import runpy
import sys
import types
from collections.abc import Callable
from importlib import machinery
from typing import Any


def launch(way: str, arguments: list[str], prepare: Callable[[], None]) -> None:
    """Run `prepare`, then the program. `way` is a path, "-m", "-c", or "-" or "" for stdin."""
    # runpy.run_path takes its `__main__` away again before `atexit` runs.
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __loader__=machinery.BuiltinImporter)
    if sys.version_info < (3, 14):
        main.__annotations__ = {}
    if not sys.flags.safe_path:
        # This is the working directory, whose modules must not hide those that we import.
        del sys.path[0]
    prepare()
    program = arguments.pop(0) if way in ("-m", "-c") else ""
    sys.argv[:] = [way, *arguments]
    try:
        if way == "-m":
            _search_first(os.getcwd())
            runpy._run_module_as_main(program)  # type: ignore[attr-defined]
        elif way == "-c":
            _search_first("")
            exec(compile(program, "<string>", "exec"), vars(main))
        elif way in ("", "-"):
            _run_standard_input(main)
        else:
            _run_path(os.path.join(os.getcwd(), way), main)
    except SystemExit:
        raise
    except BaseException:
        _hide_our_frames()
        raise


def _search_first(folder: str) -> None:
    if not sys.flags.safe_path:
        sys.path.insert(0, folder)


def _run_standard_input(main: Any) -> None:
    _search_first("")
    if sys.stdin.isatty():
        code.interact(local=vars(main), exitmsg="")
    else:
        main.__file__, main.__cached__ = "<stdin>", None
        exec(compile(sys.stdin.buffer.read(), "<stdin>", "exec"), vars(main))


def _run_path(path: str, main: Any) -> None:
    if pkgutil.get_importer(path):  # A folder or a zip file with a __main__.py.
        sys.path.insert(0, path)
        runpy._run_module_as_main("__main__", False)  # type: ignore[attr-defined]
        return
    _search_first(os.path.dirname(os.path.realpath(path)))
    main.__file__, main.__cached__ = path, None
    if path.endswith(".pyc"):
        main.__loader__ = machinery.SourcelessFileLoader("__main__", path)
        compiled = main.__loader__.get_code("__main__")
    else:
        main.__loader__ = machinery.SourceFileLoader("__main__", path)
        compiled = compile(main.__loader__.get_data(path), path, "exec")
    exec(compiled, vars(main))


def _hide_our_frames() -> None:
    """Make the traceback of the error that ends the program start in the program."""
    hook = sys.excepthook

    def show(kind: Any, error: BaseException, trace: Any) -> None:
        while trace and trace.tb_frame.f_globals is not globals():
            trace = trace.tb_next
        while trace and trace.tb_frame.f_globals is globals():
            trace = trace.tb_next
        hook(kind, error.with_traceback(trace), trace)

    sys.excepthook = show
