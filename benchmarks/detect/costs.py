"""What the detectors hold, and what they add to the CPU time of taking in batches of rows."""

import time
import tracemalloc

import numpy as np

from eigenwatch.node.intake.watch_intake import Intake
from eigenwatch.protocol.monitor.watch import Host
from eigenwatch.watches.covariance.watch import CovarianceWatch

ROWS_A_SECOND = 100_000
WINDOW = 100_000
ROUNDS = 20


def watch_of(width: int, window: int) -> CovarianceWatch:
    return CovarianceWatch(tuple(map(str, range(width))), window)


def state_bytes(width: int) -> tuple[int, int]:
    """In memory and in a checkpoint, after four weeks of generated heavy tails, a row a minute."""
    rows = np.random.default_rng(0).standard_t(2, (28 * 1_440, width))
    tracemalloc.start()
    intake = Intake(watch_of(width, 2 * width))
    intake.push(rows, 60.0 * np.arange(len(rows)))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return held, sum(array.nbytes for array in intake.learned().values())


def added_share(width: int, batch: int) -> float:
    """After the stream's first four minutes, once its buckets have grown and are scored."""
    random, clock = np.random.default_rng(0), [0.0]
    batches = [random.normal(size=(batch, width)) for _ in range(300_000 // batch)]
    checked, bare = (Intake(watch_of(width, WINDOW), Host(calendar=lambda: clock[0])) for _ in "ab")
    bare.self_check = None

    def cost_s(intake: Intake) -> float:
        started_s = time.process_time()
        for rows in batches:
            clock[0] += batch / ROWS_A_SECOND * (intake is checked)
            intake.push(rows)
        return time.process_time() - started_s

    while clock[0] < 240:
        cost_s(checked)
    return float(np.median([cost_s(checked) / cost_s(bare) for _ in range(ROUNDS)])) - 1


def main() -> None:
    held, kept = state_bytes(40)
    print(f"At 40 columns: {held / 1e6:.1f} MB in memory, {kept / 1e6:.1f} MB in a checkpoint\n")
    print("| Columns | Rows in a batch | Added to the intake's cost |\n|---:|---:|---:|")
    for width in (8, 40):
        for batch in (1_000, 10_000):
            print(f"| {width} | {batch:,} | {added_share(width, batch):.0%} |", flush=True)


if __name__ == "__main__":
    main()
