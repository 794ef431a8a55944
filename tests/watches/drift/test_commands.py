"""The drift watch from its flags to its events. All rows are generated."""

import re
import struct
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from support import drift_cases
from support.drift_cases import requests

from eigenwatch.protocol import limits
from eigenwatch.protocol.monitor.watch import Host
from eigenwatch.protocol.wire.forms import encode_record
from eigenwatch.protocol.wire.records import ProtocolError
from eigenwatch.system.errors import InputError
from eigenwatch.watches.drift.bins.codes import FIRST_TEXT
from eigenwatch.watches.drift.digest import pack_counts, unpack_counts
from eigenwatch.watches.drift.survey import Survey
from eigenwatch.watches.drift.watch import DriftWatch

ALL = "embedding,predicted,latency,cached,region"


@pytest.fixture
def replay(cli, tmp_path):
    requests(1_500, 0).to_parquet(tmp_path / "reference.parquet")

    def run(frame, features=ALL, *options, baseline="reference.parquet", name="live.parquet"):
        path = tmp_path / name
        savers = {
            ".parquet": frame.to_parquet,
            ".csv": lambda path: frame.to_csv(path, index=False),
            ".jsonl": lambda path: frame.to_json(path, orient="records", lines=True),
        }
        savers[path.suffix](path)
        window = () if "--window" in options else ("--window", 200, "--step", 20)
        against = baseline if baseline == "current" else tmp_path / baseline
        watch = "--drift", features, "--baseline", against, *window
        return cli("simulate", path, "--nodes", 4, "--fanout", 2, *watch, *options)

    return run


def surge():
    return pd.concat([requests(1_000, 1), requests(800, 2, rare=0.4), requests(2_000, 3)])


def test_features_that_drift_together_are_one_incident_that_follows_them_and_closes(replay):
    outcome = replay(surge(), ALL, "--id", "id", "--json")
    (reference,) = outcome.events("reference")
    assert [f["type"] for f in reference["features"]] == [
        "vector",
        "category",
        "number",
        "boolean",
        "category",
    ]
    drifts = {event["feature"]: event for event in outcome.events("drifted")}
    assert (
        sorted(e["feature"] for e in outcome.events("recovered"))
        == sorted(drifts)
        == ["embedding", "predicted"]
    )
    assert drifts["predicted"]["text"].startswith("predicted: `commodity` 5% → 1")
    examples = drifts["embedding"]["bins"][0]["examples"]
    assert min(examples) >= 30_000 and f"rows {examples[0]}, " in drifts["embedding"]["text"]
    assert drifts["predicted"]["everywhere"] and len(outcome.events("distances")) > 8
    incidents = outcome.events("incident")
    assert {event["incident"] for event in incidents} == {1} and incidents[-1]["change"] == "closed"
    told = r"predicted: `commodity` 5% → 3\d%.*embedding: more like|embedding: more.*5% → 3\d%"
    assert any(re.search(told, event["text"]) for event in incidents)


@pytest.mark.slow
def test_every_format_gives_the_same_drifts(replay):
    frame = surge()[:1_800].reset_index(drop=True)
    frame.loc[frame.index % 50 == 0, ["latency", "region", "embedding"]] = None
    names = "live.parquet", "live.csv", "live.jsonl"
    found = [replay(frame, ALL, "--json", name=name).events("drifted") for name in names]
    assert len(found[0]) >= 3 and found[0] == found[1] == found[2]


@pytest.mark.slow
def test_a_new_category_is_named_with_its_replica_and_stays_text(replay):
    frame = requests(1_600, 1)
    frame.loc[(frame.index > 800) & (frame.index % 8 == 2), "region"] = "[red]<b>x</b>"
    (drift,) = replay(frame, "region", "--json").events("drifted")
    assert [one["value"] for one in drift["unseen"]] == ["[red]<b>x</b>"]
    assert [node["name"] for node in drift["nodes"]] == ["node2"] and not drift["everywhere"]
    printed = replay(frame, "region").out
    assert "never seen before: `[red]<b>x</b>`" in printed and "on node2;" in printed


@pytest.mark.slow
def test_one_faulty_vector_is_reported_once_with_its_cause_and_drops_nothing(replay):
    frame = requests(1_600, 1)
    frame.at[1_001, "embedding"] = frame.at[1_401, "embedding"] = [1.0, 2.0]
    outcome = replay(frame, ALL, "--json")
    (warning,) = outcome.events("warning")
    assert "embedding should be 8 finite values" in warning["text"]
    assert "(1 wrong length, on node1)" in warning["text"] and not outcome.events("drifted")


@pytest.mark.slow
def test_the_first_windows_can_be_the_reference_and_rare_values_stay_home(replay):
    frame = surge().assign(user=lambda frame: [f"user {n}" for n in range(len(frame))])
    outcome = replay(frame, "predicted,latency,cached,user", "--json", baseline="current")
    (reference,) = outcome.events("reference")
    shares = {one["name"]: one["share"] for one in reference["features"][0]["bins"] if one["share"]}
    assert shares == pytest.approx(frame.predicted[:800].value_counts(normalize=True).to_dict())
    assert [f["type"] for f in reference["features"]] == [
        "category",
        "number",
        "boolean",
        "category",
    ]
    assert all(abs(one["share"] - 0.1) < 0.03 for one in reference["features"][1]["bins"][1:-3])
    assert [e["feature"] for kind in ("drifted", "recovered") for e in outcome.events(kind)] == [
        "predicted"
    ] * 2
    assert "only the gaps of 'user'" in outcome.out and "user 1" not in outcome.out


@pytest.mark.slow
def test_a_window_by_time_follows_the_rows_dates(replay):
    frame = surge().assign(at=pd.date_range("2024-01-01", periods=3_800, freq="s"))
    outcome = replay(frame, "predicted", "--window", "10m", "--time", "at", "--json")
    (drift,), (recovery,) = outcome.events("drifted"), outcome.events("recovered")
    assert "00:17" < drift["time"][11:] < "00:22" and "00:35" < recovery["time"][11:] < "00:42"


def test_a_short_reference_and_a_constant_feature_are_stated_plainly(replay, tmp_path):
    requests(120, 0).assign(version=3).to_csv(tmp_path / "short.csv")
    frame = requests(1_200, 1).assign(version=[3] * 1_000 + [4] * 200)
    printed = replay(
        frame, "lat*,version", "--drift-types", "version=category", baseline="short.csv"
    ).out
    assert "Watching 2 features (1 number, 1 category) against 120 rows of short.csv" in printed
    assert "version is constant in the reference" in printed and "never seen before: `4`" in printed
    assert "the least drift that can be seen is like a share growing from 5% to " in printed


def test_a_reference_whose_order_blinds_the_watch_draws_advice(replay, tmp_path):
    requests(1_500, 0).sort_values("latency").to_parquet(tmp_path / "sorted.parquet")
    outcome = replay(requests(200, 1), "latency", "--json", baseline="sorted.parquet")
    advice, last = outcome.events("warning")
    assert "shuffle the reference if it is sorted" in advice["text"] and "too few" in last["text"]


@pytest.mark.parametrize(
    ("features", "options", "cause"),
    [
        ("latency,size", (), "reference.parquet: no column named 'size'"),
        ("latency,latency", (), "named twice"),
        ("x*", (), "no column matches 'x*'"),
        (",".join(f"f{n}" for n in range(501)), (), "1 to 500 features, not 501"),
        ("latency", ("--id", "request"), "no column named 'request'"),
        ("latency", ("--drift-types", "latency=text"), "takes FEATURE=TYPE"),
        ("latency", ("--drift-types", "size=number"), "names 'size', which --drift does not"),
        ("latency", ("--drift-level", "2"), "between 0 and 1 bit"),
        ("latency", ("--strategy", "peer"), "escrow or lean, not 'peer', for drift"),
        (
            "embedding",
            ("--drift-types", "embedding=vector", "--baseline", "current"),
            "needs a --baseline file",
        ),
    ],
    ids=range(10),
)
def test_a_mistake_is_refused_with_its_cause(replay, features, options, cause):
    assert cause in replay(requests(10, 1), features, *options).refusal()


def test_an_option_of_a_drift_watch_is_not_ignored_without_one(cli, tmp_path):
    requests(10, 1).to_parquet(tmp_path / "live.parquet")
    options = "--columns=latency", "--window=5", "--drift-types=latency=number"
    assert (
        "needs a watch on --drift" in cli("simulate", tmp_path / "live.parquet", *options).refusal()
    )


def sketched(cells, kind=""):
    survey = Survey(("x",), (kind,), len(cells))
    window = survey.statistic.window(len(cells))
    window.push(survey.rows({"x": drift_cases.objects(cells)}))
    return survey.digest(Host("web"), window).features[0]


@pytest.mark.parametrize("kind", ["category", ""])
def test_a_survey_carries_no_rare_value_of_a_category_nor_its_hash(monkeypatch, kind):
    # Each row that is looked at then stands for ten.
    monkeypatch.setattr("eigenwatch.watches.drift.watch._DIGESTED_VALUES", 100)
    values = sketched(["desk"] * 987 + ["ada", "5550123"] * 4 + [112] * 5, kind)
    assert list(values.spellings.values()) == ["desk"] and values.weights.sum() == 1_000
    assert set(values.codes) == {112, FIRST_TEXT, *values.spellings}


def test_a_survey_names_no_regular_among_identifiers():
    values = sketched(["ada"] * 20 + [f"user {n}" for n in range(980)])
    assert values.codes.tolist() == [FIRST_TEXT] and not values.spellings


@pytest.mark.parametrize("rows", [4, 100, 5_000])
def test_a_survey_carries_only_round_quantiles_of_rare_numbers(rows):
    accounts = np.random.default_rng(0).integers(10**9, 10**10, rows)
    values = sketched([*map(str, accounts), *["ada"] * (rows // 20)])
    assert not set(values.codes) & set(accounts) and not values.spellings
    if rows > 4:
        median = values.codes[values.weights.cumsum().searchsorted(rows / 2)]
        assert (accounts < median).mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("shares_rows", [False, True])
@pytest.mark.parametrize("value", ["ada@example.org", "5550123"])
def test_a_value_that_the_reference_lacks_leaves_only_a_host_that_shares_rows(value, shares_rows):
    watch = drift_cases.fitted({"x": drift_cases.objects(["ham", "spam"] * 100)})
    window = watch.statistic.window(500)
    rows = watch.rows({"x": drift_cases.objects([value] * 200)})
    window.push(rows)
    sent = encode_record(watch.digest(Host("web", shares_rows), window))
    code = struct.pack(">d", rows[0, 0])
    assert (value.encode() in sent, code in sent) == (shares_rows, shares_rows)


@pytest.mark.slow
def test_the_widest_watch_fits_a_frame_and_a_wider_one_is_refused():
    random = np.random.default_rng(0)
    table = {
        f"{n:0128}": drift_cases.objects(f"{v:064}x" for v in range(160) for v in [v % 32])
        for n in range(2)
    }
    table["vector"] = drift_cases.objects(random.normal(size=(160, 4_096)))
    category, _, vector = drift_cases.fitted(table).features

    def many(feature, count):
        return tuple(feature.replace(name=f"{feature.name[:120]}{n}") for n in range(count))

    watch = DriftWatch(many(category, 490) + many(vector, 10), 100)
    window = watch.statistic.window(100)
    window.push(random.integers(32, size=(100, 500)) * 1.0)
    digest = watch.merge_digests([watch.digest(Host("n" * 128, shares_rows=True), window)] * 20)
    assert (
        max(len(encode_record(record)) for record in (watch, digest)) < limits.MAX_FRAME_BYTES / 2
    )
    with pytest.raises(InputError, match="watch fewer vectors"):
        DriftWatch(many(vector, 250), 100)


def test_counts_that_do_not_fit_are_a_peers_error():
    with pytest.raises(ProtocolError):
        unpack_counts(b"no counts", 4)


@pytest.mark.slow
def test_a_node_needs_no_scipy():
    script = "import sys, eigenwatch.api.node, eigenwatch.cli.app; print('scipy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


@pytest.mark.parametrize("largest", [0, 255, 256, 70_000, 2**40])
def test_counts_of_any_size_travel_exactly(largest):
    counts = np.array([0, largest, largest // 3, 0], float)
    assert unpack_counts(pack_counts(counts), 4).tolist() == counts.tolist()
