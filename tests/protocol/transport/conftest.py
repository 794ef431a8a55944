import pytest
from support.keyed_fleet import KeyedFleet


@pytest.fixture
async def fleet(tmp_path, cli, daemons):
    keyed = KeyedFleet(tmp_path, cli, daemons)
    yield keyed
    keyed.close()
