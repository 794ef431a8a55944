"""A simulated year of 50 churning nodes: do the store, the memory and /metrics level off?

    python benchmarks/upkeep/year.py [--days 360] [--nodes 50] [--keep 30d|off]

The machines, the store, the dashboard's history and /metrics are the real ones; the clock, the
network and the rows are generated. Memory is that of the Python objects which each part holds.
"""

import argparse
import asyncio
import math
import sys
import tempfile
from collections import Counter
from pathlib import Path

from eigenwatch.system.times import parse_duration

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from support.year import Year


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=360)
    parser.add_argument("--nodes", type=int, default=50)
    parser.add_argument("--keep", default="30d")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        year = Year(Path(folder), options.nodes, parse_duration(options.keep) or math.inf)
        sizes = asyncio.run(year.live(options.days, 30, with_dashboard=True))
        kept = dict(year.store.execute("SELECT kind, count(*) FROM events GROUP BY kind"))
        year.store.close()
    print("| Day | Store, kB | Of which routine | Machine, kB | Dashboard, kB | /metrics, kB |")
    print("|---|---|---|---|---|---|")
    for day, *counts in sizes:
        print(f"| {day} | {' | '.join(f'{count / 1e3:,.0f}' for count in counts)} |")
    stored = Counter()
    for (kind, *_), count in year.journal.counts.items():
        stored[kind] += count
    print(*(f"{kind}: kept {kept.get(kind, 0):,} of {n:,}" for kind, n in stored.items()), sep="\n")


if __name__ == "__main__":
    main()
