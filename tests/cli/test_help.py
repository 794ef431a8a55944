"""`--help`, at 80 columns."""

import re
import shlex
import subprocess
import sys

import pytest

from eigenwatch.cli.app import _JOBS, options_of
from eigenwatch.cli.parsing import from_flags

COMMANDS = [name for job in _JOBS if job for name in _JOBS[job]]


def test_each_command_is_listed_under_its_job_with_a_whole_sentence(cli):
    shown = cli("--help").out
    assert re.findall(r"^  ([a-z][a-z-]+)  +[A-Z]", shown, re.M) == COMMANDS
    assert re.findall(r"^(\S.*):$", shown, re.M)[:2] == ["Try it", "Watch a fleet"]
    assert "..." not in shown.partition("\n")[2]


@pytest.mark.parametrize("name", COMMANDS)
def test_a_commands_help_fits_and_begins_with_examples_that_parse(cli, name):
    shown = cli(name, "--help").out
    assert max(map(len, shown.splitlines())) <= 80
    examples = re.findall(r"^  \$ eigenwatch (.*)", shown.split("\n\n")[2], re.M)
    assert examples
    for example in examples:
        command, *arguments = shlex.split(example.partition(" > ")[0])
        assert command == name
        from_flags(options_of(name), arguments)


def test_a_coordinators_common_options_come_before_its_tuning(cli):
    flags = re.findall(r"^  (--[\w-]+)", cli("coordinator", "--help").out, re.M)
    order = "--columns", "--drift", "--ratio", "--webhook", "--state", "--help", "--floor"
    assert [flag for flag in flags if flag in order] == list(order)


@pytest.mark.parametrize("command", ["--help", "status --http=127.0.0.1:1", "dismiss --help"])
def test_a_quick_command_imports_no_library(command):
    script = (
        "import sys; from eigenwatch.cli.app import run; run(sys.argv[1:]); print(*sys.modules)"
    )
    shown = subprocess.check_output([sys.executable, "-c", script, *command.split()], text=True)
    assert not {"numpy", "msgspec", "zmq", "asyncio", "rich"} & {*shown.splitlines()[-1].split()}
