"""False pages for each host and month, in fleets of 10 and of 1,000.

Each host of a fleet repeats the false findings of one generated or real host, from a random start,
and the coordinator's own rule weighs them. The price is the labelled anomalies that would still
page, were each on one host alone. `--simulate` runs whole fleets of generated hosts through
`eigenwatch simulate` instead, which counts the pooled model's pages too.
"""

import argparse
import os
from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy.signal import lfilter
from scoring import DAY_S, SLACK_ROWS, START_S, Labelled, editions_of, load, simulated_pages

from eigenwatch.protocol.conditions import IncidentRules
from eigenwatch.watches.host.conditions import SlightMoves, weight_to_page

DAY = 1_440
STEP_ROWS = 30
LEARNING = 2 * DAY
SPAN_S = IncidentRules().span_of("")
FLEETS = 1, 10, 1_000
HOSTS_IN_ALL = 1_000
"""Small fleets are drawn again and again, until they hold so many."""


def generated(kind: str, random: np.random.Generator, days: int, width: int) -> np.ndarray:
    noise, phase = random.normal(size=(days * DAY, width)), np.arange(days * DAY)[:, None] / DAY % 1
    match kind.split():
        case ["autocorrelated", memory]:
            noise[0] /= np.sqrt(1 - float(memory) ** 2)
            return lfilter([1], [1, -float(memory)], noise, axis=0)
        case ["daily", "wave"]:
            return noise + np.linspace(2, 20, width) * np.sin(2 * np.pi * phase + np.arange(width))
        case ["daily", "steps"]:
            return noise + 12 * (abs(phase - 0.55) < 0.2) * (np.arange(width) % 2 == 0)
        case ["t3"]:
            return random.standard_t(3, noise.shape)
    return noise


KINDS = "Gaussian", "autocorrelated 0.9", "autocorrelated 0.99", "daily wave", "daily steps", "t3"


def false_findings(host: Labelled) -> tuple[list, float]:
    """With the time of each edition among the calm rows alone, and how long those last."""
    calm = np.arange(len(host.rows)) >= host.start
    for first, end in host.anomalies:
        calm[first : end + SLACK_ROWS] = False
    times_s, editions = calm.cumsum() * host.period_s, editions_of(host)
    return [(times_s[row], f) for row, f in editions if calm[f.found.row - 1]], times_s[-1]


def repeated(hosts: Sequence[tuple[list, float]], size: int, random: np.random.Generator) -> float:
    """The pages of one fleet in a month. A host that has less starts again."""
    told = []
    for name in range(size):
        editions, length_s = hosts[random.integers(len(hosts))]
        starts_s = np.arange(-random.uniform(0, length_s), 30 * DAY_S, length_s)
        for turn, start_s in enumerate(starts_s):
            told += [(start_s + at_s, f.replace(name=f"{name} {turn}")) for at_s, f in editions]
    slight, needed, paged = SlightMoves(), weight_to_page(size), {}
    for now_s, finding in sorted(told, key=lambda one: one[0]):
        passed = slight.take(finding, now_s, needed)
        for one in filter(None, [passed, *slight.release(now_s - SPAN_S, needed)]):
            paged.setdefault((one.name, one.episode), now_s)
    return sum(0 <= at_s < 30 * DAY_S for at_s in paged.values())


def print_repeated(what: str, hosts: Sequence[Labelled]) -> None:
    own, random = list(map(false_findings, hosts)), np.random.default_rng(0)
    pages = (sum(repeated(own, n, random) for _ in range(HOSTS_IN_ALL // n)) for n in FLEETS)
    print(f"| {what} |", *(f"{count / HOSTS_IN_ALL:.2f} |" for count in pages), flush=True)


def print_caught(what: str, hosts: Sequence[Labelled]) -> None:
    tallies = np.zeros((len(FLEETS), 3), int)
    for host in hosts:
        editions = editions_of(host)
        for tally, needed in zip(tallies, map(weight_to_page, FLEETS), strict=True):
            heavy = [(f.episode, row) for row, f in editions if (f.weight or needed) >= needed]
            tally += host.score(np.array(list(dict(reversed(heavy)).values()), int))
    print(f"| {what}, caught of {tallies[0, 2]} |", *(f"{n} |" for n in tallies[:, 1]), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--widths", nargs="+", type=int, default=(1, 40))
    parser.add_argument("--hosts", type=int, default=5, help="how many are generated")
    parser.add_argument("--days", type=int, default=32, help="of which two are only learnt from")
    parser.add_argument("--simulate", action="store_true")
    options = parser.parse_args()
    sizes, times_s = (
        [options.hosts] if options.simulate else FLEETS,
        START_S + 60.0 * np.arange(options.days * DAY),
    )
    print("| Hosts in the fleet |", *(f"{size:,} |" for size in sizes))
    print("|---|" + "--:|" * len(sizes))
    if "EIGENWATCH_DATA" in os.environ and not options.simulate:
        for name in ("smd", "nab", "services"):
            print_repeated(name, load(name))
            print_caught(name, load(name))
    for kind, width in product(options.kinds, options.widths):
        random, what = np.random.default_rng(width), f"{kind}, width {width}"
        tables = (generated(kind, random, options.days, width) for _ in range(options.hosts))
        hosts = [Labelled(rows, times_s, LEARNING) for rows in tables]
        if options.simulate:
            pages = (np.concatenate(simulated_pages(hosts, DAY, STEP_ROWS)) >= LEARNING).sum()
            print(f"| {what} | {pages / sum(host.calm_months for host in hosts):.2f} |", flush=True)
        else:
            print_repeated(what, hosts)


if __name__ == "__main__":
    main()
