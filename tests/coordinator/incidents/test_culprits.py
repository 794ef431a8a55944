"""Whom an incident names first."""

import pytest
from support.fleets import calm, write_tables

WATCH = "--columns", "a,b,c", "--window", 300, "--step", 5, "--json"


@pytest.fixture
def hosts(tmp_path):
    """host0 calls host1, which calls host2, and each suffers more than the one that it calls."""
    tables = calm(nodes=4, rows=900)
    for host, shift in enumerate((90, 60, 10)):
        tables[host, 800:, 1] += shift
    tables[3, 800:, 2] += 30
    return write_tables(tmp_path, tables)


def ranking(outcome):
    assert {event["incident"] for event in outcome.events("incident")} == {1}
    last = [e for e in outcome.events("incident") if e["change"] != "closed"][-1]
    return [node["name"][-1] for node in last["nodes"]], last["text"]


def test_hosts_that_fall_ill_together_are_ranked_without_a_cap(cli, hosts):
    assert ranking(cli("simulate", *hosts, *WATCH))[0] == list("0132")


@pytest.mark.parametrize("more", ["", "host2,host2\n,\nelsewhere,host0\n"])
def test_with_calls_the_host_that_the_others_depend_on_comes_first(cli, hosts, tmp_path, more):
    (tmp_path / "calls.csv").write_text(f"caller,callee\nhost0,host1\nhost1,host2\n{more}")
    names, text = ranking(cli("simulate", *hosts, *WATCH, "--calls", tmp_path / "calls.csv"))
    assert names == list("2301") and text.endswith("host2 first; host0 and host1 call it")


@pytest.mark.parametrize(
    ("calls", "cause"), [("from,to\na,b\n", "caller"), ("caller,callee\na,\n", "needs both")]
)
def test_a_bad_table_of_calls_is_refused(cli, hosts, tmp_path, calls, cause):
    (tmp_path / "calls.csv").write_text(calls)
    assert cause in cli("simulate", *hosts, *WATCH, "--calls", tmp_path / "calls.csv").refusal()


def test_a_gauge_that_is_merely_still_does_not_outrank_a_column_that_has_leapt(cli, tmp_path):
    tables = calm(nodes=2, rows=900) * [0.3, 0.01, 1] + [1, 100, 0]
    tables[0, 800:, 1] -= 60
    tables[1, 800:, 0] += 100
    assert ranking(cli("simulate", *write_tables(tmp_path, tables), *WATCH))[0] == list("10")
