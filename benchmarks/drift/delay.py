"""How soon drift in an embedding is told, beside central tests that see every row.

One group of topics is 5% of the reference, and then grows in the stream. The central tests compare
the latest pooled window with the whole reference, as often as the fleet talks:

  means       the distance between the two means
  classifier  a ridge discriminant, fitted on half of each side and scored on the other halves

For a fair race, every test's threshold is set so that the same share of unchanged runs alarms.
The watch is also run as it ships, through the simulator, which counts its bytes.
"""

import argparse
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from fleet import POOLED, REFERENCE, fit, simulate, vectors

STEP, USUAL = 40, 0.05
CALM_ROWS, SHIFTED_ROWS = 6 * POOLED, 3 * POOLED
FALSE_RUNS = 0.02
RIDGES = 0.3, 3, 30
TOPICS = "crude,grain,wheat,corn,ship,nat-gas,oilseed,sugar,coffee"


def load(path, topics):
    table = pq.read_table(path)
    grows = np.array([bool(topics & set(labels)) for labels in table["labels"].to_pylist()])
    return np.array(table["embedding"].to_pylist(), np.float32), grows


def window_means(values):
    """Of each pooled window, a step apart."""
    steps = np.cumsum(values.reshape(-1, STEP, values.shape[1]).sum(axis=1), axis=0, dtype=float)
    steps = np.vstack((np.zeros(values.shape[1]), steps))
    return (steps[POOLED // STEP :] - steps[: -POOLED // STEP]) / POOLED


class Trial:
    """One reference, and streams that are drawn from the documents outside it."""

    def __init__(self, points, grows, seed):
        self.random = random = np.random.default_rng(seed)
        decks = [random.permutation(np.flatnonzero(grows == kind)) for kind in (False, True)]
        rare = random.binomial(REFERENCE, USUAL)
        chosen = random.permutation(np.concatenate((decks[0][: REFERENCE - rare], decks[1][:rare])))
        self.decks = decks[0][REFERENCE - rare :], decks[1][rare:]
        self.watch = fit({"embedding": vectors(points[chosen])})
        self.rows = self.watch.rows({"embedding": vectors(points)})
        self.zone = replace(self.watch.zone(None), assumed=1)
        self.variances, axes = np.linalg.eigh(np.cov(points[chosen].T))
        self.points = (points - points[chosen].mean(axis=0)) @ axes.astype(np.float32)
        self.half = self.points[chosen[::2]].mean(axis=0)

    def stream(self, shares):
        usual, rare = (self.random.choice(deck, len(shares)) for deck in self.decks)
        return np.where(self.random.random(len(shares)) < shares, rare, usual)

    def scores(self, stream):
        """Each test's statistic, for each window of a stream."""
        bins = np.eye(self.watch.histograms.size, dtype=np.float32)[
            self.rows[stream, 0].astype(int)
        ]
        distances = self.watch.histograms.distances(
            window_means(bins), self.watch.histograms.reference
        )[:, 0]
        pairs = self.points[stream].reshape(len(stream) // 2, 2, -1)
        halves = [window_means(pairs[:, side].repeat(2, axis=0)) for side in (0, 1)]
        scores = {"watch": distances, "means": np.square(halves[0] + halves[1]).sum(axis=1)}
        moves = halves[0] - self.half, halves[1] + self.half
        for ridge in RIDGES:
            weights = [move / (self.variances + ridge * self.variances.mean()) for move in moves]
            scores[f"classifier {ridge}"] = sum(
                (w * held_out).sum(axis=1) / np.sqrt(np.square(w) @ self.variances)
                for w, held_out in zip(weights, moves[::-1], strict=True)
            )
        return scores


def delay(scores, threshold):
    above = np.flatnonzero(scores[1:] > threshold)
    return (above[0] + 1) * STEP if len(above) else np.inf


def shown(rows):
    return f"{rows:,.0f}" if np.isfinite(rows) else "not told"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    data = Path(os.environ.get("EIGENWATCH_DATA", "."))
    parser.add_argument(
        "--file", default=data / "reuters/embedded.parquet", help="with `labels` and `embedding`"
    )
    parser.add_argument("--topics", default=TOPICS)
    parser.add_argument("--shares", type=float, nargs="+", default=[0.1, 0.15, 0.2, 0.3, 0.4])
    parser.add_argument("--references", type=int, default=40)
    parser.add_argument("--simulated", type=int, default=5, help="how many also run as a fleet")
    options = parser.parse_args()
    points, grows = load(options.file, set(options.topics.split(",")))

    peaks, alarms, paths, fleets = [], 0, {share: [] for share in options.shares}, {}
    for seed in range(options.references):
        trial = Trial(points, grows, seed)
        for _ in range(5):
            calm = trial.scores(trial.stream(np.full(CALM_ROWS, USUAL)))
            peaks.append({test: scores.max() for test, scores in calm.items()})
            alarms += calm["watch"].max() > trial.zone.levels.level(POOLED)[0]
        for share in options.shares:
            stream = trial.stream(np.repeat([USUAL, share], [CALM_ROWS, SHIFTED_ROWS]))
            paths[share].append(trial.scores(stream[CALM_ROWS - POOLED :]))
            if seed < options.simulated:
                told, sent = simulate(trial.watch, trial.rows[stream], STEP)
                first = min((row - CALM_ROWS for row in told if row > CALM_ROWS), default=np.inf)
                fleets.setdefault(share, []).append(
                    (first, sent / (len(stream) * points[0].nbytes))
                )

    thresholds = {t: np.quantile([p[t] for p in peaks], 1 - FALSE_RUNS) for t in peaks[0]}
    print(
        f"Unchanged runs of {CALM_ROWS:,} rows above the watch's own level: "
        f"{alarms} of {len(peaks)}."
    )
    print(f"Median rows until told. The first three alarm in {FALSE_RUNS:.0%} of those runs.\n")
    print(
        "| Share | Means | Classifier | Watch | Ratio | Watch as shipped | Bytes |\n|---|"
        + "--:|" * 6
    )
    for share, runs in paths.items():
        delays = {t: np.median([delay(run[t], at) for run in runs]) for t, at in thresholds.items()}
        classifier = min(delays[f"classifier {ridge}"] for ridge in RIDGES)
        best = min(delays["means"], classifier)
        ratio = f"{delays['watch'] / best:.2f}" if np.isfinite(delays["watch"] + best) else ""
        shipped, sent = np.median(fleets[share], axis=0)
        cells = *map(shown, (delays["means"], classifier, delays["watch"])), ratio, shown(shipped)
        print(f"| {USUAL:.0%} → {share:.0%} | {' | '.join(cells)} | {sent:.2%} |")


if __name__ == "__main__":
    main()
