"""What a node costs before it has read a row."""

import subprocess
import sys

import pytest

HEAVY = {"aiohttp", "pandas", "prometheus_client", "pyarrow", "pydantic", "rich", "scipy"}
HEAVY |= {"http.client", "importlib.metadata", "sqlite3", "zipfile"}
KINDS = "from eigenwatch.watches.kinds import kinds; next(kinds())"


@pytest.mark.parametrize(
    "program",
    [
        f"from eigenwatch import Node; {KINDS}",
        f"import eigenwatch.cli.commands.node, eigenwatch.node.sources.host; {KINDS}",
    ],
)
def test_a_node_that_watches_a_covariance_imports_nothing_heavy(program):
    command = sys.executable, "-c", f"{program}; import sys; print(*sys.modules)"
    assert not HEAVY & set(subprocess.check_output(command, text=True).split())


@pytest.mark.parametrize(
    "program", ["from eigenwatch import Node", "import eigenwatch.agentless.nodes"]
)
def test_a_node_knows_the_kinds_of_watch_with_no_other_import(program):
    command = sys.executable, "-c", f"{program}; import sys; print(*sys.modules)"
    assert "eigenwatch.watches.kinds" in subprocess.check_output(command, text=True).split()
