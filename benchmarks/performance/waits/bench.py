"""What the rows share: their list, a stopwatch, a folder, child processes and a browser."""

import contextlib
import functools
import json
import math
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import psutil
from playwright.sync_api import sync_playwright

sys.path.append(str(Path(__file__).absolute().parents[2] / "maps"))
from first_view import VIEW_IS_MAPPED as VIEW_IS_MAPPED
from first_view import chromium

_TURNS, _SHORTEST_TURN_S, _ENOUGH_S = 3, 0.1, 1.5


class Row(NamedTuple):
    title: str
    size: str
    baseline: str
    run: Callable


ROWS: list[Row] = []


def row(title, size, baseline):
    return lambda run: ROWS.append(Row(title, size, baseline, run))


def shared(make):
    """It is made once for each `Bench`, by the first row that needs it."""

    @functools.wraps(make)
    def get(bench, *arguments):
        if (key := (make, *arguments)) not in bench.made:
            bench.made[key] = make(bench, *arguments)
        return bench.made[key]

    return get


class Bench(contextlib.ExitStack):
    """A temporary working folder, and all that has been started in it."""

    def __init__(self, scale, processor):
        super().__init__()
        self.scale, self.made = scale, {}
        self.clock = processor_s if processor else time.perf_counter
        self.enter_context(contextlib.chdir(self.enter_context(tempfile.TemporaryDirectory())))

    def once(self, job):
        began_s = self.clock()
        job()
        return self.clock() - began_s

    def time(self, job):
        """The best of a few turns, or a slow job's only one. A turn repeats a quick job."""
        best_s, until_s = math.inf, time.monotonic() + _ENOUGH_S
        for _ in range(_TURNS):
            count, began_s, end_s = 0, self.clock(), time.monotonic() + _SHORTEST_TURN_S
            while not count or time.monotonic() < end_s:
                job()
                count += 1
            best_s = min(best_s, (self.clock() - began_s) / count)
            if time.monotonic() > until_s:
                break
        return best_s

    def start(self, *command, **pipes):
        process = self.enter_context(subprocess.Popen(list(map(str, command)), **pipes))
        self.callback(process.terminate)
        return process

    def daemon(self, kind, *arguments):
        """Starts a command, and gives its process and its first event of this kind."""
        process = self.start(*_EIGENWATCH, *arguments, "--json", stdout=subprocess.PIPE)
        event = next(event for event in map(json.loads, process.stdout) if event["event"] == kind)
        threading.Thread(target=process.stdout.read, daemon=True).start()
        self.callback(process.wait)  # so that the thread has let go of the pipe
        self.callback(process.terminate)
        return process, event

    def coordinator(self, *options):
        """Its addresses, as `address` and `http`."""
        where = "--bind=tcp://127.0.0.1:0", "--http=127.0.0.1:0", "--state=none"
        return self.daemon("listening", "coordinator", *where, *options)[1]


def processor_s():
    """Of this process and all its descendants, living or not."""
    total_s = sum(os.times()[2:4])
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            total_s += sum(child.cpu_times()[:4])
    return total_s + time.process_time()


def wait_until(condition, patience_s=300):
    until_s = time.monotonic() + patience_s
    while not condition():
        if time.monotonic() > until_s:
            raise TimeoutError(f"waited {patience_s} s for {condition}")
        time.sleep(0.1)


_EIGENWATCH = sys.executable, "-P", "-m", "eigenwatch"


def _job(*command):
    def job():
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        done = subprocess.run(list(map(str, command)), text=True, **pipes)
        if done.returncode:
            raise RuntimeError(f"{command} exited {done.returncode}: {done.stderr}")

    return job


def eigenwatch(*arguments):
    """A job that runs the command from its start to its exit."""
    return _job(*_EIGENWATCH, *arguments)


def python(code):
    """Likewise, for a script."""
    return _job(sys.executable, "-c", code)


@shared
def _chromium(bench):
    return bench.enter_context(chromium(bench.enter_context(sync_playwright())))


def new_tab(bench):
    """With an empty cache."""
    tab = _chromium(bench).new_page(viewport={"width": 1360, "height": 860})
    tab.set_default_timeout(300_000)
    return tab


def visit(bench, url, selector):
    """A job that opens a tab, and ends when a frame that holds `selector` has been drawn."""
    _chromium(bench)

    def job():
        with new_tab(bench) as tab:
            tab.goto(url)
            tab.wait_for_function("(selector) => document.querySelector(selector)", arg=selector)
            tab.evaluate("new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)))")

    return job


def empty_tab(bench):
    return visit(bench, "about:blank", "body")
