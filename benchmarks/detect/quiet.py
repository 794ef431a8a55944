"""False pages of `eigenwatch simulate` on generated data that never changes, at a row a minute."""

import argparse

import numpy as np
from scipy.signal import lfilter
from scoring import simulated_pages

DAY = 1_440
STEP_ROWS = 30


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
    parser.add_argument("--widths", nargs="+", type=int, default=(10,))
    parser.add_argument("--hosts", type=int, default=10)
    parser.add_argument("--days", type=int, default=21)
    options = parser.parse_args()
    print("| Data | Columns | Pages on the first day | Later pages | Later host-days |")
    print("|---|---:|---:|---:|---:|")
    for kind in options.kinds:
        for width in options.widths:
            random, names = np.random.default_rng(width), map(str, range(options.hosts))
            tables = {f"h{name}": generated(kind, random, options.days, width) for name in names}
            pages = np.concatenate(list(simulated_pages(tables, 60, DAY, STEP_ROWS).values()))
            counts = (pages < DAY).sum(), (pages >= DAY).sum(), options.hosts * (options.days - 1)
            print(f"| {kind} | {width} |", *(f"{count} |" for count in counts), flush=True)


if __name__ == "__main__":
    main()
