"""python -m benchmarks [--quick] [suite ...]"""

import argparse
from importlib import import_module

SUITES = (
    "library",
    "quality",
    "scorecard",
    "ensembles",
    "real_tables",
    "streaming",
    "service",
    "replicas",
    "neighbours",
    "shapes",
    "interfaces",
    "scale",
    "proof",
)

parser = argparse.ArgumentParser(prog="benchmarks", description="whytree beside its peers.")
parser.add_argument("suites", nargs="*", metavar="suite", help=f"any of {SUITES}; all by default")
parser.add_argument("--quick", action="store_true", help="smaller inputs, for a few minutes' run")
arguments = parser.parse_args()
if unknown := set(arguments.suites) - set(SUITES):
    parser.error(f"no suite is named {unknown.pop()!r}: choose from {', '.join(SUITES)}")
for suite in arguments.suites or SUITES:
    import_module(f"benchmarks.{suite}").run(arguments.quick)
