"""What `make fuzz` starts from, and every input with which it has found a fault."""

import runpy
from pathlib import Path

import pytest

FUZZ = Path(__file__).parents[2] / "fuzz"
TARGETS = runpy.run_path(str(FUZZ / "targets.py"))["TARGETS"]


@pytest.mark.parametrize("name", TARGETS)
def test_the_parser_reads_or_refuses_them(name):
    target, seeds = TARGETS[name]
    for data in (*seeds, *map(Path.read_bytes, FUZZ.glob(f"findings/{name}/*"))):
        target(data)
