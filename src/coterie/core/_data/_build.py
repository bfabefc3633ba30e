"""What the compiled extension runs on, and what it offers to other libraries."""

from coterie._native import extension
from coterie.core._data._resources import default_thread_count


def instruction_sets() -> tuple[str, list[str]]:
    """Return the instruction set in use, and all those that this CPU can run."""
    return extension.current_isa(), extension.usable_isas()


def api_capsule() -> object:
    return extension.api_capsule(min(default_thread_count(), extension.MAX_THREADS))
