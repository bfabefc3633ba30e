"""Loads the extension, picks its instruction set and shows its pool to threadpoolctl."""

import os

import threadpoolctl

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


class _PoolController(threadpoolctl.LibController):
    user_api = "coterie"
    internal_api = "coterie"
    filename_prefixes = ("_coterie_native",)
    check_symbols = ("coterie_get_thread_limit", "coterie_set_thread_limit")

    def get_num_threads(self) -> int:
        from coterie.core._resources import thread_count

        return thread_count(None)

    def set_num_threads(self, num_threads: int) -> None:
        from coterie.core._resources import default_thread_count

        # threadpoolctl ends a limit by setting the earlier count, which must not pin the default.
        restored = num_threads == default_thread_count()
        self.dynlib.coterie_set_thread_limit(0 if restored else max(num_threads, 1))

    def get_version(self) -> None:
        return None


extension.use_isa(_choose_isa())
threadpoolctl.register(_PoolController)
