"""A real Kubernetes API server, and a stand-in for the controllers and kubelets that it lacks."""

import asyncio
import base64
import contextlib
import json
import os
import re
import secrets
import ssl
import sys
from asyncio.subprocess import DEVNULL, PIPE
from pathlib import Path

import aiohttp
from support.processes import Daemon, eventually, free_addresses

NAMESPACE = "watching"
PROGRAMS = "curl", "etcd", "helm", "ip", "kube-apiserver", "openssl", "setpriv"


async def spawn(stack, *command, **options):
    process = await asyncio.create_subprocess_exec(
        *map(str, command), stdin=DEVNULL, stdout=PIPE, stderr=PIPE, limit=1 << 24, **options
    )
    stack.push_async_callback((daemon := Daemon(process)).kill)
    return daemon


class ApiServer:
    """Its one namespace admits only pods that meet the `restricted` security standard."""

    def __init__(self, folder, stack):
        self._folder, self._stack, self._token = folder, stack, secrets.token_hex()

    async def start(self):
        folder, stack = self._folder, self._stack
        store, peers, own = (a.replace("tcp:", "http:") for a in free_addresses(3))
        self._url, key = own.replace("http:", "https:"), folder / "accounts.key"
        (folder / "tokens.csv").write_text(f"{self._token},admin,admin,system:masters\n")
        await (await spawn(stack, "openssl", "genrsa", "-out", key, 2048)).finish()
        await spawn(
            stack,
            *f"etcd --data-dir={folder}/etcd --listen-peer-urls={peers}".split(),
            *f"--listen-client-urls={store} --advertise-client-urls={store}".split(),
            *f"--initial-advertise-peer-urls={peers} --initial-cluster=default={peers}".split(),
        )
        server = await spawn(
            stack,
            *f"kube-apiserver --etcd-servers={store} --cert-dir={folder}".split(),
            *f"--bind-address=127.0.0.1 --secure-port={own.rpartition(':')[2]}".split(),
            *f"--service-account-key-file={key} --service-account-signing-key-file={key}".split(),
            *f"--service-account-issuer={self._url} --token-auth-file={folder}/tokens.csv".split(),
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--disable-admission-plugins=ServiceAccount",
        )

        async def is_ready():
            assert server.process.returncode is None, server.err[-5:]
            with contextlib.suppress(OSError, aiohttp.ClientError, AssertionError):
                return await self.call("GET", "/readyz")
            await asyncio.sleep(0.2)

        await eventually(is_ready, "the API server")
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        await self.call(
            "POST", "/api/v1/namespaces", metadata={"name": NAMESPACE, "labels": labels}
        )

    async def call(self, method, path, **body):
        trust = ssl.create_default_context(cafile=self._folder / "apiserver.crt")
        headers = {"Authorization": f"Bearer {self._token}"}
        async with (
            aiohttp.ClientSession(self._url, headers=headers) as session,
            session.request(method, path, json=body or None, ssl=trust) as answer,
        ):
            assert answer.ok, await answer.text()
            return await answer.text()

    async def ask(self, method, path, group="api", **body):
        return json.loads(
            await self.call(method, f"/{group}/v1/namespaces/{NAMESPACE}/{path}", **body)
        )

    async def helm(self, *arguments):
        reach = {"KUBEAPISERVER": self._url, "KUBETOKEN": self._token, "NAMESPACE": NAMESPACE}
        reach["KUBECAFILE"] = str(self._folder / "apiserver.crt")
        environment = {f"HELM_{name}": value for name, value in reach.items()}
        environment |= {"PATH": os.environ["PATH"], "HOME": str(self._folder)}
        done = await (await spawn(self._stack, "helm", *arguments, env=environment)).finish()
        assert done.code == 0, done.err


class Kubelet:
    """Runs a pod's command as its user, in a network namespace, with a folder for each volume."""

    def __init__(self, api, network, folder, stack):
        self._api, self._network, self._folder, self._stack = api, network, folder, stack

    async def run(self, owner, name):
        """`owner` is a StatefulSet or a DaemonSet, and `name` one of the network's hosts."""
        template = owner["spec"]["template"]
        claims = [
            claim["metadata"]["name"] for claim in owner["spec"].get("volumeClaimTemplates", ())
        ]
        volumes = [
            {"name": c, "persistentVolumeClaim": {"claimName": f"{c}-{name}"}} for c in claims
        ]
        spec = template["spec"] | {"volumes": template["spec"]["volumes"] + volumes}
        pod = await self._api.ask("POST", "pods?dryRun=All", metadata={"name": name}, spec=spec)
        (container,), user = pod["spec"]["containers"], pod["spec"]["securityContext"]["runAsUser"]
        (root := self._folder / f"{name}-{secrets.token_hex(4)}").mkdir()
        volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
        for mount in container["volumeMounts"]:
            folder = await self._volume(volumes[mount["name"]])
            os.chown(folder, 0 if mount.get("readOnly") else user, user)
            (target := root / mount["mountPath"].lstrip("/")).parent.mkdir(
                parents=True, exist_ok=True
            )
            target.symlink_to(folder)

        address = self._network.addresses[name]
        fields = {"metadata.name": name, "spec.nodeName": name}
        fields |= {"status.podIP": address, "status.hostIP": address}
        variables = {v["name"]: await self._value(v, fields) for v in container["env"]}
        command = [
            re.sub(r"\$\((\w+)\)", lambda found: variables[found[1]], word)
            for word in container["command"] + container["args"]
        ]
        variables |= {
            name: value for name, value in os.environ.items() if name.startswith("PYTHON")
        }
        variables |= {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        variables |= {"HOME": str(root / "tmp"), "TMPDIR": str(root / "tmp")}
        (root / "hosts").write_text(await self._names())
        # `ip netns exec` gives it mounts of its own. It may read anything, such as this Python.
        naming = "sh", "-c", 'mount --bind "$0" /etc/hosts && exec "$@"', root / "hosts"
        becoming = f"setpriv --reuid={user} --regid={user} --clear-groups --no-new-privs".split()
        becoming += "--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"
        prefix = *self._network.inside(name), *naming, *becoming
        cwd = root / container["workingDir"].lstrip("/")
        daemon = await spawn(self._stack, *prefix, *command, cwd=cwd, env=variables)
        await eventually(lambda: self._passes_probes(name, container, daemon), f"{name}'s probes")
        return daemon

    async def fetch(self, host, port, path, token=""):
        """From inside a host. Empty unless the status is 200."""
        url, header = (
            f"http://{self._network.addresses[host]}:{port}{path}",
            f"Authorization: Bearer {token}",
        )
        curl = "curl", "--silent", "--fail", "--noproxy", "*", "--header", header, url
        await asyncio.sleep(0.1)
        return (await (await spawn(self._stack, *self._network.inside(host), *curl)).finish()).out

    async def _passes_probes(self, name, container, daemon):
        assert daemon.process.returncode is None, daemon.err
        ports = {port["name"]: port["containerPort"] for port in container["ports"]}
        for probe in (value for key, value in container.items() if key.endswith("Probe")):
            if get := probe.get("httpGet"):
                passed = await self.fetch(name, ports[get["port"]], get["path"])
            else:
                port = ports[probe["tcpSocket"]["port"]]
                dial = f": </dev/tcp/{self._network.addresses[name]}/{port} || ! sleep 0.1"
                dialler = await spawn(self._stack, *self._network.inside(name), "bash", "-c", dial)
                passed = (await dialler.finish()).code == 0
            if not passed:
                return False
        return True

    async def _names(self):
        """Each Service's name, for the address of the pod that it selects."""
        services = (await self._api.ask("GET", "services"))["items"]
        pods = {s["metadata"]["name"]: s["spec"]["selector"].values() for s in services}
        return "".join(f"{self._network.addresses[pod]} {name}\n" for name, (pod,) in pods.items())

    async def _secret(self, name):
        data = (await self._api.ask("GET", f"secrets/{name}"))["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    async def _value(self, variable, fields):
        source = variable.get("valueFrom", {})
        if secret := source.get("secretKeyRef"):
            return (await self._secret(secret["name"]))[secret["key"]]
        return fields[source["fieldRef"]["fieldPath"]] if source else variable["value"]

    async def _volume(self, volume):
        claim, files = volume.get("persistentVolumeClaim", {}).get("claimName"), {}
        (folder := self._folder / (claim or secrets.token_hex(4))).mkdir(exist_ok=True)
        if secret := volume.get("secret"):
            files = await self._secret(secret["secretName"])
            files = {item["path"]: files[item["key"]] for item in secret.get("items", ())} or files
        elif config := volume.get("configMap"):
            files = (await self._api.ask("GET", f"configmaps/{config['name']}"))["data"]
        for name, text in files.items():
            (folder / name).write_text(text)
        return folder
