"""`init`, `add-host` and `revoke` on disk."""

import os
import shlex
import stat
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from eigenwatch.cli.app import Invocation
from eigenwatch.cli.commands.coordinator import CoordinatorOptions
from eigenwatch.cli.commands.keys import add_host
from eigenwatch.protocol.transport.keys import Key, read_allowed
from eigenwatch.system.errors import InputError

CONFIG = "--config", "fleet/coordinator.toml"
ALLOWED = Path("fleet/allowed")


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


@pytest.mark.parametrize("umask", [0o000, 0o077])
def test_secrets_are_private_and_the_list_is_readable_whatever_the_umask(cli, umask):
    before = os.umask(umask)
    try:
        assert cli("init", "fleet").code == cli("add-host", "a", *CONFIG).code == 0
    finally:
        os.umask(before)
    assert set(map(mode, ["fleet/coordinator.toml", "fleet/coordinator.key", "a.key"])) == {0o600}
    assert set(map(mode, ALLOWED.iterdir())) == {0o644}
    assert mode("fleet") == mode(ALLOWED) == 0o755


def test_adding_a_host_needs_no_secret_and_shows_none(cli):
    shown = cli("init", "fleet", "--allow", "list").out
    coordinator = Key.read(Path("fleet/coordinator.key"))
    token = tomllib.loads(Path("fleet/coordinator.toml").read_text())["token"]
    os.rename("fleet", "elsewhere")
    shown += cli("add-host", "a", "--allow", "list").out
    host = Key.read(Path("a.key"))
    assert (host.name, host.coordinator) == ("a", coordinator.public)
    assert read_allowed(Path("list")) == {host.public: "a"}
    public = shown + "".join(path.read_text() for path in Path("list").iterdir())
    assert not any(secret in public for secret in (token, coordinator.secret, host.secret))


@pytest.mark.parametrize("name", ["../up", "-x", 'a "b" \\n', " $(id); é ", "{watch}", "n" * 128])
def test_a_name_stays_text(cli, name):
    cli("init", "fleet")
    added = cli("add-host", *CONFIG, "--", name)
    (key_file,) = Path().glob("*.key")
    key = Key.read(key_file)
    assert read_allowed(ALLOWED) == {key.public: name} and key.name == name
    assert shlex.split(added.out.splitlines()[-1])[-2:] == ["--key", key_file.name]
    assert cli("revoke", *CONFIG, "--", name).code == 0
    assert read_allowed(ALLOWED) == {}


def test_a_new_fleet_is_lean_and_takes_a_threshold_too(cli):
    assert cli("init", "fleet", "--preset", "node").code == 0
    with open(CONFIG[1], "a") as file:
        file.write('[[watch]]\nratio = "a,b"\nthreshold = 0.1\nwindow = 9\n')
    options = Invocation("coordinator", [*CONFIG]).read_again(CoordinatorOptions)
    covariance, ratio = options.live().fleet.settings.watches
    assert "cpu" in covariance.columns and covariance.strategy.tag == "lean"
    assert (ratio.threshold, options.keep, options.forget_after) == (0.1, "30d", "24h")


def test_paths_and_columns_stay_text(cli):
    folder, columns = Path('it\'s a "fleet" \\ {x}\x7f'), '"a,b",c\\d,{e}'
    advice = cli("init", folder, "--columns", columns, "--window", 9).out.splitlines()[-1]
    config = shlex.split(advice)[-1]
    written = tomllib.loads(Path(config).read_text())["coordinator"]
    assert (written["columns"], written["window"]) == (columns, 9)
    assert written["key"] == str(folder.absolute() / "coordinator.key")
    assert cli("add-host", "a", "--config", config).code == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["init", "fleet"], "never overwritten"),
        (["init", "new", "--allow", ALLOWED], "another coordinator"),
        (["init", "new", "--bind", "7400"], "not an address"),
        (["init", "new", "--http", "everywhere"], "not an address"),
        (["init", "new", "--columns", "a,b"], "--window"),
        (["init", "new\udcff"], "UTF-8"),
        (["init", "a.key"], "cannot"),
        (["add-host", "a", "--out", "second.key", *CONFIG], "revoke it first"),
        (["add-host", "b", "--out", "a.key", *CONFIG], "never overwritten"),
        (["add-host", "b", "--out", "nowhere/b.key", *CONFIG], "No such file"),
        (["add-host", "two\nlines", *CONFIG], "printable"),
        (["add-host", "", *CONFIG], "printable"),
        (["add-host", "b"], "--config"),
        (["add-host", "b", "--allow", "fleet"], "not an allow-list"),
        (["revoke", "b", *CONFIG], "no host named 'b'"),
        (["revoke", "a", "--allow", "nowhere"], "No such file"),
        (["node", "--source", "-", "--key", "fleet/coordinator.toml"], "not a key file"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(cli, arguments, cause):
    cli("init", "fleet")
    cli("add-host", "a", *CONFIG)
    before = contents()
    assert cause in cli(*arguments).refusal()
    assert contents() == before


def test_an_init_that_was_cut_short_keeps_its_key(cli):
    cli("init", "fleet")
    cli("add-host", "a", *CONFIG)
    os.remove("fleet/coordinator.toml")
    before = contents()
    assert cli("init", "fleet").code == 0
    assert before.items() < contents().items()


def test_one_of_many_claims_on_a_name_wins(cli):
    cli("init", "fleet")
    with ThreadPoolExecutor(8) as pool:
        claims = [
            pool.submit(add_host, "a", ALLOWED, Path(f"{n}.key"), "tcp://a:1") for n in range(8)
        ]
    assert sum(isinstance(claim.exception(), InputError) for claim in claims) == 7
    (winner,) = Path().glob("*.key")
    assert read_allowed(ALLOWED) == {Key.read(winner).public: "a"}


def test_init_inherits_nothing_from_the_fleet_in_the_environment(cli, monkeypatch):
    assert cli("init", "old").code == 0
    monkeypatch.setenv("EIGENWATCH_CONFIG", "old/coordinator.toml")
    assert cli("init", "new").code == 0
    assert Path("new/allowed").is_dir()
