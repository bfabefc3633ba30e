"""A stand-in tries a call on coterie, and otherwise runs the original."""

import dis
import functools
import textwrap
import traceback
import warnings
from collections.abc import Callable
from typing import Any

from coterie._sklearn import NotAlike
from coterie.accel._tally import tally

Function = Callable[..., Any]

_LONGEST_REASON = 100


class Switch:
    """While this is off, a stand-in that someone still holds runs the original."""

    is_on = False


def stand_in(name: str, original: Function, attempt: Function) -> Function:
    """Wrap `original`. `attempt` declines by raising `NotAlike`, or for speed by returning it."""

    @functools.wraps(original)
    def run(*args: Any, **kwargs: Any) -> Any:
        if not Switch.is_on:
            return original(*args, **kwargs)
        fault = None
        try:
            result = attempt(*args, **kwargs)
        except (MemoryError, Warning):  # A warning is raised only if the user asked for that.
            raise
        except NotAlike as cause:
            reason = str(cause)
        except Exception as error:
            reason = _summary(error)
            fault = None if _is_refusal(error) else traceback.format_exc()
        else:
            if type(result) is not NotAlike:
                tally.note(name)
                return result
            reason = result.args[0]
        # This runs outside the handlers, so that scikit-learn's own error is not chained to ours.
        try:
            result = original(*args, **kwargs)
        except Exception:
            reason = "bad input"
            raise
        finally:
            tally.note(name, reason)
        if fault:
            warnings.warn(
                f"coterie failed in {name} on valid input, so the original code ran instead. "
                f"Please report this bug.\n{fault}",
                RuntimeWarning,
                stacklevel=2,
            )
        return result

    return run


def _summary(error: Exception) -> str:
    """Return the error in one line. Its remedy is left out, because the original needs none."""
    fact = f"{type(error).__name__}: {error}".splitlines()[0].partition("; ")[0]
    return textwrap.shorten(fact, _LONGEST_REASON, placeholder="...")


def _is_refusal(error: Exception) -> bool:
    """Return whether a check of the input raised this on purpose, and not a failing operation."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if not last or not isinstance(error, ValueError | TypeError):
        return False
    module = last.tb_frame.f_globals.get("__name__", "")
    return module.startswith("coterie._native") or (
        module.startswith(("coterie.", "sklearn."))
        and last.tb_frame.f_code.co_code[last.tb_lasti] == dis.opmap["RAISE_VARARGS"]
    )
