"""Hosts in network namespaces of their own, on a bridge that leads nowhere else."""

import json
import secrets
import subprocess

_LOSS = """
table inet loss {{
    chain input {{
        type filter hook input priority 0
        iifname "eth0" meta l4proto tcp counter jump dice
    }}
    chain dice {{
        numgen random mod 100 < {percent} counter drop
    }}
}}
"""


def _run(*command, script=None):
    done = subprocess.run(command, input=script, capture_output=True, text=True)
    if done.returncode:
        failure = PermissionError if "Operation not permitted" in done.stderr else OSError
        raise failure(f"{' '.join(command)}: {done.stderr}")
    return done.stdout


class Network:
    def __init__(self):
        self.addresses = {}
        self._prefix = f"eigenwatch-{secrets.token_hex(4)}-"
        self._made = []

    def build(self, hosts):
        self._add_namespace("switch")
        self._ip("switch", "link add name wires up type bridge")
        for number, host in enumerate(hosts, 1):
            self.addresses[host] = f"192.0.2.{number}"  # reserved for documentation
            self._add_namespace(host)
            cable = f"type veth peer name eth0 netns {self._prefix}{host}"
            self._ip("switch", f"link add name to-{host} up master wires {cable}")
            self._ip(host, f"address add {self.addresses[host]}/24 dev eth0", "link set eth0 up")
            self._ip(host, "link set lo up")

    def inside(self, host):
        """What to put before a command to run it on a host."""
        return "ip", "netns", "exec", self._prefix + host

    def lose_packets(self, percent):
        for host in self.addresses:
            _run(*self.inside(host), "nft", "-f", "-", script=_LOSS.format(percent=percent))

    def packets(self):
        """How many have arrived anywhere since `lose_packets`, and how many of them were lost."""
        counts = {"input": 0, "dice": 0}
        for host in self.addresses:
            listing = _run(*self.inside(host), "nft", "--json", "list", "table", "inet", "loss")
            for rule in (
                item["rule"] for item in json.loads(listing)["nftables"] if "rule" in item
            ):
                (counter,) = (step["counter"] for step in rule["expr"] if "counter" in step)
                counts[rule["chain"]] += counter["packets"]
        return counts["input"], counts["dice"]

    def cut_off(self, host):
        """At the switch, so the host's link stays up and nothing tells it."""
        self._ip("switch", f"link set to-{host} nomaster")

    def reconnect(self, host):
        self._ip("switch", f"link set to-{host} master wires")

    def remove(self):
        """Their interfaces and firewall rules go with the namespaces."""
        for namespace in self._made:
            _run("ip", "netns", "delete", namespace)

    def _add_namespace(self, name):
        _run("ip", "netns", "add", self._prefix + name)
        self._made.append(self._prefix + name)

    def _ip(self, host, *commands):
        _run("ip", "-netns", self._prefix + host, "-batch", "-", script="\n".join(commands) + "\n")
