"""Score the default answers of coterie and its peers on labeled data, and print the tables.

    python bench/quality FOLDER                   every suite
    python bench/quality FOLDER tables train      those whose names start so

FOLDER holds shapes.npz, Parquet tables, or both; docs/quality.md has their layout and sources. A
peer that is not installed is left out. The peers' scores are kept in --output and used again, so
delete that folder after an upgrade of theirs or a change of the data.
"""

import argparse
import json
import sys
import warnings
from pathlib import Path

import numpy as np
from suites import OURS, SUITES, Suite

# A data set is listed as lost if a peer is ahead by this much.
CLEAR_LEAD = 0.1

Scores = dict[str, dict[str, float]]  # By contender, and then by data set.


def score_suite(suite: Suite, folder: Path, known: Scores) -> Scores:
    cases, scores = suite.read(folder), {}
    for name, contender in suite.contenders.items():
        own = {} if name == OURS else known.get(name, {})
        print(f"{suite.name}: {name}", file=sys.stderr, flush=True)
        try:
            scores[name] = {
                case.name: own[case.name] if case.name in own else suite.score(contender, case)
                for case in cases
            }
        except ModuleNotFoundError as error:
            if name == OURS:
                raise
            print(f"  left out: {error}", file=sys.stderr)
    return scores if cases else {}


def mean(scores: dict[str, float]) -> float:
    return float(np.mean(list(scores.values())))


def summary(suite: Suite, scores: Scores) -> str:
    peers = sorted(scores.keys() - {OURS}, key=lambda name: -mean(scores[name]))
    listed = ", ".join(f"{name} {mean(scores[name]):.3f}" for name in peers)
    ours = scores[OURS]
    return f"| {suite.title} | {len(ours)} | {suite.measure} | {mean(ours):.3f} | {listed} |"


def losses(suite: Suite, scores: Scores) -> str:
    lost = []
    for case, ours in scores[OURS].items():
        best, peer = max((own[case], name) for name, own in scores.items())
        if best - ours >= (suite.clear_lead or CLEAR_LEAD):
            lost.append(f"{case} {ours:.2f} ({peer} {best:.2f})")
    return f"| {suite.title} | {'; '.join(lost) or 'none'} |"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="the folder of labeled data sets")
    parser.add_argument("prefixes", nargs="*", default=[""], help="the start of a suite's name")
    parser.add_argument("--output", type=Path, default=Path("build/quality"), help="a folder")
    options = parser.parse_args()
    chosen = [suite for suite in SUITES if suite.name.startswith(tuple(options.prefixes))]
    if not chosen:
        parser.error(f"no such suite; there are {', '.join(suite.name for suite in SUITES)}")
    options.output.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    results = []
    for suite in chosen:
        path = options.output / f"{options.folder.resolve().name}-{suite.name}.json"
        known = json.loads(path.read_text()) if path.exists() else {}
        if scores := score_suite(suite, options.folder, known):
            path.write_text(json.dumps(scores, indent=1) + "\n")
            results.append((suite, scores))
    if not results:
        parser.error(f"{options.folder} has no shapes.npz or Parquet table for these suites")
    print("| Task | Sets | Score | coterie | Peers |\n| --- | --- | --- | --- | --- |")
    print(*(summary(*result) for result in results), sep="\n")
    print("\n| Task | Our score, and the best peer's |\n| --- | --- |")
    print(*(losses(*result) for result in results), sep="\n")


if __name__ == "__main__":
    main()
