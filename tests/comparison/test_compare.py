"""`compare`, on generated tables."""

import json
import shutil
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.spatial.distance import jensenshannon
from support.drift_cases import requests

import eigenwatch
from eigenwatch import InputError, compare


def orders(seed, rows=3_000):
    random = np.random.default_rng(seed)
    age = random.normal(40, 10, rows)
    return pd.DataFrame(
        {
            "order": np.arange(rows) + seed * rows,
            "token": [f"{n:x}" for n in random.integers(1 << 60, size=rows)],
            "at": pd.date_range(f"20{20 + seed}-01-01", periods=rows, freq="min"),
            "age": age,
            "income": np.exp(age / 10 + random.normal(size=rows)),
            "plan": random.choice(["none", "basic", "pro"], rows),
            "discount": random.choice([1 / 7, 1 / 3, 2 / 3], rows),
            "member": random.random(rows) < 0.3,
            "country": random.choice(["DE", "NA", "US", "IS"], rows, p=[0.5, 0.1, 0.39, 0.01]),
        }
    )


BEFORE, AFTER = orders(0), orders(1)


def some(column, value, every=10):
    return AFTER.assign(
        **{column: AFTER[column].astype(object).mask(AFTER.index % every == 0, value)}
    )


def test_alike_tables_pass_and_what_is_skipped_is_said():
    report = compare(BEFORE, AFTER.round({"discount": 3}), by="country")
    assert report.passed and report.drifted == [] and report.broken == {}
    assert set(report.skipped) == {"order", "token", "at", "country"}
    assert "at was not judged for drift: it holds times" in str(report)
    assert set(report.segments) == {"DE", "NA", "US"} and set(report.untold) == {"IS"}
    assert "Too few rows to tell for country=IS" in str(report)
    assert compare(BEFORE, AFTER, ["order", "a*"], exclude="at").drifted == ["order"]


def test_a_drift_is_measured_described_and_ranked():
    current = some("plan", "pro", 2).assign(age=AFTER.age + 3)
    rows = compare(BEFORE, current).to_frame().set_index("feature")
    assert list(rows.index[:2]) == compare(BEFORE, current).drifted == ["plan", "age"]
    counts = (table.plan.value_counts().sort_index() for table in (BEFORE, current))
    assert rows.distance["plan"] == pytest.approx(jensenshannon(*counts, base=2) ** 2)
    shares = [round(100 * (table.plan == "pro").mean()) for table in (BEFORE, current)]
    assert rows.change["plan"] == "`pro` {}% → {}%".format(*shares)
    assert "other values 0% → 10%; most often `gold`" in str(compare(BEFORE, some("plan", "gold")))


def test_a_small_market_and_a_canary_are_judged_by_themselves():
    current = AFTER.assign(age=AFTER.age + 7 * (AFTER.country == "NA"))
    assert compare(BEFORE, current).drifted == []
    report = compare(BEFORE, current, by="country")
    assert report.drifted == report.segments["NA"].drifted == ["age"]
    assert report.segments["DE"].passed
    assert report.to_dicts()[0].items() >= {"status": "drifted", "segments": ["NA"]}.items()
    canary = some("member", True, 25).assign(version=1 + (AFTER.index % 25 == 0))
    report = compare(BEFORE.assign(version=1), canary, by="version")
    assert report.segments[2].drifted == ["member"] and report.segments[1].passed


@pytest.mark.parametrize(
    ("current", "column", "fault"),
    [
        (AFTER.drop(columns="age"), "age", "is gone"),
        (AFTER.assign(extra=1), "extra", "is new"),
        (AFTER.astype({"age": str}), "age", "held numbers, and now holds text"),
        (AFTER.astype({"at": str}), "at", "held times, and now holds text"),
        (some("age", None, 100), "age", "has gaps in 30 rows (0% → 1%)"),
        (some("token", None), "token", "has gaps in 300 rows"),
        (AFTER.replace({"none": None}), "plan", "has gaps"),
        (some("age", "error", 100), "age", "has text for a number in 30 rows"),
        (some("age", -50.0, 100), "age", "has 30 values below the reference's least"),
        (some("age", 999.0, 3_000), "age", "as far as 999"),
        (some("token", "UNKNOWN"), "token", "has the one value `UNKNOWN` in 10% of its rows"),
        (AFTER.assign(income=AFTER.income.values[::-1]), "age", "correlation of 0.6"),
    ],
)
def test_what_is_simply_broken_is_told(current, column, fault):
    broken = compare(BEFORE, current).broken
    assert list(broken) == [column] and fault in broken[column][0]


def test_too_few_rows_are_never_no_drift():
    for tables in ((BEFORE, AFTER[:60]), (BEFORE[:60], AFTER), (BEFORE, AFTER[:0])):
        with pytest.raises(InputError, match="too few rows to tell"):
            compare(*tables)
    with pytest.raises(InputError, match="cannot tell: at: it holds times"):
        compare(BEFORE[["at"]], AFTER[["at"]])


def test_a_sorted_table_hides_no_drift():
    current = AFTER.assign(age=AFTER.age + 4)
    for key in ("age", "plan"):
        assert compare(BEFORE.sort_values(key), current.sort_values(key)).drifted == ["age"]


def test_runs_of_like_rows_are_allowed_for_only_if_the_reference_has_them():
    slow = [{"x": np.random.default_rng(seed).normal(size=300).repeat(20)} for seed in (0, 1)]
    assert compare(*slow).passed
    assert compare(BEFORE, AFTER.assign(age=AFTER.age + 30 * (AFTER.index // 100 % 2))).drifted == [
        "age"
    ]


def test_the_column_of_the_segments_and_a_named_one_can_be_broken():
    assert list(compare(BEFORE, some("country", None), by="country").broken) == ["country"]
    assert compare(BEFORE, AFTER.drop(columns="age"), "age").broken == {"age": ["is gone"]}
    assert "was empty" in compare(BEFORE.assign(age=None), AFTER).broken["age"][0]
    assert "age: missing 10% → 0%" in str(compare(some("age", None), BEFORE))


def test_a_column_of_any_type_is_compared_or_skipped():
    odd = pd.DataFrame(
        {"band": pd.cut(AFTER.age, 3), "key": [uuid.UUID(int=n) for n in range(3_000)]}
    )
    report = compare(odd, odd.assign(band=odd.band[0]))
    assert report.drifted == ["band"] and list(report.skipped) == ["key"]


def test_every_kind_of_table_gives_the_same_report(tmp_path):
    current = AFTER.assign(age=AFTER.age + 4).round({"age": 6})
    right = compare(BEFORE, current, by="country")
    current.to_csv(tmp_path / "a.csv")
    current.rename(columns=str.upper).to_excel(tmp_path / "a.xlsx", startrow=2, index=False)
    (tmp_path / "titled.csv").write_text(
        f"March{',' * 8}\n{',' * 8}\n{current.to_csv(index=False)}"
    )
    current.to_parquet(tmp_path / "a.parquet")
    current.to_json(tmp_path / "a.jsonl", orient="records", lines=True, date_format="iso")
    tables = [pl.from_pandas(current), pa.table(current), current.to_dict("records")]
    tables += [current.to_dict("list"), current.astype({"plan": "category"}), *tmp_path.iterdir()]
    for table in tables:
        assert str(compare(BEFORE, table, by="country")) == str(right)
    arrays = (table[["income", "age"]].to_numpy() for table in (BEFORE, current))
    assert compare(*arrays).drifted == ["2"]


def test_json_lines_need_no_column_named(tmp_path):
    AFTER.to_json(path := tmp_path / "a.jsonl", orient="records", lines=True, date_format="iso")
    assert str(compare(BEFORE, path)) == str(compare(BEFORE, AFTER))


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_a_duration_is_the_same_in_a_frame_and_a_file_whatever_its_unit(unit, tmp_path):
    waits = pd.DataFrame({"wait": pd.to_timedelta(AFTER.age.round(), "s").mask(AFTER.member)})
    waits.astype(f"timedelta64[{unit}]").to_parquet(path := tmp_path / "a.parquet")
    assert compare(waits, path).passed and compare(waits * 2, path).drifted == ["wait"]


@pytest.mark.parametrize("rounded", ["1ms", "1D"])
def test_a_duration_is_the_same_in_the_text_that_pandas_writes(rounded, tmp_path):
    wait = pd.to_timedelta(AFTER.age - 20, "D").dt.round(rounded).mask(AFTER.member)
    waits = pd.DataFrame({"wait": wait, "age": AFTER.age})
    waits.to_csv(tmp_path / "a.csv", index=False)
    waits.to_json(tmp_path / "a.jsonl", orient="records", lines=True, date_format="iso")
    for path in tmp_path.iterdir():
        assert compare(waits, path).passed and compare(path, waits).passed
        assert compare(waits.assign(wait=wait * 0.7), path).drifted == ["wait"]


def test_a_segment_that_has_vanished_is_told_and_one_that_has_shrunk_is_not():
    us = AFTER.country == "US"
    for left, share in ((0, "0%"), (3, "0.2%")):
        report = compare(BEFORE, pd.concat([AFTER[~us], AFTER[us][:left]]), by="country")
        was = round(100 * (BEFORE.country == "US").mean())
        assert report.broken == {"country": [f"has lost `US` ({was}% → {share})"]}
    assert compare(BEFORE, AFTER[~us | (AFTER.index % 3 == 0)], by="country").passed
    assert compare(BEFORE, AFTER[AFTER.country != "IS"][:300], by="country").passed  # by chance


def test_vectors_cannot_name_segments():
    table = BEFORE.assign(place=[[1.0, 2.0]] * len(BEFORE))
    with pytest.raises(InputError, match="vectors cannot"):
        compare(table, table, by="place")


def test_an_embedding_is_compared_by_its_cells():
    reference = requests(1_500, 0)
    assert compare(reference, requests(1_500, 1)).passed
    assert set(compare(reference, requests(1_500, 1, rare=0.3)).drifted) == {
        "embedding",
        "predicted",
    }


def test_the_command_exits_by_what_it_found(cli, tmp_path):
    BEFORE.to_parquet(reference := tmp_path / "reference.parquet")

    def run(table, *options):
        table.to_csv(tmp_path / "current.csv", index=False)
        return cli("compare", reference, tmp_path / "current.csv", *options)

    tables = AFTER, some("plan", "pro", 2), AFTER.drop(columns="age"), AFTER[:60]
    assert [run(table).code for table in tables] == [0, 3, 3, 2]
    assert run(tables[2], "--exclude", "ag*").code == 0
    first = json.loads(run(tables[1], "--json").out.splitlines()[0])
    assert (first["feature"], first["status"]) == ("plan", "drifted")
    assert "would overwrite" in run(AFTER, "--out", reference).refusal()


@pytest.mark.slow
def test_a_browser_shows_the_report_and_its_text_stays_text(tmp_path):
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium")):
        pytest.skip("install chromium")
    nasty = "<img src=x onerror=alert(1)></style>"
    names = {"plan": nasty, "country": "<i>"}
    current = some("plan", "<script>x</script>", 2).replace({"DE": "<u>DE"}).rename(columns=names)
    report = eigenwatch.compare(BEFORE.rename(columns=names), current, by="<i>")
    (path := tmp_path / "report.html").write_text(report.to_html(), "utf-8")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program).new_page()
        page.goto(path.as_uri())
        assert not page.locator("img, script, i, u").count()
        assert all(text in page.inner_text("body") for text in (nasty, "<script>x", "<i>=<u>DE"))
        assert page.locator(".moved").first.bounding_box()["width"] > 50


def test_a_type_that_arrow_lacks_is_refused_with_its_cause():
    table = pl.DataFrame({"huge": pl.Series(range(500), dtype=pl.Int128)})
    with pytest.raises(InputError, match="cast it"):
        compare(table, table)
