"""Runs test suites that others wrote with and without `-p coterie.accel`: `make suites`.

The arguments name scikit-learn's modules, or imblearn. A case counts if it passes without.
"""

import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

LEAST_SHARE = 0.98
MIRRORED = ["cluster", "mixture", "neighbors", "svm", "linear_model", "tree", "ensemble", "metrics"]


SKIPPED = "skipped"


def failure_of(case):
    return next((SKIPPED if each.tag == SKIPPED else each.get("message") for each in case), None)


def outcomes(packages, *options):
    with tempfile.TemporaryDirectory() as folder:
        quiet = ["-n", "auto", "-qq", "--tb=no", "-rN", "--junitxml", "cases.xml"]
        quiet += ["-W", "ignore", "-W", "error:coterie failed"]
        Path(folder, "pytest.ini").touch()
        subprocess.run(
            [sys.executable, "-m", "pytest", *quiet, *options, "--pyargs", *packages],
            cwd=folder,
            check=False,
        )
        cases = ElementTree.parse(Path(folder, "cases.xml")).iter("testcase")
        return {(case.get("classname"), case.get("name")): failure_of(case) for case in cases}


if __name__ == "__main__":
    packages = [
        name if name.startswith("imblearn") else f"sklearn.{name}"
        for name in sys.argv[1:] or MIRRORED
    ]
    patched = outcomes(packages, "-p", "coterie.accel")
    failures = {case: text for case, text in patched.items() if text not in (None, SKIPPED)}
    names = " or ".join({name.partition("[")[0] for _, name in failures})
    plain = outcomes(packages, "-k", names) if failures else {}
    failures = {case: text for case, text in failures.items() if plain.get(case, "") is None}
    passing = [case for case, text in patched.items() if text is None or case in failures]
    examples = {
        name.partition("[")[0]: " ".join(text.split())[:150] for (_, name), text in failures.items()
    }
    for name, count in Counter(name.partition("[")[0] for _, name in failures).most_common():
        print(f"{count:4} {name}: {examples[name]}")
    share = 1 - len(failures) / len(passing)
    print(f"{len(passing) - len(failures):,} of {len(passing):,} pass: {share:.2%}")
    sys.exit(share < LEAST_SHARE)
