"""A replay that is not told its columns or its window. Rows are generated."""

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def frame():
    random, times = np.random.default_rng(0), pd.date_range("2024-03-01", periods=60, freq="h")
    rows = pd.DataFrame([(time, host) for time in times for host in (1, 2)], columns=["at", "Host"])
    numbers = random.normal(50, 5, (2, len(rows))).round(2)
    return rows.assign(cpu=numbers[0], state="up", ok=True, **{"wait, mean": numbers[1]})


@pytest.mark.parametrize("form", ["csv", "european", "parquet", "json"])
def test_it_watches_a_day_of_every_numeric_column_but_the_time_and_host(cli, tmp_path, frame, form):
    write = {
        "csv": frame.to_csv,
        "european": lambda path: frame.to_csv(path, sep=";", decimal=","),
        "parquet": frame.to_parquet,
        "json": lambda path: frame.to_json(path, orient="records", lines=True, date_format="iso"),
    }
    write[form](path := tmp_path / "rows")
    outcome = cli("simulate", path, "--time", "at", "--by", "host", "--json")
    model = outcome.events("model")[0]
    assert model["columns"] == ["cpu", "wait, mean"]
    assert "and not state, ok" in outcome.events("notice")[0]["text"]
    told = "--columns", 'cpu,"wait, mean"', "--window", "1d"
    again = cli("simulate", path, "--time", "at", "--by", "host", "--json", *told)
    assert outcome.events("model") == again.events("model")


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("a,b\n1,2\n3,4\n5,oops\n", ["--window=3"], "row 3: in column 'b'"),
        ("a;b\n1,234;2\n", ["--window=3"], "--decimal"),
        ("a,b\nx,y\n", ["--window=3"], "no column holds numbers"),
        ("a,b\n1,2\n", [], "--window ROWS"),
        ("t,k,v\n1,a,2\n", ["--time=t", "--pivot=k=v"], "say what to watch"),
    ],
)
def test_it_does_not_guess(cli, tmp_path, text, options, cause):
    (tmp_path / "rows.csv").write_text(text)
    assert cause in cli("simulate", tmp_path / "rows.csv", *options).refusal()
