"""Generated tables."""

import numpy as np
import pandas as pd

METRICS = [f"m{number}" for number in range(8)]
DAY_ROWS = 288
EMBEDDING = 384


def metrics(rows, seed=0):
    """A host's rows, five minutes apart: a daily cycle, a shared load, and a fault a week."""
    random = np.random.default_rng(seed)
    cycle = 1 + 0.3 * np.sin(2 * np.pi * np.arange(rows) / DAY_ROWS)
    load = cycle * random.lognormal(0, 0.1, rows)
    values = 50 * load[:, None] * random.lognormal(0, 0.1, (rows, len(METRICS)))
    for start in random.integers(rows, size=rows // (7 * DAY_ROWS)):
        values[start : start + 12, random.integers(len(METRICS))] *= 3
    times = pd.date_range(end=pd.Timestamp.now("UTC").floor("s"), periods=rows, freq="5min")
    return pd.DataFrame(values.round(3), columns=METRICS).assign(time=times)


def fleet_metrics(hosts, rows):
    tables = (metrics(rows, host).assign(host=f"host{host}") for host in range(hosts))
    return pd.concat(tables).sort_values("time", kind="stable")


def requests(rows, seed=0, change=False):
    """A model's ten features. With `change`, the last third are slower, and fail more."""
    random = np.random.default_rng(seed)
    columns = {f"number{at}": random.lognormal(size=rows).round(4) for at in range(5)}
    columns |= {f"label{at}": random.choice([*"abcdefgh"], rows) for at in range(3)}
    late = change & (np.arange(rows) > 2 * rows / 3)
    columns["number0"] *= 1 + late
    columns |= {"failed": random.poisson(1 + 4 * late), "served": random.poisson(100, rows)}
    return pd.DataFrame(columns)


def embedded_requests(rows, seed=0):
    """As dicts, each with an embedding in one of nine clusters."""
    random = np.random.default_rng(seed)
    vectors = random.normal(size=(rows, EMBEDDING)).astype("f4")
    vectors[np.arange(rows), random.integers(9, size=rows)] += 9
    return requests(rows, seed).assign(embedding=list(vectors)).to_dict("records")
