"""False pages on generated data that never changes, at a row a minute."""

import argparse

import numpy as np
from scipy.signal import lfilter
from scoring import START_S, Labelled, detected_pages, simulated_pages

DAY = 1_440
STEP_ROWS = 30
LEARNING = 2 * DAY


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--widths", nargs="+", type=int, default=(1, 10, 40))
    parser.add_argument("--hosts", type=int, default=10)
    parser.add_argument("--days", type=int, default=32)
    parser.add_argument("--fleet", action="store_true", help="through `eigenwatch simulate`")
    options = parser.parse_args()
    times_s = START_S + 60.0 * np.arange(options.days * DAY)
    months = options.hosts * (len(times_s) - LEARNING) / (30 * DAY)
    print("| Data | Columns | Pages a host in its first two days | Later, for each host-month |")
    print("|---|---:|---:|---:|")
    for kind in options.kinds:
        for width in options.widths:
            random = np.random.default_rng(width)
            tables = (generated(kind, random, options.days, width) for _ in range(options.hosts))
            hosts = (Labelled(rows, times_s) for rows in tables)
            by_host = (
                simulated_pages([*hosts], DAY, STEP_ROWS)
                if options.fleet
                else map(detected_pages, hosts)
            )
            pages = np.concatenate(list(by_host))
            rates = (pages < LEARNING).sum() / options.hosts, (pages >= LEARNING).sum() / months
            print(f"| {kind} | {width} |", *(f"{rate:.2f} |" for rate in rates), flush=True)


if __name__ == "__main__":
    main()
