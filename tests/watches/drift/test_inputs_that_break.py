"""Ordinary ways in which a model's inputs go wrong, and segments. All rows are generated."""

import numpy as np
import pandas as pd
import pytest
from support.drift_cases import fitted, objects
from support.on_call import OnCall


def requests(rows, seed):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": random.normal(40, 10, rows),
            "plan": random.choice(["none", "basic", "pro"], rows),
            "discount": random.choice([1 / 7, 1 / 3, 2 / 3], rows),
            "customer": [f"c{number}" for number in random.zipf(1.1, rows)],
            "country": random.choice(["DE", "NA", "US"], rows, p=[0.5, 0.1, 0.4]),
        }
    )


@pytest.fixture
def replay(cli, tmp_path):
    def saved(table, name):
        path = tmp_path / name
        (table.to_csv if path.suffix == ".csv" else table.to_parquet)(path, index=False)
        return path

    def run(live, *options, reference=None, kinds=("parquet", "parquet")):
        reference = requests(2_000, 0) if reference is None else reference
        baseline = "current" if kinds[0] == "current" else saved(reference, f"before.{kinds[0]}")
        watch = "--baseline", baseline, "--window", 1_000, "--step", 200, *options
        return cli("simulate", saved(live, f"live.{kinds[1]}"), "--nodes", 2, *watch, "--json")

    return run


def drifts(outcome):
    return {(event["feature"], event.get("segment", "")) for event in outcome.events("drifted")}


def test_words_that_become_nulls_and_a_placeholder_are_seen_and_rounding_is_not(replay):
    live = requests(2_000, 1).replace({"none": None, "NA": None}).round({"discount": 2})
    live.loc[rare := live.customer.str.len() > 5, "customer"] = "UNKNOWN"
    outcome = replay(live, "--drift", "*", "--exclude", "age")
    assert len(outcome.events("reference")[0]["features"]) == 4
    assert drifts(outcome) == {("plan", ""), ("country", ""), ("customer", "")}
    (text,) = (e["text"] for e in outcome.events("drifted") if e["feature"] == "customer")
    assert int(text.split("in about ")[1][:2]) / 100 == pytest.approx(rare.mean(), abs=0.06)


def test_nulls_that_become_words_are_seen(replay):
    reference, live = (requests(2_000, seed).replace({"none": None}) for seed in (0, 1))
    outcome = replay(live.fillna("None"), "--drift", "plan", reference=reference)
    assert drifts(outcome) == {("plan", "")}


@pytest.mark.parametrize("kinds", [("csv", "parquet"), ("parquet", "csv")])
def test_a_text_file_agrees_with_typed_rows_whatever_its_words_mean(replay, kinds):
    tables = [requests(2_000, seed).replace({"pro": None}) for seed in (0, 1)]
    tables[kinds.index("csv")] = tables[kinds.index("csv")].fillna("NULL")
    assert not drifts(
        replay(tables[1], "--drift", "plan,country", reference=tables[0], kinds=kinds)
    )


def test_a_short_file_is_too_few_rows_to_tell(replay):
    (warning,) = replay(requests(60, 1).assign(plan="pro"), "--drift", "plan").events("warning")
    assert warning["text"] == "60 rows are too few to tell of drift in plan"


@pytest.mark.parametrize("kinds", [("parquet", "csv"), ("current", "parquet")])
def test_a_small_market_is_judged_by_itself(replay, kinds):
    live = requests(4_400, 1)
    live.loc[(live.index > 2_200) & (live.country == "NA"), "age"] += 10
    outcome = replay(live, "--drift", "age,plan", "--drift-by", "country", kinds=kinds)
    assert ("age", "country=NA") in drifts(outcome) <= {("age", "country=NA"), ("age", "")}
    assert outcome.events("incident")[0]["text"].startswith("Drift in age for `country=NA`: ")


def versions(random, rows, canaries=0):
    score = random.normal(size=rows) + 3 * (np.arange(rows) < canaries)
    return {"score": score, "version": objects(["v2"] * canaries + ["v1"] * (rows - canaries))}


def test_a_canary_has_an_alert_of_its_own_until_it_is_rolled_back():
    random = np.random.default_rng(0)
    watch = fitted(versions(random, 2_000), 1_000, by="version")
    fleet = OnCall(watch, nodes=2)
    for canaries, firing in ((0, set()), (6, {"version=other"}), (0, set())):
        for name in fleet.names * 10:
            fleet.feed(name, watch.rows(versions(random, 100, canaries)))
            fleet.settle()
        fleet.network.run_until(fleet.network.now_s + 3_600)
        assert {labels.get("segment") for labels in fleet.alerts()} - {None} == firing


def test_segments_are_bounded():
    table = {"x": np.arange(4_000.0), "shop": objects([f"s{n % 40}" for n in range(4_000)])}
    watch = fitted(table, by="shop")
    assert len(watch.split.segments) == 16
    rows = watch.histograms.sums(watch.histograms.count(watch.rows(table)))
    assert rows.tolist() == [4_000, *[100] * 15, 2_500]
