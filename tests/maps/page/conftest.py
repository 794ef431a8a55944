import contextlib
import json
import subprocess
import sys

import pytest
from maps.page.analyst import Analyst
from support.processes import Outcome


class Server:
    """`eigenwatch map --serve`, whose pages may raise no error and ask no other host."""

    def __init__(self, arguments, chromium, stack, mishaps):
        self._arguments, self._chromium, self._stack = arguments, chromium, stack
        self._mishaps = mishaps
        self.url = "http://127.0.0.1:0"
        self.start()

    def start(self):
        command = [sys.executable, "-P", "-m", "eigenwatch", "map", *self._arguments, "--serve"]
        command += [f"--http={self.url.removeprefix('http://')}", "--json"]
        self._process = self._stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        self._stack.callback(self._process.terminate)
        events = map(json.loads, self._process.stdout)
        self.url = next(event["url"] for event in events if event["event"] == "serving")
        self.tiles = (event for event in events if event["event"] == "tile")

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def open_tab(self, width=900, height=620):
        size = {"width": width, "height": height}
        page = self._stack.enter_context(self._chromium.new_page(viewport=size))
        page.set_default_timeout(60_000)
        page.on("pageerror", self._mishaps.append)
        page.on("request", lambda r: r.url.startswith(self.url) or self._mishaps.append(r.url))
        page.goto(self.url)
        page.locator(".map-tile").first.wait_for(state="attached")
        return Analyst(page)


@pytest.fixture
def serve(chromium, folder):
    with contextlib.ExitStack() as stack:
        mishaps = []
        yield lambda *arguments: Server(arguments, chromium, stack, mishaps)
        assert not mishaps


@pytest.fixture
def headless(cluster, folder):
    """Like `mapped`, but in its own process, since Playwright's event loop runs in this one."""

    def call(*arguments):
        command = [sys.executable, "-P", "-m", "eigenwatch", "map", *arguments, "--out=map.tif"]
        command += [f"--coordinator={cluster}", "--json"]
        done = subprocess.run(command, capture_output=True, text=True)
        return Outcome(done.returncode, done.stdout, done.stderr)

    return call


@pytest.fixture
def serve_stripes(serve, cluster):
    """At full resolution, on the cluster, with six polygons unless other labels are given."""

    def start(*arguments, scene="scene.tif", labels="labels.geojson"):
        labelled = [f"--labels={labels}"] if labels else []
        return serve(scene, *labelled, "--focus=75,50", f"--coordinator={cluster}", *arguments)

    return start
