"""False alarms of the drift watch on generated features that never change.

Each run fits a new reference, and replays unchanged rows through four simulated nodes. Then the
rows do change, to show that the levels have not simply been raised out of reach.
"""

import argparse

import numpy as np
from fleet import POOLED, REFERENCE, fit, simulate, vectors
from scipy.signal import lfilter

STEP = 200


def memory(random, count, kept):
    return lfilter([np.sqrt(1 - kept**2)], [1, -kept], random.normal(size=count + 500))[500:]


def sessions(random, count, mean_rows):
    return random.normal(size=count)[np.cumsum(random.random(count) < 1 / mean_rows) % count]


def mixed(latent):
    """A skewed number, a category and a boolean, which all follow one hidden value."""
    return {
        "number": np.exp(latent),
        "category": np.digitize(latent, [-1, 0, 1, 2]) * 1.0,
        "flag": (latent > 1.5) * 1.0,
    }


def wide(random, count, shift):
    return {f"f{at}": random.normal(shift * (at == 0), 1, count) for at in range(100)}


def clusters(random, count, shift):
    points = random.normal(size=(count, 64)) + 4 * np.eye(64)[random.integers(6, size=count)]
    return {"vector": vectors(points + 4 * shift * np.eye(64)[0])}


KINDS = {
    "independent rows": lambda random, count, shift: mixed(random.normal(shift, 1, count)),
    "100 numbers": wide,
    "64-value vectors": clusters,
    "autocorrelation 0.5": lambda random, count, shift: mixed(memory(random, count, 0.5) + shift),
    "autocorrelation 0.95": lambda random, count, shift: mixed(memory(random, count, 0.95) + shift),
    "sessions of 10 rows": lambda random, count, shift: mixed(sessions(random, count, 10) + shift),
}


def run(make, seed, windows, shuffled):
    random = np.random.default_rng(seed)
    reference = make(random, REFERENCE, 0)
    order = random.permutation(REFERENCE) if shuffled else np.arange(REFERENCE)
    watch = fit({name: column[order] for name, column in reference.items()})
    calm, moved = (
        watch.rows(make(random, n * POOLED, shift)) for n, shift in ((windows, 0), (2, 1))
    )
    told, _ = simulate(watch, np.concatenate((calm, moved)), STEP)
    late = [row - len(calm) for row in told if row > len(calm)]
    return len(told) - len(late), min(late, default=np.inf)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--windows", type=int, default=10, help="pooled windows in a run")
    options = parser.parse_args()
    print(
        f"| Rows | False alarms in {options.runs * options.windows} windows "
        "| Rows to tell a shift of 1 sd |\n|---|--:|--:|"
    )
    cases = [(name, False) for name in KINDS] + [(name, True) for name in list(KINDS)[-2:]]
    for name, shuffled in cases:
        runs = [run(KINDS[name], seed, options.windows, shuffled) for seed in range(options.runs)]
        alarms, delays = np.array(runs).T
        label = name + ", shuffled reference" * shuffled
        print(f"| {label} | {alarms.sum():.0f} | {np.median(delays):,.0f} |", flush=True)
