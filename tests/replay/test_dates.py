"""With a window of rows, events bear the date of the host that they blame. Rows are generated."""

import numpy as np
import pandas as pd
import pytest

ROWS, CHANGE = 900, 600


def hosts():
    random, minutes = (
        np.random.default_rng(0),
        pd.date_range("2024-03-01", periods=ROWS, freq="min"),
    )
    tables = {
        name: pd.DataFrame(random.normal(size=(ROWS, 2)), columns=["a", "b"]).assign(time=minutes)
        for name in ("alder", "birch")
    }
    tables["alder"].loc[CHANGE:, "a"] += 10
    return tables


def shift(host, rows, **by):
    def spoil(tables):
        tables[host].loc[rows, "time"] += pd.Timedelta(**by)

    return spoil


SPOILS = {
    "the other begins later": shift("birch", slice(None), days=3),
    "the other has a gap": shift("birch", slice(400, None), days=3),
    "a row of its own is in 2099": shift("alder", [350], days=27_400),
    "its first row is in 2099": shift("alder", [0], days=27_400),
    "its last row is in 2099": shift("alder", [ROWS - 1], days=27_400),
    "a row is in 1970": shift("alder", [CHANGE + 9], days=-19_700),
    "its clock was wrong for an hour": shift("alder", slice(320, 380), days=27_400),
}


@pytest.mark.parametrize(
    ("command", "spoil"), [*(("simulate", s) for s in SPOILS), ("run", "the other begins later")]
)
def test_a_change_is_dated_by_its_own_host(cli, tmp_path, command, spoil):
    SPOILS[spoil](tables := hosts())
    for name, table in tables.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    options = "--columns=a,b", "--time=time", "--window=300", "--step=10", "--json"
    done = cli(command, *tmp_path.glob("*.csv"), *options)
    for kind in ("incident", "alert"):
        first = next(event for event in done.events(kind) if event["step"] > CHANGE / 10)
        assert first["time"].startswith("2024-03-01T10:0")
    assert done.events("summary")[0]["time"].startswith("2024-03-0")
