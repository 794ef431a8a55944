"""The notice that a watch costs more than its rows. Rows are generated."""

import numpy as np
import pytest
from support.fleets import write_tables


@pytest.mark.parametrize(("strategy", "notices"), [("escrow", 1), ("lean", 0)])
def test_escrow_says_once_that_it_outspends_its_rows(cli, tmp_path, strategy, notices):
    tables = np.random.default_rng(0).standard_cauchy(size=(2, 200, 3))
    watch = "--columns", "a,b,c", "--window", 20, "--step", 1, "--strategy", strategy
    outcome = cli("simulate", *write_tables(tmp_path, tables), *watch, "--json")
    (summary,) = outcome.events("summary")
    assert summary["rebuilds"] > 64, "enough for three reviews"
    assert sum("--strategy lean" in e["text"] for e in outcome.events("notice")) == notices
    assert not notices or summary["bytes"] > tables.nbytes
