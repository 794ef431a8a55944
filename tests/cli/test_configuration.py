"""Flags, variables and TOML fill the same typed options."""

from pathlib import Path

import pytest

from eigenwatch.cli.app import Invocation
from eigenwatch.cli.options.watches import IncidentOptions, WatchOptions
from eigenwatch.system.errors import InputError
from eigenwatch.tables import TableFormat


@pytest.fixture
def read(tmp_path):
    def read(toml, *flags, group=WatchOptions):
        (tmp_path / "c.toml").write_text(f"{toml}\n")
        arguments = [f"--config={tmp_path / 'c.toml'}", *flags]
        return Invocation("coordinator", arguments).read_again(group)

    return read


def test_a_file_gives_what_the_flags_give(read):
    toml = """
        columns = ["a", "b,c"]
        window = 50
        alpha = ".5"
        no-weights = true
        clustering = "off"
        clip = "a=0:1"
        reference = {200 = 95, "*" = 5}
    """
    flags = '--columns=a,"b,c" --window=50 --alpha=0.5 --no-weights --no-clustering --clip=a=0:1'
    expected = read("", *flags.split(), "--reference=200=95,*=5")
    assert read(toml) == expected
    assert read(f"[[watch]]\n{toml}".replace("a=0", "a=-1")).watches()[0].columns == ("a", "b,c")
    assert expected.column_names == ("a", "b,c")


@pytest.mark.parametrize(
    ("toml", "strategy"),
    [
        ('columns = "a"\nwindow = 9', "lean"),
        ('preset = "node"', "lean"),
        ('preset = "node"\nstrategy = "escrow"', "escrow"),
        ('preset = "node"\ncheck = "leading"', "escrow"),
        ('ratio = "a,b"\nthreshold = 1\nwindow = 9', "threshold escrow"),
    ],
)
def test_a_covariance_is_lean_unless_it_cannot_be(read, toml, strategy):
    assert [watch.strategy.tag for watch in read(toml).watches()] == [strategy]


def test_a_folder_may_be_named_by_a_number(read):
    assert read("state = 2024", group=lambda state: state) == "2024"
    assert read("allow = 2024", group=lambda allow: allow) == Path("2024")


def test_reading_again_keeps_the_flags_and_takes_the_new_file(read):
    options = read("window = 9\nalpha = 0.1", "--window=5")
    assert (options.window, options.alpha) == ("5", 0.1)
    assert read("window = 9", "--window=5").alpha == WatchOptions().alpha


def test_a_bad_value_is_blamed_on_where_it_came_from(read, monkeypatch):
    with pytest.raises(InputError, match=r"c\.toml: node-timeout takes a number, not 'soon'"):
        read('node-timeout = "soon"')
    for watch in ("3", '"cpu"'):
        with pytest.raises(InputError, match=r"\[\[watch\]\] table"):
            read(f"watch = {watch}")
    monkeypatch.setenv("EIGENWATCH_FANOUT", "many")
    with pytest.raises(InputError, match="EIGENWATCH_FANOUT"):
        read("")


def test_a_slip_in_a_table_is_named(read):
    with pytest.raises(InputError, match="watch 1: threshold takes a value"):
        read("[[watch]]\nthreshold = true").watches()
    with pytest.raises(InputError, match="no option 'colums'; is it 'columns'"):
        read("[[watch]]\ncolums = 'a'").watches()


def test_a_flag_beats_a_variable_and_that_beats_the_file(read, monkeypatch):
    variables = {"WINDOW": "7", "ALPHA": "0.2", "TERM": "a b", "WEIGHTS": "No", "NORM": ""}
    for name, text in variables.items():
        monkeypatch.setenv(f"EIGENWATCH_{name}", text)
    got = read("window = 9\nalpha = 0.1\nnorm = 'l1'\nbelow = true", "--window", "5", "--no-below")
    assert (got.window, got.alpha, got.term, got.norm) == ("5", 0.2, ["a", "b"], "l1")
    assert got.weights is got.below is False


def test_a_value_may_look_like_a_flag_and_arguments_may_lie_anywhere():
    words = "a.csv --edges -1,0 --term x - --term=y=z --threshold -2 --nodes 2 --nodes 3 -- --b"
    got = Invocation("simulate", words.split()).values()
    assert (got["files"], got["term"]) == (["a.csv", "-", "--b"], ["x", "y=z"])
    assert (got["edges"], got["threshold"], got["nodes"]) == ("-1,0", -2, 3)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("statsu", "no command 'statsu'; is it 'status'?"),
        ("status --jsno", "no option '--jsno'; is it '--json'?"),
        ("status --json=no", "--json takes no value"),
        ("status --http", "--http takes HOST:PORT"),
        ("status now", "no place for the argument 'now'"),
        ("dismiss", "the argument N is missing"),
        ("dismiss 0", "N must be 1 or more, not 0"),
        ("alerts --last 1.5", "--last takes a whole number, not '1.5'"),
        ("demo --seconds nan", "--seconds must be 1 or more, not nan"),
        ("map --order spiral", "--order takes view|hilbert|rows, not 'spiral'"),
    ],
)
def test_a_slip_on_the_command_line_is_named(cli, command, cause):
    assert cause in cli(*command.split()).refusal()


def test_each_watch_table_has_its_own_baseline(read, tmp_path):
    (tmp_path / "good.csv").write_text("a\n" + "".join(f"{n % 7}\n" for n in range(500)))
    tables = {
        "file": f"baseline = '{tmp_path}/good.csv'",
        "first": "baseline = 'current'",
        "no": "",
    }
    toml = "window = 50\n" + "".join(
        f"[[watch]]\nname = '{name}'\ncolumns = 'a'\n{line}\n" for name, line in tables.items()
    )
    rules = IncidentOptions().rules(*read(toml).with_baselines(), TableFormat())
    assert sum(block.count for block in rules.references["file"]) == 500
    assert [rules.of(name).pin_first_model for name in tables] == [False, True, False]
    with pytest.raises(InputError, match="watch 4: --baseline applies to"):
        read(f"{toml}[[watch]]\nratio = 'a,b'\nthreshold = 1\nbaseline = 'current'").watches()
