"""Random expressions on generated samples give what a real Prometheus server gives."""

import itertools
import json
import math
import random
import re
import urllib.parse
import urllib.request

import numpy as np
import pytest

from eigenwatch.cli.options.prometheus import ServerOptions
from eigenwatch.node.sources import Scraping
from eigenwatch.node.sources.prometheus.scrape import ExporterSource

START_S, INTERVAL_S, HOSTS, SCRAPES = 1_700_006_400, 15, "abc", 3
END_S = START_S + (SCRAPES - 1) * INTERVAL_S
LABELS = {"code": ["200", "404", "500", ""], "path": ["/", "/a.b", 'é"\\', ""], "zone": ["x", "y"]}
PATTERNS = ["2..|404", "5.*", ".+", ".*", "/.?", r"/a\.b", r"\d+", "(?i)X", "[^x]", "0"]
BOUNDS = ["-1", "0", "0.25", "1", "1.0", "1e1", "junk"]
SIGNS = "+-*/"


def scrapes_of(host):
    """Gauges may be NaN or infinite, counters idle, and histograms out of order or incomplete."""
    rng, rises, gauges = random.Random(host), {}, []
    for values in itertools.product(*LABELS.values()):
        pairs = zip(LABELS, values, strict=True)
        labels = ",".join(f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in pairs if v)
        gauges += [f"{name}{{{labels}" for name in ("used", "size") if rng.random() < 0.6]
        if rng.random() < 0.6:
            rises[f"hits_total{{{labels}"] = rng.choice([0, rng.randrange(100)])
        if rng.random() < 0.5:
            count, busy = 0, rng.random() < 0.8
            for bound in [*BOUNDS, "+Inf"][: 7 if rng.random() < 0.1 else 8]:
                count = max(count + busy * rng.choice([0, -1, 1, 2, 4, 8]), 0)
                rises[f'wait_bucket{{{labels},le="{bound}"'] = 15 * count
    odd = ["NaN", "+Inf"] if host == "c" else ["NaN"] * (host == "b")
    return [
        {series: 7 + rise * scrape for series, rise in rises.items()}
        | {series: rng.choice([*range(-3, 20), 0.5, *odd]) for series in gauges}
        for scrape in range(SCRAPES)
    ]


def selector(rng, metric):
    matchers = ['instance=~".*"']  # the reference narrows this to one host
    for label in rng.sample(list(LABELS), rng.choice([0, 1, 1, 2])):
        sign = rng.choice(["=", "!=", "=~", "!~"])
        value = rng.choice(PATTERNS if "~" in sign else LABELS[label])
        matchers.append(f"{label}{sign}{json.dumps(value, ensure_ascii=False)}")
    text = f"{metric}{{{','.join(matchers)}}}"
    return text if metric in ("used", "size") else f"irate({text}[1m])"


def some_labels(rng):
    return rng.sample(list(LABELS), rng.randrange(3))


def vector(rng, depth):
    labels, name = ",".join(some_labels(rng)), rng.choice(["sum", "avg", "min", "max", "count"])
    match rng.randrange(6) if depth else None:
        case 0 | 1:
            return f"{name} {rng.choice(['by', 'without'])} ({labels}) ({vector(rng, depth - 1)})"
        case 2:
            buckets = selector(rng, "wait_bucket")
            pooled = f"sum by (le,{labels}) ({buckets})", f"sum without ({labels}) ({buckets})"
            fraction = rng.choice([0, 0.25, 0.5, 0.9, 0.99, 1])
            return f"histogram_quantile({fraction}, {rng.choice([buckets, *pooled])})"
        case 3:
            sides = rng.sample([vector(rng, depth - 1), rng.choice(["2", "-(1 + 2)"])], 2)
            return f"({f' {rng.choice(SIGNS)} '.join(sides)})"
        case 4:
            matching = rng.choice(["", "", f"on ({labels})"])
            sides = [vector(rng, depth - 1) for _ in "lr"]
            sides = [f"sum by ({labels}) ({side})" for side in sides] if matching else sides
            return f"({sides[0]} {rng.choice(SIGNS)} {matching} {sides[1]})"
    return selector(rng, rng.choice(["used", "size", "hits_total"]))


def term(rng):
    return f"{rng.choice(['sum', 'avg', 'min', 'max', 'count'])}({vector(rng, rng.randrange(4))})"


@pytest.fixture(scope="module")
def server(filled):
    return filled(
        (f'{series},instance="{host}"}}', value, START_S + scrape * INTERVAL_S)
        for host in HOSTS
        for scrape, page in enumerate(scrapes_of(host))
        for series, value in page.items()
    )


def reference(server, text, host):
    """Of no series, a plain sum or count is 0 here, and nothing there."""
    alone = text.replace('instance=~".*"', f'instance="{host}"')
    # The node's page has no such label, so here every series keeps it.
    query = {"query": re.sub(r"\b(by|on) \(", r"\1 (instance,", alone), "time": END_S}
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"{server}/api/v1/query?{urllib.parse.urlencode(query)}") as answer:
        result = json.load(answer)["data"]["result"]
    plain = re.match(r"((sum|count)( \w+ \([\w,]*\) )?\()+(irate\(|\w+\{)", text)
    return float(result[0]["value"][1]) if result else 0 if plain else math.nan


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 3))])
def test_a_node_and_a_replay_agree_with_prometheus(server, exporter, seed):
    rng = random.Random(seed)
    texts = {f"c{number}": term(rng) for number in range(100)}
    metrics, numbers = [f"{name} = {text}" for name, text in texts.items()], 0
    history = ServerOptions(prometheus=server, metric=metrics, interval=INTERVAL_S)
    past = history.server("instance").rows([*texts], np.array([END_S], float))
    for host in HOSTS:
        source = ExporterSource(exporter.url, Scraping(metrics), 60, lambda _: None)
        for scrape, page in enumerate(scrapes_of(host)):
            exporter.text = "".join(f"{series}}} {value}\n" for series, value in page.items())
            live = source.sample([*texts], scrape * INTERVAL_S)
        for name, text in texts.items():
            right = pytest.approx(reference(server, text, host), 1e-9, 1e-9, nan_ok=True)
            assert live[name] == right and past[host][name][0] == right, (host, text)
            numbers += math.isfinite(live[name]) and live[name] != 0
    assert numbers > len(texts) * len(HOSTS) / 3
