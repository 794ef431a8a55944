"""Section 7.2 of the eigen paper, with `peer` and `escrow` side by side, on generated galaxies.

Nodes sit on a spanning tree of a Barabási-Albert graph. One tick is a virtual millisecond.
"""

import argparse
import itertools
import json
import random
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from eigenwatch.coordinator.fleet.tree import ROOT, Tree
from eigenwatch.coordinator.machine import Fleet
from eigenwatch.models.moments import Eigenstate
from eigenwatch.plane.galaxy_stream import COLUMNS, galaxies
from eigenwatch.protocol.limits import MAX_FANOUT, MAX_WAIT_S
from eigenwatch.protocol.tree import Settings
from eigenwatch.replay.simulator import Impairments, Simulation
from eigenwatch.watches.covariance.eigen_paper.peer import Peer
from eigenwatch.watches.covariance.escrow import Escrow
from eigenwatch.watches.covariance.watch import CovarianceWatch

EPOCHS, EPOCH_S, TENTH_S, BUCKET_S = 5, 200.0, 10.0, 0.5
PAPER_BIN_ROWS = 155_650 // EPOCHS
SPIN_DEGREES = 25
"""Between epochs the galaxies spin within their plane, which moves the first eigenvector."""
STRATEGIES = {"peer": Peer(BUCKET_S, BUCKET_S), "escrow": Escrow()}
SETTINGS = {
    "paper": "The paper's sizes: 31,130 rows in all, `leading`, tolerance 0.02",
    "600": "600 rows a node, `covariance`, tolerance 0.3",
}
MEASURES = {
    "error": "eigenvector error",
    "messages": "messages per node per L",
    "collections": "collections per epoch",
    "bytes": "bytes per node per L",
    "detect": "ticks to detect",
}


@dataclass(frozen=True)
class Trial:
    setting: str
    nodes: int
    strategy: str
    seed: int
    batches: int
    """How many deliveries bring a node the tenth of its window that 10,000 ticks replace."""

    def watch(self) -> CovarianceWatch:
        strategy = STRATEGIES[self.strategy]
        if self.setting == "paper":
            window = PAPER_BIN_ROWS // self.nodes
            return CovarianceWatch(COLUMNS, window, 0.02, "leading", strategy=strategy)
        return CovarianceWatch(COLUMNS, 600, 0.3, strategy=strategy)


class PlannedTree(Tree):
    def __init__(self, parents: dict[str, str]) -> None:
        super().__init__(MAX_FANOUT)
        self._plan = parents

    def vacancy(self, name: str, avoid: str | None = None, kind: object = None) -> str | None:
        return self._plan[name]


def spanning_tree(nodes: int, seed: int) -> dict[str, str]:
    """Breadth first from the oldest node of a graph in which each newcomer makes two links."""
    chance, ends = random.Random(seed), [0, 1]
    links: dict[int, list[int]] = {0: [1], 1: [0]}
    for newcomer in range(2, nodes):
        chosen: list[int] = []
        while len(chosen) < 2:
            if (end := chance.choice(ends)) not in chosen:
                chosen.append(end)
        links[newcomer] = chosen
        for end in chosen:
            links[end].append(newcomer)
            ends += [end, newcomer]
    parents, frontier = {"0": ROOT}, [0]
    for node in frontier:
        for neighbour in links[node]:
            if str(neighbour) not in parents:
                parents[str(neighbour)] = str(node)
                frontier.append(neighbour)
    return parents


def run(trial: Trial) -> dict[str, float]:
    watch, parents = trial.watch(), spanning_tree(trial.nodes, trial.seed)
    fleet = Fleet(Settings((watch,), MAX_WAIT_S, MAX_WAIT_S), MAX_FANOUT, trial.nodes)
    simulation = Simulation(fleet, trial.seed, Impairments((0.01, 0.05)), PlannedTree(parents))
    network, draw = simulation.network, np.random.default_rng(trial.seed)
    for name in parents:
        simulation.start_node(name)
        while network.in_flight:
            network.step()
    for name in parents:
        simulation.push(name, galaxies(draw, watch.window))
    simulation.settle()

    # Each node's deliveries come at a moment of its own.
    batch_s, per_window = TENTH_S / trial.batches, 10 * trial.batches
    moments = sorted(zip(draw.uniform(0, batch_s, trial.nodes), parents, strict=True))
    began_s, errors, delays = network.now_s, [], []
    for epoch in range(EPOCHS):
        epoch_s, alerted_s, seen = began_s + epoch * EPOCH_S, EPOCH_S, len(simulation.events)
        for batch, (moment_s, name) in itertools.product(range(2 * per_window), moments):
            network.run_until(epoch_s + batch * batch_s + moment_s)
            count = watch.window * (batch + 1) // per_window - watch.window * batch // per_window
            if count:
                simulation.push(name, galaxies(draw, count, spin_degrees=SPIN_DEGREES * epoch))
            if alerted_s == EPOCH_S and any(
                e["event"] == "alert" for e in simulation.events[seen:]
            ):
                alerted_s = network.now_s - epoch_s
        errors.append(_eigenvector_error(simulation))
        delays.append(alerted_s)
    summary, periods = simulation.summary(), trial.nodes * EPOCHS * EPOCH_S / BUCKET_S
    return {
        "error": float(np.mean(errors)),
        "messages": summary["messages"] / periods,
        "collections": summary["collections"] / EPOCHS,
        "bytes": summary["bytes"] / periods,
        "detect": float(np.mean(delays[1:])) * 1_000,
    }


def _eigenvector_error(simulation: Simulation) -> float:
    """From the first eigenvector of all the windows' rows to the model's."""
    windows = (i.memory.window for node in simulation.nodes.values() for i in node.intakes.values())
    rows = np.vstack([portion for window in windows for portion in window.rows()])
    model = next(event for event in reversed(simulation.events) if event["event"] == "model")
    distributed = np.array(model["eigenvectors"])
    central = Eigenstate.of(np.cov(rows.T), previous=distributed).vectors
    return float(np.linalg.norm(central[0] - distributed[0]))


Results = dict[Trial, dict[str, float]]


def run_all(trials: list[Trial], log_path: Path, resume: bool, jobs: int | None) -> Results:
    results: Results = {}
    with ProcessPoolExecutor(jobs) as pool, log_path.open("a+" if resume else "w+") as log:
        log.seek(0)
        for entry in map(json.loads, log):
            measures = {measure: entry.pop(measure) for measure in MEASURES}
            results[Trial(**entry)] = measures
        pending = [trial for trial in trials if trial not in results]
        for trial, measures in zip(pending, pool.map(run, pending), strict=True):
            results[trial] = measures
            print(json.dumps(asdict(trial) | measures), file=log, flush=True)
    return {trial: results[trial] for trial in trials}


def _values(results: Results, key: tuple[str, int, str], measure: str) -> list[float]:
    return [r[measure] for t, r in results.items() if (t.setting, t.nodes, t.strategy) == key]


def table(results: Results, setting: str, sizes: list[int]) -> Iterator[str]:
    yield f"\n{SETTINGS[setting]}. Each cell is peer / escrow.\n"
    yield f"| nodes | {' | '.join(MEASURES.values())} | peer's messages over escrow's |"
    yield "|---:" * (len(MEASURES) + 2) + "|"
    for nodes in sizes:
        means = {
            measure: [np.mean(_values(results, (setting, nodes, s), measure)) for s in STRATEGIES]
            for measure in MEASURES
        }
        cells = [
            " / ".join(f"{mean:,.0f}" if mean >= 100 else f"{mean:.2g}" for mean in pair)
            for pair in means.values()
        ]
        saving = means["messages"][0] / means["messages"][1]
        yield f"| {nodes:,} | {' | '.join(cells)} | {saving:.1f} |"


def plot(results: Results, sizes: list[int], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(14, 5.6), layout="constrained")
    rows = figure.subfigures(len(SETTINGS), 1, squeeze=False)[:, 0]
    for row, (setting, title) in zip(rows, SETTINGS.items(), strict=True):
        row.suptitle(f"{title.replace('`', '')} (generated data; bars span the seeds)")
        for axes, (measure, label) in zip(row.subplots(1, 5), MEASURES.items(), strict=True):
            for strategy in STRATEGIES:
                values = [_values(results, (setting, n, strategy), measure) for n in sizes]
                means, lows, highs = np.array([(np.mean(v), min(v), max(v)) for v in values]).T
                spans = np.abs([means - lows, highs - means])
                axes.errorbar(sizes, means, spans, marker="o", capsize=3, label=strategy)
            axes.set(xlabel="nodes", title=label, ylim=(0, axes.get_ylim()[1] * 1.05))
        row.axes[0].legend()
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="+", default=[50, 200, 1_000])
    parser.add_argument("--seeds", type=int, nargs="+", default=[10], help="or one for each size")
    parser.add_argument("--batches", type=int, default=1, help="deliveries per 10,000 ticks")
    parser.add_argument("--jobs", type=int, help="default: one for each core")
    parser.add_argument("--resume", action="store_true", help="keep the trials already in --out")
    parser.add_argument("--out", type=Path, default=Path("build/eigen-paper"))
    options = parser.parse_args()
    seeds = dict(zip(options.nodes, itertools.cycle(options.seeds)))
    grid = itertools.product(range(max(options.seeds)), SETTINGS, options.nodes, STRATEGIES)
    trials = [Trial(s, n, by, seed, options.batches) for seed, s, n, by in grid if seed < seeds[n]]
    options.out.mkdir(parents=True, exist_ok=True)
    results = run_all(trials, options.out / "trials.jsonl", options.resume, options.jobs)
    for setting in SETTINGS:
        print(*table(results, setting, options.nodes), sep="\n")
    plot(results, options.nodes, options.out / "eigen-paper.png")


if __name__ == "__main__":
    main()
