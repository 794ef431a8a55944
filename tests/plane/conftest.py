import csv

import numpy as np
import pytest

from eigenwatch.plane.galaxy_stream import galaxies


@pytest.fixture
def survey():
    """The columns of 400 generated galaxies."""
    random, count = np.random.default_rng(1), 400
    log_r, log_sigma, log_i = galaxies(random, count).round(4).T
    return {
        "name": np.array([f"G {n}" for n in range(count)], object),
        "ra": random.uniform(30, 90, count).round(5),
        "dec": random.uniform(-30, 30, count).round(5),
        "z": random.uniform(0.02, 0.2, count).round(6),
        "log_r": log_r,
        "log_sigma": log_sigma,
        "log_i": log_i,
    }


@pytest.fixture
def save(tmp_path):
    def write(columns, name="survey.csv"):
        with open(tmp_path / name, "w", newline="") as file:
            csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
        return tmp_path / name

    return write


@pytest.fixture
def plane(cli, save):
    """Runs the command on the survey's columns. A keyword sets a flag, or removes it if None."""

    def run(columns_or_path, *flags, **options):
        path = save(columns_or_path) if isinstance(columns_or_path, dict) else columns_or_path
        usual = {"ra": "ra", "dec": "dec", "redshift": "z", "columns": "log_r,log_sigma,log_i"}
        options = usual | {"bins": 2} | options
        given = [f"--{k.replace('_', '-')}={v}" for k, v in options.items() if v is not None]
        return cli("plane", path, *given, *flags)

    return run


@pytest.fixture
def result(plane):
    return lambda *given, **options: plane(*given, "--json", **options).events("plane")[0]
