"""Seeded fault runs: a storm, then a calm in which the fleet must recover, keep its promise,
and have told its receivers of all that is wrong.

PYTHONPATH=tests python -m support.chaos FIRST_SEED COUNT [--story NAME]
"""

import argparse
import gc
from concurrent.futures import ProcessPoolExecutor

from support.pair_storm import PairStorm
from support.storm import NAMED_STORIES, STORIES, Storm


def failure(seed, story=None):
    """Every story has one coordinator for a seed, and a pair for a later one."""
    kind = PairStorm if seed // len(STORIES) % 2 else Storm
    try:
        kind(seed, story).run()
    except Exception as error:
        return f"seed {seed}: {error!r}"
    return None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--story", choices=NAMED_STORIES)
    options = parser.parse_args()
    gc.freeze()
    gc.set_threshold(50_000)  # a run is short, and nearly all that it makes lasts to its end
    with ProcessPoolExecutor() as pool:
        seeds = range(options.first, options.first + options.count)
        outcomes = pool.map(failure, seeds, [options.story] * options.count, chunksize=20)
        failures = [text for text in outcomes if text]
    print(*failures, f"{options.count - len(failures)} passed, {len(failures)} failed", sep="\n")
    raise SystemExit(bool(failures))
