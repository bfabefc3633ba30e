"""coterie beside whichever peers are installed: the same work, each library in a process of its own.

    python bench/compare                       the built-in workloads
    python bench/compare kmeans dbscan         those whose names start so
    python bench/compare --file rows.csv -k 8  the same kinds of job on your own rows

It prints a table, and writes that, the figures as JSON, and a chart. A peer counts only if the
quality of its answer, computed here from the answer alone, is within the workload's slack of the
first peer's. The exit status is 1 if coterie's is not.
"""

import argparse
import json
import sys
from pathlib import Path

from measuring import machine, measure
from reporting import draw_chart, markdown_table, ratio
from workloads import built_in, for_file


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
    options = parser.parse_args()
    try:
        known = for_file(options.file, options.k) if options.file else built_in()
    except (OSError, ValueError) as error:
        parser.error(str(error))
    chosen = [each for each in known if each.name.startswith(tuple(options.prefixes))]
    if not chosen:
        parser.error(f"no such workload; there are {', '.join(each.name for each in known)}")
    options.output.mkdir(parents=True, exist_ok=True)
    results = []
    for workload in chosen:
        print(workload.name, file=sys.stderr, flush=True)
        results.append(measure(workload, options.seed, options.time_limit))
    report = {"machine": machine(results), "seed": options.seed, "results": results}
    (options.output / "results.json").write_text(json.dumps(report, indent=1) + "\n")
    (options.output / "table.md").write_text(table := markdown_table(results))
    print(table)
    if any(map(ratio, results)):
        draw_chart(report, options.output / "chart.png")
    return not all(result["runs"]["coterie"].get("holds") for result in results)


if __name__ == "__main__":
    sys.exit(main())
