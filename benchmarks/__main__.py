"""python -m benchmarks [--quick] [suite ...]"""

import argparse
import subprocess
import sys
import time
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
if len(suites := arguments.suites or SUITES) == 1:
    import_module(f"benchmarks.{suites[0]}").run(arguments.quick)
    sys.exit()

# A process each, so that none inherits another's memory, and a failure loses only its own figures.
failed = []
for suite in suites:
    started = time.monotonic()
    command = [sys.executable, "-m", "benchmarks", suite, *["--quick"] * arguments.quick]
    if subprocess.run(command, check=False).returncode:
        failed.append(suite)
    print(f"\n{suite} took {time.monotonic() - started:.0f} s.", flush=True)
sys.exit(f"These suites failed: {', '.join(failed)}." if failed else None)
