import os
import secrets
from pathlib import Path

import pytest
import uvloop
from hypothesis import HealthCheck, settings

pytest_plugins = ["support.feeding", "support.operator_fixtures"]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_asyncio_loop_factories(config, item):
    return {"uvloop": uvloop.new_event_loop}


@pytest.fixture(scope="session", autouse=True)
def _no_real_home(tmp_path_factory):
    """For the daemons that a fixture of a wider scope starts."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(autouse=True)
def state_home(tmp_path_factory, monkeypatch):
    """Where this test's daemons keep their state by default. It does not exist at first."""
    home = tmp_path_factory.getbasetemp() / "homes" / secrets.token_hex(8)
    monkeypatch.setenv("XDG_STATE_HOME", str(home))
    return home


@pytest.fixture
def real_data():
    """The folder of public data sets, which are not part of the project."""
    if "EIGENWATCH_DATA" not in os.environ:
        pytest.skip("set EIGENWATCH_DATA to run on real data")
    return Path(os.environ["EIGENWATCH_DATA"])


@pytest.fixture
async def daemons():
    """Starts `eigenwatch` processes, and kills those that are left at the end."""
    from support.processes import Daemons

    started = Daemons()
    yield started
    await started.kill_all()


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, which is a second faster than starting one."""
    from support.processes import Outcome

    from eigenwatch.cli.app import run

    def call(*arguments):
        code = run([str(argument) for argument in arguments])
        return Outcome(code, *capsys.readouterr())

    return call
