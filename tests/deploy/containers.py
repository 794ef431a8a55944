"""The compose file's services as local processes: a folder for each container, a link for each
volume. The commands, the environment and the health checks are the files' own.
"""

import asyncio
import json
import os
import re
import secrets
import sys
from asyncio.subprocess import DEVNULL, PIPE
from pathlib import Path

import yaml
from support.processes import Daemon

ROOT = Path(__file__).parents[2]


def dockerfile(instruction):
    """The arguments of its last use."""
    text = (ROOT / "deploy/Dockerfile").read_text()
    return re.findall(rf"^{instruction} (.*)", text, re.MULTILINE)[-1]


def services(variables):
    def value(found):
        return variables.get(found[1]) or found[2]

    text = re.sub(r"\$\{(\w+):-([^}]*)\}", value, (ROOT / "docker-compose.yml").read_text())
    text = re.sub(r"\$\{(\w+):\+([^}]*)\}", lambda m: m[2] * (m[1] in variables), text)
    return yaml.safe_load(text)["services"]


def environment_of(service):
    return {name: str(value or "") for name, value in service["environment"].items()}


class Container:
    def __init__(self, service, folder):
        self.hostname = secrets.token_hex(6)
        self.folder = folder / self.hostname
        self.folder.mkdir()
        self._service = service
        self._started = []
        for mount in service["volumes"]:
            name, target = (None, mount) if mount.startswith("/") else mount.split(":")[:2]
            volume = folder / "volumes" / (name or self.hostname)
            volume.mkdir(parents=True, exist_ok=True)
            (self.folder / Path(target).relative_to(dockerfile("WORKDIR"))).symlink_to(volume)

    async def start(self):
        entrypoint = json.loads(dockerfile("ENTRYPOINT"))
        self.daemon = await self._spawn(*entrypoint, *self._service["command"])

    async def stop(self):
        self.daemon.process.terminate()
        return await self.daemon.finish()

    async def exec(self, *command):
        return await (await self._spawn(*command)).finish()

    async def healthy(self):
        assert self.daemon.process.returncode is None, self.daemon.err
        form, *command = self._service["healthcheck"]["test"]
        assert form == "CMD"
        return (await self.exec(*command)).code == 0

    def readable(self):
        """Everything in its environment and in its volumes."""
        files = (path for volume in self.folder.iterdir() for path in volume.rglob("*"))
        contents = (path.read_bytes() for path in files if path.suffix != ".tmp" and path.is_file())
        return b"".join(contents) + json.dumps(self._service["environment"]).encode()

    async def remove(self):
        for daemon in self._started:
            await daemon.kill()

    async def _spawn(self, *command):
        path = [str(ROOT / "deploy"), str(Path(sys.executable).parent), os.defpath]
        image = {"PATH": os.pathsep.join(path), "HOSTNAME": self.hostname}
        image |= {name: value for name, value in os.environ.items() if name.startswith("PYTHON")}
        process = await asyncio.create_subprocess_exec(
            *command,
            cwd=self.folder,
            env=image | environment_of(self._service),
            stdin=DEVNULL,
            stdout=PIPE,
            stderr=PIPE,
        )
        self._started.append(Daemon(process))
        return self._started[-1]
