"""coterie beside whichever peers are installed: the same work, each in a process of its own.

    python bench/compare                       the built-in workloads, by kind of data
    python bench/compare kmeans dbscan         those whose names start so
    python bench/compare --file rows.csv -k 8  the same kinds of job on your own rows

It prints a table, and writes that, the figures as JSON, and a chart. A peer counts only if the
quality of its answer, computed here from the answer alone, is within the workload's slack of the
first peer's. The exit status is 1 if coterie's is not, or if a workload could not be run.
"""

import argparse
import json
import sys
from pathlib import Path

from limits import DEMANDS, measure_peaks
from measuring import machine, measure
from million_workloads import bits, million
from real_workloads import files, graph, sparse, wide
from reporting import draw_chart, markdown_table, ratio, scaling_table
from workloads import for_file, narrow


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("prefixes", nargs="*", default=[""], help="the start of a workload's name")
    parser.add_argument(
        "--file", type=Path, help="rows of numbers: .npy, Parquet, or CSV with a header"
    )
    parser.add_argument("-k", type=int, default=8, help="clusters, for --file (default: 8)")
    parser.add_argument("--seed", type=int, default=0, help="draws other inputs of the same kind")
    parser.add_argument("--output", type=Path, default=Path("build/compare"), help="a folder")
    parser.add_argument("--time-limit", type=float, default=300, help="seconds for each library")
    parser.add_argument(
        "--scaling", action="store_true", help="also time one thread and AVX2, and the limits"
    )
    options = parser.parse_args()
    try:
        kinds = (
            {"Your rows": for_file(options.file, options.k)}
            if options.file
            else {
                "Narrow": narrow(),
                "Wide": wide(),
                "Sparse": sparse(),
                "Graphs": graph(),
                "Million": million(),
                "Bits": bits(),
                "Files": files(),
            }
        )
    except (OSError, ValueError) as error:
        parser.error(str(error))
    known = {each.name: (kind, each) for kind, listed in kinds.items() for each in listed}
    chosen = [known[name] for name in known if name.startswith(tuple(options.prefixes))]
    if not chosen:
        parser.error(f"no such workload; there are {', '.join(known)}")
    options.output.mkdir(parents=True, exist_ok=True)
    results, failures = [], []
    for kind, workload in chosen:
        print(workload.name, file=sys.stderr, flush=True)
        # Jobs on files run in processes of their own, and those on a million rows take too long.
        scaling = options.scaling and kind not in ("Files", "Million")
        try:
            result = measure(workload, options.seed, options.time_limit, scaling)
        except Exception as error:  # One missing input must not lose the rest of a long run.
            failures.append(f"- {workload.name} is left out: {error}\n")
            continue
        results.append(result | {"kind": kind})
    report = {"machine": machine(results), "seed": options.seed, "results": results}
    table = markdown_table(results) + "".join(failures)
    if options.scaling:
        report["peaks"] = measure_peaks()
        table += "\n" + scaling_table(report, {} if options.file else DEMANDS)
    (options.output / "results.json").write_text(json.dumps(report, indent=1) + "\n")
    (options.output / "table.md").write_text(table)
    print(table)
    if any(map(ratio, results)):
        draw_chart(report, options.output / "chart.png")
    return bool(failures) or not all(each["runs"]["coterie"].get("holds") for each in results)


if __name__ == "__main__":
    sys.exit(main())
