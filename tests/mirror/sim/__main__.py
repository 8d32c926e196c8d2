"""Runs many seeds, or replays one with a trace: python -m tests.mirror.sim --help"""

import argparse
import gc
import math
import sys
import time
from collections import Counter

from tests.mirror.sim.seeds import run_seed


def replay(seed):
    trace = []
    try:
        run_seed(seed, trace)
    finally:
        print("\n".join(trace))


def sweep(seeds, most_failures, minutes):
    deadline = time.monotonic() + 60 * minutes
    tally, failures, done = Counter(), 0, 0
    # Each world is a cycle. Without this, collecting it walks over every imported module too.
    gc.freeze()
    gc.set_threshold(50_000)
    try:
        for seed in seeds:
            try:
                tally += run_seed(seed)
            except Exception as error:
                failures += 1
                print(f"seed {seed}: {type(error).__name__}: {error}", flush=True)
            done += 1
            if failures >= most_failures or time.monotonic() > deadline:
                break
            if done % 1000 == 0:
                print(f"{done:,} seeds so far", flush=True)
    finally:
        print(f"{done:,} seeds, {failures} failed, {time.process_time():.0f} s of CPU")
        print(", ".join(f"{name} {number:,}" for name, number in sorted(tally.items())))
    return failures


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.mirror.sim")
    parser.add_argument("--seeds", type=int, default=1000, help="how many to run")
    parser.add_argument("--first", type=int, default=0, help="the seed to begin with")
    parser.add_argument("--failures", type=int, default=10, help="give up after so many")
    parser.add_argument("--minutes", type=float, default=math.inf, help="end after so long")
    parser.add_argument("--replay", type=int, metavar="SEED", help="print each step of one seed")
    options = parser.parse_args()
    if options.replay is not None:
        replay(options.replay)
    elif sweep(range(options.first, options.first + options.seeds), options.failures, options.minutes):
        sys.exit(1)


if __name__ == "__main__":
    main()
