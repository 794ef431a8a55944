"""docker-compose.yml and the image's files, as far as they can be run without an engine."""

import asyncio
import contextlib
import json
import os
import random
import shutil
import subprocess
import sys
import tomllib

import numpy as np
import pytest
import rasterio
from deploy.containers import ROOT, Container, dockerfile, environment_of, services
from support.processes import eventually

from eigenwatch.http_client import HttpClient
from eigenwatch.protocol.transport.keys import Key, read_allowed
from eigenwatch.system.errors import EigenwatchError

PAIR = {"COMPOSE_PROFILES": "standby"}


@pytest.fixture
def host():
    """An address of this test's own, on which the file's fixed ports are free."""
    if sys.platform != "linux":
        pytest.skip("only Linux answers on every loopback address")
    return f"127.{random.randrange(1, 255)}.{random.randrange(255)}.{random.randrange(1, 255)}"


@pytest.fixture
async def up(host, tmp_path):
    common, made = {"FLEET_HOST": host, "FLEET_WINDOW": "10", "FLEET_INTERVAL": "0.1"}, []

    async def start(service, **variables):
        made.append(Container(services(common | variables)[service], tmp_path))
        await made[-1].start()
        return made[-1]

    yield start
    for container in made:
        await container.remove()


def write_scene(folder):
    """Two generated classes, side by side, with one labelled row. Returns the right map."""
    truth = np.tile(np.repeat(np.uint8([1, 2]), 150), (300, 1))
    labels = np.zeros_like(truth)
    labels[10] = truth[10]
    bands = np.random.default_rng(0).normal(20.0 * truth, size=(2, *truth.shape))
    grid = {"width": 300, "height": 300, "transform": rasterio.Affine(30, 0, 0, 0, -30, 0)}
    for name, data in (("scene.tif", bands), ("labels.tif", labels[None])):
        with rasterio.open(folder / name, "w", count=len(data), dtype=data.dtype, **grid) as file:
            file.write(data)
    return truth


@pytest.mark.slow
async def test_the_services_make_their_keys_raise_an_alert_and_finish_a_map(up, host):
    coordinator = await up("coordinator")
    await eventually(lambda: coordinator.daemon.out or coordinator.daemon.process.returncode)
    assert await coordinator.healthy()
    node, twin, worker = [await up(service) for service in ("node", "node", "worker")]
    token = tomllib.loads((coordinator.folder / "private/coordinator.toml").read_text())["token"]
    api = HttpClient(f"{host}:7480", token)

    def watched():
        return {n["name"] for n in api.call("GET", "/api/status")["nodes"] if n["state"] == "ok"}

    names = {f"node-{node.hostname}", f"node-{twin.hostname}"}
    await eventually(lambda: watched() == names, "both nodes to be watched")
    assert await asyncio.gather(node.healthy(), eventually(worker.healthy)) == [True, True]
    allowed = read_allowed(coordinator.folder / "allowed")
    assert sorted(allowed.values()) == sorted([*names, f"worker-{worker.hostname}"])
    secret = Key.read(coordinator.folder / "private/coordinator.key").secret
    for text in (secret.encode(), token.encode()):
        assert [text in c.readable() for c in (coordinator, node, worker)] == [True, False, False]

    # The nodes watch this very machine, and the map is the load that they notice.
    seen = api.call("GET", "/api/events", last=1)[0]["id"]
    truth = write_scene(worker.folder / "data")
    command = "eigenwatch map data/scene.tif --labels data/labels.tif --out data/map.tif"
    mapped = await worker.exec(*command.split())
    assert mapped.code == 0, mapped.err
    with rasterio.open(worker.folder / "data/map.tif") as result:
        assert (result.read(1) == truth).all()
    await eventually(lambda: api.call("GET", "/api/events", after=seen, kind="alert"), "an alert")

    # A revoked replica is unhealthy, and a restart does not let it back in.
    assert (await coordinator.exec("eigenwatch", "revoke", f"node-{node.hostname}")).code == 0
    await eventually(lambda: watched() == {f"node-{twin.hostname}"}, "the revocation")
    assert (await node.stop()).code == 0
    (node.folder / "private/daemon.pid").unlink()
    await node.start()
    await eventually((node.folder / "private/daemon.pid").exists, "the restart")
    assert len(read_allowed(coordinator.folder / "allowed")) == len(allowed) - 1
    assert not await node.healthy()


@pytest.mark.slow
async def test_the_profiles_standby_takes_over(up, host):
    first = await up("coordinator", **PAIR)
    await eventually(first.healthy)
    second, node = await up("standby", **PAIR), await up("node", **PAIR)
    await eventually(second.healthy)
    token = tomllib.loads((first.folder / "private/coordinator.toml").read_text())["token"]

    def watching(port):
        with contextlib.suppress(EigenwatchError):  # it is changing its role
            status = HttpClient(f"{host}:{port}", token).call("GET", "/api/status")
            return status["state"] == "ok" and status["nodes"][0]["name"].endswith(node.hostname)

    pair = {7480: first, 7481: second}
    for _ in range(2):
        port = await eventually(lambda: next(filter(watching, pair), None), "an active one")
        assert (await pair.pop(port).stop()).code == 0


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="needs docker-compose")
@pytest.mark.parametrize("variables", [{}, PAIR])
def test_compose_reads_the_file_as_these_tests_do(variables):
    command = "docker-compose", "--env-file", os.devnull, "config", "--format", "json"
    shown = subprocess.check_output(command, cwd=ROOT, env={"PATH": os.environ["PATH"]} | variables)
    theirs, ours = json.loads(shown)["services"], services(variables)
    ours = {name: one for name, one in ours.items() if variables or "profiles" not in one}
    assert theirs.keys() == ours.keys()
    for name, service in ours.items():
        assert theirs[name]["command"] == service["command"]
        assert theirs[name]["environment"] == environment_of(service)
        assert theirs[name]["healthcheck"]["test"] == service["healthcheck"]["test"]
    for replica in (theirs["node"], theirs["worker"]):
        assert not {"ports", "container_name", "hostname"} & replica.keys(), "it could not scale"


def test_the_image_is_given_every_package_and_does_not_run_as_root():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    needed = ["src", project["project"]["readme"]]
    needed += [path.resolve().name for path in ROOT.glob("src/eigenwatch/*") if path.is_symlink()]
    *scripts, _ = dockerfile("COPY").split()
    sent = (ROOT / ".dockerignore").read_text().splitlines()
    assert [path for path in (*needed, *scripts) if f"!{path}" not in sent] == []
    assert int(dockerfile("USER").split(":")[0]) > 0
