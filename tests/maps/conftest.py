import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from maps import scenes

PLUGINS = ("NearestMean", "bright", "fractions", "fails_in_the_corner", "hangs_in_the_corner")


@pytest.fixture(scope="package", autouse=True)
def plugins_on_the_path():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).parent.parent), prepend=os.pathsep)
        yield


@pytest.fixture(scope="package")
def cluster(plugins_on_the_path):
    """The address of a running coordinator with one worker, which spares each test a start."""
    command = [sys.executable, "-P", "-m", "eigenwatch"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    watch = ["--columns=a", "--window=9", "--bind=tcp://127.0.0.1:0", "--http=off", "--json"]
    with subprocess.Popen([*command, "coordinator", *watch, "--tethered"], **pipes) as coordinator:
        address = json.loads(coordinator.stdout.readline())["address"]
        joins = [f"--coordinator={address}", *(f"--plugin=maps.plugins:{p}" for p in PLUGINS)]
        with subprocess.Popen([*command, "worker", *joins, "--tethered"], **pipes):
            yield address


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with scene.tif and the same labels as labels.tif and labels.geojson."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    scenes.write(tmp_path / "scene.tif", scenes.bands_of(scenes.stripes()))
    scenes.write(tmp_path / "labels.tif", scenes.sparse(scenes.stripes()))
    scenes.write_geojson(tmp_path / "labels.geojson", scenes.squares())
    return tmp_path


@pytest.fixture
def mapped(cli, cluster, folder):
    """Runs `eigenwatch map` on the cluster, into map.tif."""

    def call(*arguments):
        usual = ("--out=map.tif", "--tile-size=32", f"--coordinator={cluster}", "--json")
        return cli("map", *usual, *arguments)

    return call


class Gate:
    """The other side of `plugins.Gated`."""

    def __init__(self, folder):
        self._folder = folder
        os.mkfifo(folder / "gate")
        self.pipe = os.open(folder / "gate", os.O_RDWR)

    def allow(self, tiles):
        os.write(self.pipe, bytes(tiles))

    def waiting(self):
        """The processes that hold a tile and stand at the gate."""
        return sorted(int(path.name[8:]) for path in self._folder.glob("waiting-*"))

    def forget(self, pid):
        (self._folder / f"waiting-{pid}").unlink(missing_ok=True)


@pytest.fixture
def gate(tmp_path_factory, monkeypatch):
    marks = tmp_path_factory.mktemp("marks")
    monkeypatch.setenv("MARKS", str(marks))
    opened = Gate(marks)
    yield opened
    os.close(opened.pipe)


@pytest.fixture(scope="module")
def chromium():
    """The one on PATH, or else the one from `playwright install chromium`."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        path = shutil.which("chromium") or playwright.chromium.executable_path
        if not Path(path).exists():
            (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
        yield playwright.chromium.launch(executable_path=path)
