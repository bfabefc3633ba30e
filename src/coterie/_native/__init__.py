"""Loads the extension, and picks its instruction set."""

import os

from coterie._native import _coterie_native as extension

__all__ = ["extension"]


def _choose_isa() -> str:
    known, usable = extension.known_isas(), extension.usable_isas()
    ceiling = os.environ.get("COTERIE_ISA") or known[-1]
    if ceiling not in known:
        raise ImportError(f"COTERIE_ISA is {ceiling!r}; unset it or use one of {', '.join(known)}")
    allowed = [name for name in usable if known.index(name) <= known.index(ceiling)]
    if not allowed:
        raise ImportError(
            f"this build of coterie has no kernels up to {ceiling} that this CPU can run; "
            "rebuild it without the Meson option 'isa'"
        )
    return allowed[-1]


extension.use_isa(_choose_isa())
