"""The clustering paper's tables beside escrow, in messages and bytes, as Markdown.

    EIGENWATCH_DATA=DIR python benchmarks/thresholds/traffic.py

Every run is checked against the true verdict at every step. Without EIGENWATCH_DATA, only the
generated stream is replayed. It exits 1 if escrow misses a target.
"""

import argparse
import os

from streams import Replay, generated, reuters

from eigenwatch.watches.threshold.clustering_paper import Cluster
from eigenwatch.watches.threshold.escrow import ThresholdEscrow
from eigenwatch.watches.threshold.watch import NORMS

HALF_OF_AUTOMON = {"deposits": 4_572, "delivery": 8_647, "february": 6_198}
LEAST_SAVING_OVER_CLUSTER = 10


def measure(stream, strategy, method):
    summary = Replay(stream, strategy).run()
    counts = (summary[name] for name in ("collections", "balancings", "messages", "bytes"))
    print(f"| {method} |", *(f"{count:,} |" for count in counts), flush=True)
    return summary["messages"]


def paper_runs(stream, norm, alphas):
    """Tables 2 to 5, and clustering without weights at its best α. Returns the fewest messages."""
    messages = [
        measure(stream, Cluster(norm, weights=False, clustering=False), f"{norm} plain"),
        measure(stream, Cluster(norm, clustering=False), f"{norm} weighted"),
    ]
    both = {a: measure(stream, Cluster(norm, a), f"{norm} weighted, α={a}") for a in alphas}
    best = min(both, key=both.get)
    alone = measure(stream, Cluster(norm, best, weights=False), f"{norm} unweighted, α={best}")
    return min(*messages, *both.values(), alone)


def compare(stream, norms, alphas):
    """Print one term's table, and say whether escrow met its target."""
    on_change = int(stream.changed[1:].sum())
    print(f"\n## {stream.term}: {len(stream.rows):,} documents, window {stream.window:,}\n")
    print("| Method | Collections | Balancings | Messages | Bytes |\n|---|--:|--:|--:|--:|")
    print(f"| report on change | | | {on_change:,} | |")
    escrow = measure(stream, ThresholdEscrow(), "escrow")
    best = min((paper_runs(stream, norm, alphas) for norm in norms), default=None)
    if best:
        print(f"\nescrow sends {best / escrow:.1f}x fewer messages than the best of these runs")
    if stream.term in HALF_OF_AUTOMON:
        return escrow < on_change and escrow <= HALF_OF_AUTOMON[stream.term]
    return not best or best >= LEAST_SAVING_OVER_CLUSTER * escrow


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--terms", nargs="+", help="default: all")
    parser.add_argument("--norms", nargs="*", choices=NORMS, default=list(NORMS))
    parser.add_argument("--alphas", nargs="+", type=float, default=[0.25, 0.5, 0.75])
    options = parser.parse_args()
    streams = [*(reuters() if "EIGENWATCH_DATA" in os.environ else ()), *generated()]
    chosen = [stream for stream in streams if not options.terms or stream.term in options.terms]
    missed = [s.term for s in chosen if not compare(s, options.norms, options.alphas)]
    raise SystemExit(f"escrow missed its target for {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
