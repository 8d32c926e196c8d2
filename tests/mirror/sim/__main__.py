"""Runs many seeds, or replays one with a trace: python -m tests.mirror.sim --help"""

import argparse
import gc
import math
import sys
import time
from collections import Counter

from tests.mirror.sim.changelog import run_changelog_seed
from tests.mirror.sim.seeds import run_seed


def replay(run, seed):
    trace = []
    try:
        run(seed, trace)
    finally:
        print("\n".join(trace))


def sweep(run, seeds, most_failures, minutes):
    deadline = time.monotonic() + 60 * minutes
    tally, failures, done = Counter(), 0, 0
    # Each world is a cycle. Without this, collecting it walks over every imported module too.
    gc.freeze()
    gc.set_threshold(50_000)
    try:
        for seed in seeds:
            try:
                tally += run(seed)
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
    parser.add_argument("--changelog", action="store_true", help="judge a consumer's copy of a changelog")
    options = parser.parse_args()
    run = run_changelog_seed if options.changelog else run_seed
    if options.replay is not None:
        replay(run, options.replay)
    elif sweep(run, range(options.first, options.first + options.seeds), options.failures, options.minutes):
        sys.exit(1)


if __name__ == "__main__":
    main()
