"""Compares the engine with PyTorch on random modules and steps, taking the three vector widths in turn.

python benchmarks/fuzzing.py FIRST_SEED COUNT [--seconds LIMIT]
"""

import argparse
import collections
import os
import sys
import tempfile
import time
from pathlib import Path

import torch

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from random_steps import compare

from netlet import NotCompilable

TARGETS = ["host", "avx2", "sse"]


def outcome(seed):
    os.environ["NETLET_TARGET"] = TARGETS[seed % 3]
    try:
        compare(seed)
    except Exception as error:
        print(seed, TARGETS[seed % 3], type(error).__name__, " ".join(str(error).split())[:300], flush=True)
        return "refused" if type(error) is NotCompilable else "disagreed"
    return "agreed"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--seconds", type=float, default=float("inf"), help="of CPU time, after which to stop")
    options, outcomes = parser.parse_args(), collections.Counter()
    torch.set_num_threads(1)
    for seed in range(options.first, options.first + options.count):
        outcomes[outcome(seed)] += 1
        if time.process_time() > options.seconds:
            break
    print(f"Seeds {options.first} to {seed}: {dict(outcomes)}, in {time.process_time():.0f} s")
    return outcomes["disagreed"] > 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["NETLET_CACHE"]:
        sys.exit(main())
