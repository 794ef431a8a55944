"""Replays from a real Prometheus server, filled with generated samples."""

import numpy as np
import pandas
import pytest

from eigenwatch.cli.options.prometheus import HistoryOptions
from eigenwatch.node.sources import Scraping
from eigenwatch.node.sources.prometheus.scrape import ExporterSource
from eigenwatch.system.errors import EigenwatchError
from eigenwatch.tables import TIME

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
def server(filled):
    return filled(
        (f'{name},instance="{host}"}}', value, START_S + scrape * INTERVAL_S)
        for host in "ab"
        for scrape, series in enumerate(samples(host))
        for name, value in series.items()
    )


def awkward_samples():
    """An hour of 11 a second, which comes in bursts where it is scraped every 10 s."""
    for at_s in range(0, 3600, 10):
        bursty, now_s = at_s + 600 * ((at_s + 30) // 60), START_S + at_s
        yield 'work_total{instance="bursty",job="a"}', bursty, now_s
        yield 'work_total{instance="offbeat",job="a"}', bursty, now_s + 3.217
        if at_s % 300 == 0:
            yield 'work_total{instance="slow",job="b"}', 11 * at_s, now_s + 7
        if not 1825 < at_s < 2075:
            yield 'work_total{instance="gapped",job="a",team="x"}', 11 * at_s, now_s
            yield 'up{instance="gapped",job="a",team="x"}', 1, now_s
        yield 'asked_total{instance="born",code="200"}', at_s, now_s
        if at_s >= 1810:
            yield 'asked_total{instance="born",code="500"}', 120, now_s
            yield 'asked_created{instance="born",code="500"}', START_S + 1805, now_s


@pytest.fixture(scope="module")
def awkward(filled):
    """It refuses to load as much as an hour's query needs."""
    return filled(awkward_samples(), "--query.max-samples=500")


MINUTES_S = START_S + np.arange(600.0, 3600, 60)


def rows_of(url, fields, hosts=None, **options):
    server = HistoryOptions(prometheus=url, **options).server("instance")
    return server.rows(fields, MINUTES_S, hosts)


def test_a_rate_is_the_same_however_its_counter_is_scraped(awkward):
    rows = rows_of(awkward, ["work_total"])
    counts = {host: len(table[TIME]) for host, table in rows.items()}
    assert counts == {"bursty": 50, "offbeat": 50, "slow": 50, "gapped": 47}
    for table in rows.values():
        np.testing.assert_allclose(table["work_total"], 11)


def test_a_job_that_is_scraped_more_often_than_another_keeps_its_rate_at_a_gap(filled):
    def both():
        for at_s in range(0, 3600, 5):
            if not 1765 < at_s < 1815:
                yield 'work_total{instance="quick",job="a"}', 11 * at_s, START_S + at_s
            if at_s % 30 == 0:
                yield 'work_total{instance="usual",job="b"}', 11 * at_s, START_S + at_s

    rows = rows_of(filled(both()), ["work_total"])
    for host in ("quick", "usual"):
        np.testing.assert_allclose(rows[host]["work_total"], [11] * len(MINUTES_S))


def test_a_counter_that_is_born_in_a_burst_shows_it_once(awkward):
    rates = rows_of(awkward, ["e"], metric=['e = asked_total{code="500"}'])["born"]["e"]
    assert rates.tolist() == [0] * 21 + [2] + [0] * 28


def test_a_query_is_the_servers_own_and_stops_while_its_host_is_not_scraped(awkward):
    query = ["q = max by (instance) (clamp_max(work_total, 5)) # five"]
    rows = rows_of(awkward, ["q"], query=query, match='team="x"')
    assert {host: table["q"].tolist() for host, table in rows.items()} == {"gapped": [5] * 47}
    server = HistoryOptions(prometheus=awkward, query=query).server("instance")
    labels = server.hosts(["q"], START_S + 900, ["team"])
    assert labels == {"bursty": {}, "offbeat": {}, "slow": {}, "gapped": {"team": "x"}}


def test_some_hosts_can_be_asked_for_however_long_their_names(awkward):
    hosts = ["slow", "bur.ty", *(f"[::1]:{port}" for port in range(300))]
    assert [*rows_of(awkward, ["work_total"], hosts)] == ["slow"]


def downloaded(server, fields, **options):
    history = HistoryOptions(prometheus=server, metric=METRICS, **SPAN | options)
    _, tables = history.rows("instance", fields, print)
    return pandas.concat(pandas.DataFrame(table) for _, table in tables)


@pytest.mark.parametrize("host", "ab")
def test_a_replay_has_the_columns_of_a_live_scrape(server, exporter, host):
    fields = ["rate", "errors", "busiest", "queue", "queue_length"]
    past = downloaded(server, fields, interval=INTERVAL_S, match=f'instance="{host}"')
    source, live = ExporterSource(exporter.url, Scraping(METRICS), 1, print), []
    for scrape, series in enumerate(samples(host)):
        exporter.text = "".join(f"{name}}} {value}\n" for name, value in series.items())
        row = source.sample(fields, scrape * INTERVAL_S)
        live.append([row[field] for field in fields])
    past, live = past[fields].to_numpy(), np.array(live)
    both = np.isfinite(past + live).all(axis=1)  # a server may skip one more row at a restart
    assert both.sum() >= SCRAPES - 4 and not np.isfinite(past[~np.isfinite(live)]).any()
    np.testing.assert_allclose(past[both], live[both])


def test_more_points_than_a_server_gives_at_once_come_in_pages(server):
    rows = downloaded(server, ["queue"], interval=0.5, match='{instance="a"}')
    assert len(rows) > 11_000 and set(np.diff(rows[TIME])) == {0.5}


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
        (["--columns", "q", "--query", "q=absent_metric"], "--query q has no result"),
        (["--columns", "q", "--query", "q=sum(queue_length)"], "no label 'instance'"),
        (["--columns", "q", "--query", "q=hits_total"], "2 series for one host"),
        (["--columns", "q", "--query", "q=rate(hits_total)"], "refused: "),
        (["--query", "queue=up"], "both --metric and --query"),
        (["--query", 'up{a="b"}'], "takes NAME=PROMQL"),
        (["--since", "yesterday"], "takes an age"),
        (["--since", "1h"], "before --until"),
        (["rows.csv"], "either files"),
    ],
)
def test_a_backtest_that_cannot_work_says_why(cli, server, options, cause):
    assert cause in simulate(cli, server, "--columns", "queue", *options).refusal()


def test_an_exporter_is_no_server(cli, exporter):
    assert "is no Prometheus server" in simulate(cli, exporter.url, "--columns", "a").refusal()


@pytest.mark.parametrize(
    ("status", "cause", "exit_code"), [(401, "--scrape-token", 2), (502, "HTTP 502", 1)]
)
def test_a_refused_token_is_bad_input_and_an_outage_is_not(exporter, status, cause, exit_code):
    exporter.status = status
    with pytest.raises(EigenwatchError, match=cause) as caught:
        rows_of(exporter.url, ["a"])
    assert caught.value.exit_code == exit_code


@pytest.mark.parametrize(("label", "warnings"), [("cod", 1), ("code", 0)])
def test_a_mistyped_label_is_told_even_beside_an_or(server, label, warnings):
    column, said = f'hits_total{{{label}="503"}} / hits_total or vector(0)', []
    asked = HistoryOptions(prometheus=server).server("instance")
    asked.check([column], START_S, START_S + 3600, said.append)
    assert len(said) == warnings
    assert all(text.endswith("its labels are code, instance") for text in said)
