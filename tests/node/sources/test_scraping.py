"""An exporter as a source."""

import base64
import gzip
import math
import re
import time

import numpy as np
import pytest
from support.processes import eventually

from eigenwatch.cli.commands import node as node_command
from eigenwatch.node.sources import Scraping
from eigenwatch.node.sources.prometheus import scrape
from eigenwatch.node.sources.prometheus.columns import NODE_EXPORTER
from eigenwatch.node.sources.prometheus.scrape import ExporterSource
from eigenwatch.tables.source import Request

NAN = math.nan
TEXT = """\
# TYPE queue gauge
queue{kind="fast",path="a\\"b"} 2
queue{kind="slow"} 6
# TYPE jobs_count gauge
jobs_count 7
# TYPE sent counter
sent %(n)s
# TYPE hits_total counter
hits_total{code="200"} %(n)s
hits_total{code="404"} %(n)s
# TYPE failures_total counter
# TYPE wait_seconds histogram
wait_seconds_bucket{le="+Inf"} %(n)s
wait_seconds_sum %(half)s
wait_seconds_count %(n)s
faults %(n)s
cpu 3
"""


class Scraper:
    def __init__(self, exporter, url=None, **scraping):
        self.exporter, self.log = exporter, []
        self.source = ExporterSource(url or exporter.url, Scraping(**scraping), 1, self.log.append)

    def value(self, column, text, now_s=0):
        self.exporter.text, self.exporter.status = text or "", 200 if text else 503
        return (self.source.sample([column], now_s) or {}).get(column, NAN)


@pytest.mark.parametrize(
    ("column", "right"),
    [
        ("queue", 8),
        ("avg(queue)", 4),
        ("max(queue) - min(queue)", 4),
        ("count(hits_total)", 2),
        ('queue{kind=~"f.*",path="a\\"b"}', 2),
        ('queue{kind!~"fas",path=""}', 6),
        ("jobs_count", 7),
        ("sent", 5),
        ("hits_total", 10),
        ('hits_total{code!="200"} / hits_total', 0.5),
        ('hits_total{code="500"} / hits_total', 0),
        ("failures_total", 0),
        ("failures_total / failures_total", NAN),
        ("failures_total / failures_total or vector(2)", 2),
        ("absent_total or vector(0)", 0),
        ("1000 * wait_seconds_sum / wait_seconds_count", 500),
        ("faults", 110),
        ("sum(rate(faults[5m]))", 5),
        ("cpu", 3),
        ("short", -6),
    ],
)
def test_what_a_column_means(exporter, column, right):
    scraper = Scraper(exporter, metrics=['short = -queue{kind="slow"}'])
    scraper.value(column, TEXT % {"n": 100, "half": 50})
    seen = scraper.value(column, TEXT % {"n": 110, "half": 55}, 2)
    assert seen == pytest.approx(right, nan_ok=True)


def test_openmetrics_with_exemplars_and_times_of_creation(exporter):
    exporter.headers = {"Content-Type": "application/openmetrics-text; version=1.0.0"}
    text = '# TYPE a counter\na_total %d %.1f # {id="x"} 1\na_created 9 1.5\nb 1\n# EOF\n'
    scraper = Scraper(exporter)
    assert [scraper.value("a_total", text % (3 * t, t / 2), t) for t in (1, 2)][1] == 6


def test_a_counter_that_reads_zero_for_long_comes_back_without_a_spike(exporter):
    scraper, totals = Scraper(exporter), [1000, 1010, 0, 0, 0, 1050, 1060, 0, 0, 7]
    seen = [scraper.value("n_total", f"n_total {n}\n", at) for at, n in enumerate(totals)]
    np.testing.assert_equal(seen, [NAN, 10, NAN, NAN, 0, NAN, 10, NAN, NAN, 7])


def test_no_missed_scrape_restart_new_series_or_moment_at_zero_makes_a_spike(exporter):
    a = [1000, 1010, None, 1030, 1040, 1050, 4, 14, 24, 0, 44, 54]
    b = [None] * 4 + [90_000 + 5 * t for t in range(8)]
    scraper, seen = Scraper(exporter), []
    for now_s, (one, other) in enumerate(zip(a, b, strict=True)):
        text = f'n_total{{s="a"}} {one}\n' + f'n_total{{s="b"}} {other}\n' * bool(other)
        seen.append(scraper.value("n_total", one is not None and text, now_s))
    np.testing.assert_equal(seen, [NAN, 10, NAN, 10, 10, 15, NAN, NAN, 15, NAN, NAN, 15])


@pytest.mark.parametrize(
    ("column", "said"),
    [
        ("hit_total", "there is no metric hit_total; did you mean hits_total"),
        ("wait_seconds", "did you mean wait_seconds_sum"),
        ('queue{kind="slwo"}', "counts as 0; kind is one of 'slow', 'fast'"),
        ('queue{job="web"}', "its labels are kind, path"),
    ],
)
def test_a_column_that_matches_nothing_says_so_once(exporter, column, said):
    scraper = Scraper(exporter)
    for now_s in range(3):
        scraper.value(column, TEXT % {"n": 1, "half": 1}, now_s)
    assert len(scraper.log) == 1 and said in scraper.log[0]


PAGE = 'b 1\nqueue{s="a"} 1000\nqueue{s="b"} 2000\nlast 1\n'


@pytest.mark.parametrize("length", range(len(PAGE)))
def test_a_page_that_is_cut_anywhere_gives_the_right_value_or_none(exporter, length):
    scraper, seen = Scraper(exporter), []
    for exporter.text in (PAGE, PAGE[:length], PAGE[:length], PAGE):
        seen.append(scraper.source.sample(["queue"], 0))
    assert all(row in (None, {"queue": 3000}) for row in seen) and seen[0] and seen[3]
    assert not scraper.source.fault


@pytest.mark.parametrize(("sized", "right"), [(False, [3, NAN, NAN, 1]), (True, [3, 1, 1, 1])])
def test_a_series_that_is_really_gone_is_believed_to_be(exporter, sized, right):
    scraper, seen = Scraper(exporter), []
    for text in ('q{s="a"} 1\nq{s="b"} 2\n', *['q{s="a"} 1\n'] * 3):
        exporter.headers = {"Content-Length": len(text)} if sized else {}
        seen.append(scraper.value("q", text))
    np.testing.assert_equal(seen, right)


def test_a_page_may_come_gzipped_or_never_end_its_last_line(exporter):
    assert Scraper(exporter).value("a", "a 12") == 12
    exporter.headers = {"Content-Encoding": "gzip"}
    exporter.answer = lambda stream: stream.write(gzip.compress(b"a 7\n"))
    assert Scraper(exporter).value("a", "any") == 7


def test_a_failed_scrape_is_no_row_and_the_third_is_a_fault(exporter):
    source = ExporterSource(exporter.url, Scraping(), 0.02, print)
    tables, seen, exporter.text = source.tables(Request(["a"])), [], "a 1\n"
    for exporter.status in (200, 503, 503, 503, 200):
        seen.append((len(next(tables)["a"]) - source.repeated, source.fault))
    down = "cannot scrape its exporter: HTTP 503"
    assert seen == [(1, ""), (0, ""), (0, ""), (0, down), (1, "")]


def trickle(stream):
    while True:
        stream.write(b"#\n")
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"status": 500}, "HTTP 500"),
        ({"status": 401}, "--scrape-token"),
        ({"status": 302, "headers": {"Location": "/other"}}, "redirects"),
        ({"text": "<html>"}, "a page, not metrics"),
        ({"text": "a one\n"}, "cannot be read"),
        ({"text": "a 12", "headers": {"Content-Length": "7"}}, "cut short"),
        ({"text": "#" * (2 << 20)}, "over the limit of 1 MB"),
        ({"answer": trickle}, "no whole answer within 0.5 seconds"),
    ],
)
def test_a_failed_scrape_is_named_without_the_password(exporter, monkeypatch, fault, cause):
    monkeypatch.setattr(scrape, "MAX_SCRAPE_BYTES", 1 << 20)
    vars(exporter).update(fault)
    scraper = Scraper(exporter, exporter.url.replace("//", "//me:secret@"), timeout_s=0.5)
    assert scraper.source.sample(["a"], 0) is None and len(exporter.requests) == 1
    (trouble,) = scraper.log
    assert trouble.startswith(f"the exporter at {exporter.url} is down") and cause in trouble


def test_basic_and_bearer_authentication_and_a_token_that_is_rotated(exporter, tmp_path):
    Scraper(exporter, exporter.url.replace("//", "//me:p%40ss@")).value("a", "a 1")
    Scraper(exporter, token="given").value("a", "a 1")
    (file := tmp_path / "token").write_text("first\n")
    scraper = Scraper(exporter, token_file=file)
    file.write_text("second\n")
    scraper.value("a", "a 1")
    basic = f"Basic {base64.b64encode(b'me:p@ss').decode()}"
    sent = [headers["Authorization"] for headers in exporter.requests]
    assert sent == [basic, "Bearer given", "Bearer second"]


def test_an_added_watch_is_served_and_one_that_names_an_address_fetches_nothing(exporter):
    exporter.text = "a 1\nb 2\n"
    source = ExporterSource(exporter.url, Scraping(), 0.02, print)
    tables = source.tables(Request(["a"]))
    next(tables)
    source.want(Request(["a"], raw_fields=["b", exporter.url]))
    np.testing.assert_equal(list(next(tables).values()), [[1], [2], [NAN]])
    assert "is no column of metrics" in source.trouble and len(exporter.requests) == 3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--metric", "a"], "takes NAME=SELECTOR"),
        (["--metric", 'a{b="c"}'], "takes NAME=SELECTOR"),
        (["--metric", "a=b", "--metric", "a=c"], "twice"),
        (["--metric", "a=b{"], "is no column of metrics"),
        (["--metric", "a=3"], "names no metric"),
        (["--metric", "a=b / on (x) c"], "leave out `on`"),
        (["--metric", "a=sum(b / on (x) group_left c)"], "one to one"),
        (["--metric", "a=sum(b or c)"], "goes outside"),
        (["--metric", 'a=b{c=~"[[:digit:]]"}'], "as 0-9"),
        (["--metric", "a=histogram_quantile(90, b)"], "from 0 to 1"),
        (["--metric", "a=topk(3, b)"], "with --query"),
        (["--metric", "a=b offset 5m"], "no `offset`"),
        (["--metric", "a=" + "(" * 5000], "longer than 1,000"),
        (["--metric", "a=" + "(" * 499 + "1" + ")" * 499], "names no metric"),
        (["--scrape-token", "a\nb"], "one line"),
        (["--scrape-token-file", "absent"], "cannot read absent"),
        (["--scrape-timeout", "0"], "timeout must be"),
        (["--preset", "nod"], "the only preset is node"),
    ],
)
def test_bad_options_are_refused_before_anything_is_fetched(cli, exporter, options, cause):
    nowhere = "--coordinator", "tcp://127.0.0.1:0"
    assert cause in cli("node", "--source", exporter.url, *nowhere, *options).refusal()
    assert not exporter.requests


@pytest.mark.parametrize(
    "source",
    [
        "htps://me:secret@{}",
        "tcp://me:secret@{}",
        "me:secret@{}",
        "http://{}?token=secret --follow",
    ],
)
def test_a_mistyped_address_is_refused_without_its_secret(cli, exporter, source):
    given = source.format(exporter.url.removeprefix("http://")).split()
    refusal = cli("node", "--coordinator", "tcp://127.0.0.1:0", "--source", *given).refusal()
    assert "address" in refusal and "secret" not in refusal and not exporter.requests


def test_a_node_with_the_preset_needs_no_source(cli, monkeypatch):
    monkeypatch.setattr(node_command, "run_node", lambda config, _: config.source)
    monkeypatch.setattr(node_command, "serve", lambda source, _: print(source))
    assert cli("node", "--preset", "node", "--state=none").out == "http://localhost:9100/metrics\n"
    assert "--source" in cli("node").refusal()


async def test_the_preset_watches_node_exporter_and_the_coordinator_hears_of_its_death(
    daemons, serve
):
    collectors = (f"--collector.{n}" for n in ("cpu", "meminfo", "diskstats", "netdev", "loadavg"))
    url, process = serve(
        "prometheus-node-exporter", "/", "--collector.disable-defaults", *collectors
    )
    where = "--bind", "tcp://127.0.0.1:0", "--http", "127.0.0.1:0", "--json"
    watch = "--preset", "node", "--window", 10, "--expect", 2
    coordinator = await daemons.start("coordinator", *watch, *where)
    listening = await coordinator.event("listening")
    node = "node", "--coordinator", listening["address"]
    for name, source in (("scraped", f"{url}/metrics"), ("own", "host")):
        await daemons.start(*node, "--name", name, "--source", source, "--interval", 0.1)
    model = await coordinator.event("model")
    assert set(model["columns"]) < set(NODE_EXPORTER) and model["rows"] > 10
    memory = model["columns"].index("memory")  # both sources give it in the same unit
    assert 0 < model["mean"][memory] < 100 and model["covariance"][memory][memory] < 9
    process.kill()

    def named():
        warnings = coordinator.events("warning", node="scraped")
        return any("scraped cannot scrape its exporter" in each["text"] for each in warnings)

    await eventually(named, "a warning that names the exporter")
    shown = await (await daemons.start("status", "--http", listening["http"])).finish()
    assert re.search(r"scraped +stalled .*\n +cannot scrape its exporter: ", shown.out)
