"""Estimates Arm's hot loops from their assembly, after `make arm`: python tools/arm_loops.py.

For each file it takes the innermost loop with the most products. llvm-mca assumes that every load
hits the first cache, so the figures are upper bounds.
"""

import re
import subprocess
from pathlib import Path

OBJECTS = Path(__file__).parents[1] / "build" / "arm" / "meson" / "csrc"
CORES = ("neoverse-n1", "neoverse-v2", "apple-m1")
FILES = [
    "32.a.p/kmeans_filter",
    "32.a.p/neighbors_filter",
    "32.a.p/screen_band",
    "32.a.p/linalg_products",
    "64.a.p/linalg_products",
    "64.a.p/kernels_gaussian",
    "64.a.p/mixture_densities",
    "64.a.p/mixture_moments",
]
LINE = re.compile(r"^ *([0-9a-f]+):\s+(.*?)\s*(?:<.*|//.*)?$", re.MULTILINE)
BRANCH = re.compile(r"(?:b(?:\.\w+)?|[ct]bn?z)\s.*?0x([0-9a-f]+)$")


def innermost_loops(path):
    words = ["llvm-objdump-19", "-d", "--no-show-raw-insn", "--mattr=+dotprod", "-j", ".text", path]
    listing = subprocess.check_output(words, text=True)
    code = {int(at, 16): text for at, text in LINE.findall(listing) if text}
    for end, text in code.items():
        if (jump := BRANCH.match(text)) and (start := int(jump[1], 16)) < end:
            body = [code[at] for at in range(start, end, 4)]
            if not any(map(BRANCH.match, body)):
                yield body


def cycles(body, core):
    words = ["llvm-mca-19", "-mtriple=aarch64", f"-mcpu={core}", "-iterations=100"]
    said = subprocess.check_output(words, input="\n".join(body), text=True)
    return int(re.search(r"Total Cycles: +(\d+)", said)[1]) / 100


print("file, product, products in the loop, stack accesses, products a cycle on", *CORES)
for name in FILES:
    loops = list(innermost_loops(OBJECTS / f"libdotprod_{name}.c.o"))
    for product in ("sdot", "fmla"):
        body = max(loops, key=lambda loop, product=product: " ".join(loop).count(product))
        if count := " ".join(body).count(product):
            rates = (f"{count / cycles(body, core):5.1f}" for core in CORES)
            print(f"{name:26} {product} {count:3} {' '.join(body).count('[sp'):3}", *rates)
