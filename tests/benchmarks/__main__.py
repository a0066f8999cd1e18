"""Speed and memory, each figure beside its baseline in the same run. docs/performance.md gives the methods."""

import argparse

from deploy.sandbox.cluster import VERSIONS
from tests.benchmarks import (
    black_holes,
    explain,
    failed,
    ledger,
    load,
    outcomes,
    probing,
    questions,
    ssh_config,
    sweep,
)

BENCHMARKS = {
    "questions": questions.main,
    "probing": probing.main,
    "failed": failed.main,
    "sweep": sweep.main,
    "ssh-config": lambda version: ssh_config.main(),
    "outcomes": outcomes.main,
    "black-holes": black_holes.main,
    "ledger": lambda version: ledger.main(),
    "explain": lambda version: explain.main(),
    "load": load.main,
}

parser = argparse.ArgumentParser("./dev bench", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(BENCHMARKS)} (default: all)")
parser.add_argument("--slurm", choices=VERSIONS, default=VERSIONS[0])
options = parser.parse_args()
if unknown := set(options.names) - BENCHMARKS.keys():
    parser.error(f"no benchmark is named {unknown.pop()}")
for name in options.names or BENCHMARKS:
    BENCHMARKS[name](options.slurm)
