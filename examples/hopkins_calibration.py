"""Prints how often Hopkins' test rejects data with no structure, for docs/methods.md."""

import numpy as np

from coterie import hopkins

N_TRIALS = 1000
CASES = [
    (500, 1, {}),
    (500, 2, {}),
    (200, 5, {}),
    (200, 2, {"rank": 10}),
    (200, 3, {"reference": "normal"}),
    (200, 10, {"n_repeats": 0}),
]

rng = np.random.default_rng(0)
print(f"| Rows | Features | Options | Rejected, of {N_TRIALS:,} |\n| --- | --- | --- | --- |")
for n, d, options in CASES:
    draw = rng.normal if "reference" in options else rng.uniform
    tests = [hopkins(draw(size=(n, d)), **options, random_state=rng) for _ in range(N_TRIALS)]
    shown = ", ".join(f"`{name}={value!r}`" for name, value in options.items())
    print(f"| {n} | {d} | {shown} | {np.mean([test.pvalue <= 0.05 for test in tests]):.1%} |")
