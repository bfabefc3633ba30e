"""How each kind of call was run."""

import os
import threading
from collections import Counter
from typing import NamedTuple

# By the call's name and the reason that it fell back, which is empty if it ran on coterie.
Counts = dict[tuple[str, str], int]
# Reasons that quote a user's values could otherwise pile up without end.
_MOST_ENTRIES = 2000


class Calls(NamedTuple):
    on_coterie: int
    fell_back: dict[str, int]


class Report(dict[str, Calls]):
    def __repr__(self) -> str:
        width = max(map(len, ["call", *self]))
        lines = [f"{'call':{width}}  on coterie  fell back  why"]
        for name, (on_coterie, fell_back) in self.items():
            why = "; ".join(f"{reason} ({count:,})" for reason, count in fell_back.items())
            lines.append(
                f"{name:{width}}  {on_coterie:10,}  {sum(fell_back.values()):9,}  {why}".rstrip()
            )
        return "\n".join(lines if self else ["No call that coterie can run was made."])


class Tally:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._counts: Counter[tuple[str, str]] = Counter()
        self._lock = threading.Lock()

    def note(self, call: str, reason: str = "") -> None:
        with self._lock:
            if reason and len(self._counts) > _MOST_ENTRIES and (call, reason) not in self._counts:
                reason = "other causes"
            self._counts[call, reason] += 1

    def merge(self, counts: Counts) -> None:
        with self._lock:
            self._counts.update(counts)

    def take(self) -> Counts:
        """Return the counts so far, and reset them to 0."""
        with self._lock:
            counts, self._counts = self._counts, Counter()
        return dict(counts)

    def report(self) -> Report:
        with self._lock:
            counts = self._counts.copy()
        return Report(
            (
                name,
                Calls(
                    counts[name, ""],
                    {why: n for (call, why), n in counts.most_common() if call == name and why},
                ),
            )
            for name in sorted({call for call, _ in counts})
        )


tally = Tally()
if hasattr(os, "register_at_fork"):  # A child counts its own calls, and must not inherit the lock.
    os.register_at_fork(after_in_child=tally.reset)
