"""Replays from a real Prometheus server, filled with generated samples."""

import shutil
import subprocess

import numpy as np
import pyarrow.parquet
import pytest

from eigenwatch.cli.options.prometheus import HistoryOptions
from eigenwatch.node.sources import Scraping
from eigenwatch.node.sources.prometheus.history import TIME_COLUMN
from eigenwatch.node.sources.prometheus.scrape import ExporterSource

START_S, SCRAPES, INTERVAL_S = 1_700_006_400, 400, 15
SPAN = {"since": "2023-11-15T00:00Z", "until": "2023-11-15T01:39:45Z"}
METRICS = [
    "rate=hits_total",
    'errors=hits_total{code=~"5\\\\d+"} / hits_total',
    "busiest=max(hits_total)",
    "queue=avg(queue_length)",
]


def samples(host):
    """For each scrape, its series. Host b starts to fail, and host a restarts."""
    random, totals = np.random.default_rng(ord(host)), np.array([1e6, 500])
    for scrape in range(SCRAPES):
        totals = totals * (host != "a" or scrape != 100) + random.poisson([3000, 900])
        series = {'hits_total{code="200"': totals[0], 'queue_length{q="x"': random.normal(20)}
        yield series | (
            {'hits_total{code="500"': totals[1]} if host == "b" and scrape > 300 else {}
        )


@pytest.fixture(scope="module")
def server(serve, tmp_path_factory):
    if not shutil.which("promtool"):
        pytest.skip("install prometheus")
    folder = tmp_path_factory.mktemp("prometheus")
    lines = [
        f'{name},instance="{host}"}} {value} {START_S + scrape * INTERVAL_S}\n'
        for host in "ab"
        for scrape, series in enumerate(samples(host))
        for name, value in series.items()
    ]
    lines.sort(key=lambda line: line.partition(" ")[0])
    (folder / "samples").write_text("".join(lines) + "# EOF\n")
    (folder / "empty.yml").touch()
    fill = "promtool", "tsdb", "create-blocks-from", "openmetrics", "samples", "data"
    subprocess.run(fill, cwd=folder, check=True, capture_output=True)
    options = f"--config.file={folder}/empty.yml", f"--storage.tsdb.path={folder}/data"
    return serve("prometheus", "/-/ready", *options, "--storage.tsdb.retention.time=99y")[0]


def downloaded(server, tmp_path, fields, **options):
    history = HistoryOptions(prometheus=server, metric=METRICS, **SPAN | options)
    history.download("instance", fields, tmp_path / "rows.parquet", print)
    return pyarrow.parquet.read_table(tmp_path / "rows.parquet").to_pandas()


@pytest.mark.parametrize("host", "ab")
def test_a_replay_has_the_columns_of_a_live_scrape(server, exporter, tmp_path, host):
    fields = ["rate", "errors", "busiest", "queue", "queue_length"]
    past = downloaded(server, tmp_path, fields, interval=INTERVAL_S, match=f'instance="{host}"')
    source, live = ExporterSource(exporter.url, Scraping(METRICS), 1, print), []
    for scrape, series in enumerate(samples(host)):
        exporter.text = "".join(f"{name}}} {value}\n" for name, value in series.items())
        row = source.sample(fields, scrape * INTERVAL_S)
        live.append([row[field] for field in fields])
    past, live = past[fields].to_numpy(), np.array(live)
    both = np.isfinite(past + live).all(axis=1)  # a server may skip one more row at a restart
    assert both.sum() >= SCRAPES - 4 and not np.isfinite(past[~np.isfinite(live)]).any()
    np.testing.assert_allclose(past[both], live[both])


def test_more_points_than_a_server_gives_at_once_come_in_pages(server, tmp_path):
    rows = downloaded(server, tmp_path, ["queue"], interval=0.5, match='{instance="a"}')
    assert len(rows) > 11_000 and set(np.diff(rows[TIME_COLUMN])) == {0.5}


def simulate(cli, server, *options):
    span = "--since", SPAN["since"], "--until", SPAN["until"], "--interval", INTERVAL_S
    metrics = (f"--metric={metric}" for metric in METRICS)
    return cli("simulate", "--prometheus", server, *span, *metrics, "--window", "30m", *options)


def test_a_backtest_finds_the_host_that_began_to_fail(cli, server):
    outcome = simulate(cli, server, "--columns", "errors,queue", "--by", "instance", "--json")
    found = [i for i in outcome.events("incident") if i["columns"][0]["name"] == "errors"]
    assert found[0]["nodes"][0]["name"] == "b" and found[0]["time"].startswith("2023-11-15T01:1")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--columns", "queue_lenght"], "did you mean queue_length"),
        (["--by", "host"], "no label 'host'"),
        (["--by", "a) or (b"], "the name of a label"),
        (["--match", 'instance="c"'], "no such series"),
        (["--since", "yesterday"], "takes an age"),
        (["--since", "1h"], "before --until"),
        (["rows.csv"], "either files"),
    ],
)
def test_a_backtest_that_cannot_work_says_why(cli, server, options, cause):
    assert cause in simulate(cli, server, "--columns", "queue", *options).refusal()


def test_an_exporter_is_no_server(cli, exporter):
    assert "is no Prometheus server" in simulate(cli, exporter.url, "--columns", "a").refusal()
