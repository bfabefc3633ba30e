"""The comparison as a table and as a chart."""

import statistics
from pathlib import Path
from typing import Any

from workloads import OURS

Result = dict[str, Any]


def fastest_peer(result: Result) -> str | None:
    sound = {
        name: run["seconds"]
        for name, run in result["runs"].items()
        if run.get("holds") and name != OURS
    }
    return min(sound, key=sound.__getitem__, default=None)


def ratio(result: Result) -> float | None:
    runs, peer = result["runs"], fastest_peer(result)
    return (
        runs[peer]["seconds"] / runs[OURS]["seconds"] if peer and runs[OURS].get("holds") else None
    )


def _library(name: str) -> str:
    module, _, variant = name.partition(":")
    return module.partition(".")[0] + f" ({variant})" * bool(variant)


def _cells(result: Result, library: str | None) -> list[str]:
    run = result["runs"].get(library)
    if not run or "error" in run:
        return ["", ""]
    # A job on a file runs in a further process, whose memory is not seen.
    return [
        f"{run['seconds']:.3g}",
        "" if result["kind"] == "Files" else f"{run['megabytes']:,.0f}",
    ]


def _table_lines(rows: list[list[str]]) -> list[str]:
    return [*(f"| {' | '.join(row)} |" for row in rows), ""]


def _by_kind(results: list[Result]) -> dict[str, list[Result]]:
    """Those that have a ratio, from the lowest up."""
    kinds: dict[str, list[Result]] = {result["kind"]: [] for result in filter(ratio, results)}
    for result in sorted(filter(ratio, results), key=lambda result: ratio(result) or 0):
        kinds[result["kind"]].append(result)
    return kinds


def _mean_ratio(results: list[Result]) -> float:
    return statistics.geometric_mean(filter(None, map(ratio, results)))


def _headlines(results: list[Result]) -> list[list[str]]:
    rows = [["Data", "Jobs", "Geometric mean", "Lowest ratio"], ["---"] * 4]
    for kind, own in _by_kind(results).items():
        lowest = f"{ratio(own[0]):.1f}: {own[0]['title']}"
        rows.append([kind, str(len(own)), f"{_mean_ratio(own):.1f}", lowest])
    return rows


def markdown_table(results: list[Result]) -> str:
    rows = [["Job", "coterie, s", "MB", "Fastest peer", "s", "MB", "Ratio"], ["---"] * 7]
    notes = []
    for result in results:
        runs, peer, times = result["runs"], fastest_peer(result), ratio(result)
        rows.append(
            [
                result["title"],
                *_cells(result, OURS),
                _library(peer or ""),
                *_cells(result, peer),
                f"{times:.1f}" if times else "",
            ]
        )
        notes += [
            f"- {result['name']}: {_library(name)} "
            + (f"failed with {run['error']}" if "error" in run else "gave another answer")
            for name, run in runs.items()
            if not run.get("holds")
        ]
    if absent := {_library(name) for result in results for name in result["absent"]}:
        notes.append(f"- Not installed, so ratios may be too high: {', '.join(sorted(absent))}")
    return "\n".join([*_table_lines(_headlines(results)), *_table_lines(rows), *notes, ""])


def scaling_table(report: Result, demands: dict[str, tuple[str, float]]) -> str:
    """The serial share is the time outside the thread pool, over the time on one thread."""
    peaks = report["peaks"]
    rows = [
        [
            "Workload",
            "Gain over one thread",
            "Serial share",
            "Speed with AVX2",
            "Limit",
            "Share of it",
        ],
        ["---"] * 6,
    ]
    for result in report["results"]:
        if not (times := result["scaling"]):
            continue
        seconds, alone = times["full"], times["one thread"]
        gain, serial = alone / seconds, times["serial"] / alone
        avx2 = f"{seconds / times['avx2']:.0%}" if "avx2" in times else ""
        kind, amount = demands.get(result["name"], ("", 0))
        share = f"{100 * amount / peaks[kind] / seconds:,.{int(kind == 'bytes')}f}%" if kind else ""
        rows.append([result["name"], f"{gain:.2f}", f"{serial:.1%}", avx2, kind, share])
    if not any("avx2" in result["scaling"] for result in report["results"]):
        rows = [row[:3] + row[4:] for row in rows]
    limits = ", ".join(f"{peak / 1e9:.0f} for {kind}" for kind, peak in peaks.items())
    return "\n".join([*_table_lines(rows), f"Limits, in 1e9 a second: {limits}", ""])


def _draw_bars(ax: Any, results: list[Result]) -> None:
    ratios = [ratio(result) or 0 for result in results]
    titles = [result["title"] for result in results]
    # Bars grow from 1, where the libraries are level.
    bars = ax.barh(titles, [each - 1 for each in ratios], 0.7, 1, color="#2a6f97")
    labels = [
        f"{each:.1f}\u00d7 {_library(fastest_peer(result) or '')}"
        for each, result in zip(ratios, results, strict=True)
    ]
    ax.bar_label(bars, labels, padding=3, fontsize=8)
    ax.set_ylim(-0.7, len(results) - 0.3)
    ax.tick_params(labelsize=8)
    ax.spines[["top", "right"]].set_visible(False)


def draw_chart(report: Result, path: Path) -> None:
    from matplotlib.figure import Figure

    kinds = _by_kind(report["results"])
    ratios = [*filter(None, map(ratio, report["results"]))]
    heights = [len(own) + 0.4 for own in kinds.values()]
    figure = Figure(figsize=(9, 1 + 0.2 * sum(heights) + 0.35 * len(kinds)), layout="constrained")
    axes = figure.subplots(len(kinds), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for ax, (kind, own) in zip(axes, kinds.items(), strict=True):
        _draw_bars(ax, own)
        ax.set_title(f"{kind}: {_mean_ratio(own):.1f}\u00d7 in the mean", loc="left", fontsize=10)
    ticks = [0.1, 0.3, 1, 3, 10, 30, 100, 300]
    ax.set_xscale("log")
    ax.set_xticks(ticks, [f"{tick:g}\u00d7" for tick in ticks])
    ax.set_xlim(min(ratios) / 3 if min(ratios) < 1 else 1, 5 * max(1, *ratios))
    ax.minorticks_off()
    ax.set_xlabel(
        "coterie's speed over the fastest peer whose answer holds (logarithmic)", fontsize=9
    )
    figure.suptitle("{cores} cores of {cpu}".format(**report["machine"]), fontsize=10)
    figure.savefig(path, dpi=100)
