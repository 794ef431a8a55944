import numpy as np
import pyarrow as pa
import pytest

from eigenwatch.plane.catalogue import Catalogue
from eigenwatch.plane.predicate import Predicate
from eigenwatch.system.errors import InputError

TABLE = pa.table(
    {
        "t": ["-5", "0", "3", "-9999", None],
        "class": ["E", "S0 ", "and", "E", None],
        "g-r": pa.array([0.1, 0.7, 0.9, 0.8, 0.2], pa.float32()),
        "objID": 1237648675603808635 + np.arange(5),
        "2mass": [True, False, True, False, False],
    }
)


def rows(text):
    return np.flatnonzero(Predicate(text, "--where").holds(Catalogue("f", TABLE, {}))).tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("t<=0", [0, 1]),
        ("T > -1e0", [1, 2]),
        ("-5 < t <= 3", [1, 2]),
        ("t != 0", [0, 2]),
        ("not t < 0", [1, 2]),
        ("t < 0 or class = 'E'", [0, 3]),
        ("class == \"S0\" OR class = 'and'", [1, 2]),
        ("t = 3 or t = 0 and class = 'E'", [2]),
        ("(t = 3 | t = -5) & ~(class = 'E')", [2]),
        ("`g-r` <= 0.1", [0]),
        ("t > `g-r`", [2]),
        ("objID = 1237648675603808636", [1]),
        ("2mass = 1", [0, 2]),
    ],
)
def test_it_selects(text, expected):
    assert rows(text) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "takes comparisons"),
        ("t", "cannot read 't'"),
        ("t < 1 t", "cannot read 't'"),
        ("t < 1 and (t > 0", r"cannot read '\( t > 0'.* brackets that pair up"),
        ("t < 1) or (t > 2", r"cannot read '\) or"),
        ("t in 1", "cannot read 'in 1'"),
        ("t + 1 > 2", r"cannot read '\+ 1 > 2'.* no arithmetic"),
        ("g-r > 0.7", "backticks"),
        ('"g-r" > 0.7', "names no column"),
        ("abs(t) < 1", r"cannot read 'abs \( t"),
        ("class = E", "no column named 'E'"),
        ("class > 1", "'E' is not a number"),
        ("(" * 500 + "t < 1" + ")" * 500, "cannot read"),
        ("~" * 1_900 + "t < 1", "cannot read|nests more than"),
        ("t < 1 or " * 500 + "t < 1", "at most 2,000"),
    ],
    ids=lambda value: value[:20],
)
def test_it_refuses(text, cause):
    with pytest.raises(InputError, match=cause):
        rows(text)
