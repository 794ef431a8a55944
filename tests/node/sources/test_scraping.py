"""An exporter as a source."""

import base64
import gzip
import itertools
import math
import re
import signal
import time
from types import SimpleNamespace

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


@pytest.mark.parametrize(
    ("column", "mistyped"),
    [
        ('hits_total{cod="500"}', True),
        ('hits_total{cod=~"5.."} / hits_total or vector(0)', True),
        ('hits_total{code=~"5.."} / hits_total or vector(0)', False),
        ('hits_total{code="500",zone!="test"}', False),
        ('failures_total{kind="late"}', False),
        ('max(queue{sort="slow"}) or max(queue{kind="slow"})', False),
    ],
)
def test_a_label_that_no_series_has_is_a_trouble_for_as_long_as_that_lasts(
    exporter, column, mistyped
):
    scraper = Scraper(exporter)
    for now_s in range(3):
        scraper.source.trouble = ""
        scraper.value(column, TEXT % {"n": now_s, "half": 1}, now_s)
        assert scraper.source.trouble.endswith("its labels are code") == mistyped
        assert bool(scraper.source.trouble) == mistyped
    scraper.source.trouble = ""
    scraper.value(column, TEXT % {"n": 3, "half": 1} + 'hits_total{cod="200"} 1\n', 3)
    assert not scraper.source.trouble


@pytest.mark.parametrize(
    ("column", "text", "right"),
    [
        ("a", ' a {k="v",}\t7 \r\n\n#TYPE\n# EOF\n# more\n', 7),
        ('a{k="} 1 # \\"\\n\\\\n"}', 'a{k="} 1 # \\"\\n\\\\n"} 7\na{k=""} 1\n', 7),
        ('{"a.b","c.d"="é"}', '{"a.b","c.d"="é"} 3\n{"c.d"="é",e="f", "a.b"} 4\n{"a.b"} 1\n', 7),
        ('max(sum by ("c.d") (a))', '{"a","c.d"="x",e="1"} 3\na{"c.d"="x"} 4\na 5\n', 7),
        ("a", "a 7\na 1\n", 7),
        ("a", 'a{x="1" y="2"} 7\na{y="2",x="1",z=""} 1\n', 7),
        ("a", "# HELP b # TYPE a counter\na 7\n", 7),
        ("max(a) + min(a)", 'a{k="1"} NaN\na{k="2"} 3\na{k="3"} 4\n', 7),
        ("c", "# TYPE c gauge\nc 7\n# TYPE c_total counter\nc_total 1\n", 7),
        ("c + c_total", "# TYPE c gauge\nc 7\n# TYPE c counter\nc_total 1\n# EOF\n", 7),
        ("c + c_total", "# TYPE c counter\nc 7\n# TYPE c_total counter\nc_total 1\n", 0),
        ('a{instance="x"}', 'a{instance="x"} 7\na{instance="y"} 1\n', 7),
    ],
)
def test_loose_and_unusual_pages(exporter, column, text, right):
    scraper = Scraper(exporter)
    assert [scraper.value(column, text, now_s) for now_s in (0, 1)][1] == right
    assert ("allow-utf-8" in exporter.requests[0]["Accept"]) == ("." in column)


def test_a_cached_sample_has_the_rate_of_its_own_times_until_it_is_stale(exporter):
    scraper, stamps_s = (
        Scraper(exporter),
        {0: 0, 2: 0, 4: 5, 6: 5, 10: 10, 309: 10, 311: 10, 320: 20},
    )
    pages = {now_s: f"n_total {100 * at_s} {1000 * at_s}\n" for now_s, at_s in stamps_s.items()}
    seen = [scraper.value("n_total", page, now_s) for now_s, page in pages.items()]
    np.testing.assert_equal(seen, [NAN, NAN, 100, 100, 100, 100, NAN, 100])


def test_a_counter_is_followed_whatever_the_order_of_its_labels(exporter):
    scraper, pages = Scraper(exporter), ['n_total{a="1",b="2"} 5\n', 'n_total{b="2",a="1"} 8\n']
    assert [scraper.value("n_total", page, at) for at, page in enumerate(pages)][1] == 3


@pytest.mark.parametrize("metric", ["n_total", "n_bucket"])
@pytest.mark.parametrize(("age_s", "right"), [(0, 21), (3600, 1), (-3600, 1)])
def test_a_new_counter_counts_if_it_began_since_the_last_scrape(exporter, metric, age_s, right):
    scraper, bound = Scraper(exporter), ',le="1"' * (metric == "n_bucket")
    scraper.value(metric, f"{metric} 5\n")
    born = f'{metric}{{code="500"{bound}}} 40\nn_created{{code="500"}} {time.time() - age_s}\n'
    assert scraper.value(metric, f"{metric} 7\n{born}", 2) == right


@pytest.mark.parametrize(
    ("column", "label", "right", "said"),
    [
        ("a", "instance", NAN, 'Pick one, as in {instance="x"}'),
        ("sum(a)", "instance", 3, "they are pooled"),
        ("a", "host", 3, "several values of host"),
        ("sum by (path) (a)", "path", NAN, "2 series for one host"),
        ("sum(a / on () a)", "path", NAN, "one to one"),
    ],
)
def test_what_is_not_one_hosts_number_is_said(exporter, column, label, right, said):
    scraper, page = Scraper(exporter), f'a{{{label}="x"}} 1\na{{{label}="y"}} 2\n'
    np.testing.assert_equal([scraper.value(column, page, at) for at in (0, 1)], [right] * 2)
    assert len(scraper.log) == 1 and said in scraper.log[0]


@pytest.mark.parametrize(
    ("cards", "right"),
    [("eth0 enP30832s1 lo", 1), ("enP4p65s0 docker0", 1), ("eth0 eth1", 2), ("enp3s0 enP2p1s0", 2)],
)
def test_the_preset_counts_a_virtual_function_once(exporter, cards, right):
    scraper, line = Scraper(exporter), 'node_network_receive_bytes_total{{device="{}"}} {}\n'
    pages = ("".join(line.format(card, at) for card in cards.split()) for at in (1, 2))
    assert [scraper.value("net_in", page, at) for at, page in enumerate(pages)][1] == right


def test_scrapes_that_outlast_the_interval_are_said_once(exporter, monkeypatch):
    clock = SimpleNamespace(monotonic=itertools.count(step=3).__next__, time=time.time)
    monkeypatch.setattr(scrape, "time", clock)
    scraper = Scraper(exporter)
    for now_s in range(5):
        scraper.source.trouble = ""
        scraper.value("a", "a 1\n", now_s)
    assert scraper.log == [scraper.source.trouble] and "takes 3 seconds" in scraper.log[0]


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
        ({"text": '{"status": "ok"}'}, "a page, not metrics"),
        ({"text": "a{b=c} 1\n"}, "cannot be read"),
        ({"text": "a 1\n", "headers": {"Content-Type": "application/openmetrics-text"}}, "cut"),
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


async def test_a_metric_that_the_coordinator_adds_reaches_a_running_node(
    daemons, exporter, tmp_path
):
    exporter.text, config = 'q{k="x"} 2\nq{k="y"} 5\n', tmp_path / "fleet.toml"
    config.write_text('columns = "all,own"\nmetric = ["all = q", "own = q"]\n')
    where = "--bind", "tcp://127.0.0.1:0", "--http", "off", "--json"
    root = await daemons.start("coordinator", "--config", config, "--window", 5, *where)
    node = "node", "--coordinator", (await root.event("listening"))["address"], "--interval", 0.02
    await daemons.start(*node, "--source", exporter.url, "--metric", "own = min(q)")
    assert (await root.event("model"))["mean"] == [7, 2]
    config.write_text('columns = "all,top"\nmetric = ["all = q", "top = max(q"]\n')
    root.process.send_signal(signal.SIGHUP)
    await eventually(lambda: "is no column of metrics" in "".join(root.out))
    config.write_text(config.read_text().replace("max(q", "max(q)"))
    root.process.send_signal(signal.SIGHUP)
    assert (await root.event("model", columns=["all", "top"]))["mean"] == [7, 5]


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
