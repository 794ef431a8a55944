"""The host's disks and network cards are counted once."""

from types import SimpleNamespace

import pytest

from eigenwatch.node.sources import host


@pytest.mark.parametrize(
    ("physical", "disks", "cards", "rates"),
    [
        (
            ["block/sda", "block/sdb", "class/net/eth0"],
            ["sda", "sda1", "sdb", "md0", "dm-0", "loop0"],
            ["lo", "eth0", "eth0.7", "bond0", "br0", "veth1"],
            (20, 10),
        ),
        (
            ["class/net/eth0", "class/net/enP1s1", "class/net/enP1s1/master"],
            [],
            ["eth0", "enP1s1"],
            (0, 10),
        ),
        ([], [], ["lo", "eth0"], (0, 10)),  # in a container
    ],
)
def test_layers_over_a_device_add_nothing(tmp_path, monkeypatch, physical, disks, cards, rates):
    for name in physical:
        (tmp_path / name / "device").mkdir(parents=True)
    count = SimpleNamespace(write_bytes=0, bytes_sent=0)
    monkeypatch.setattr(host, "_SYSFS", tmp_path)
    monkeypatch.setattr(host.psutil, "disk_io_counters", lambda **_: dict.fromkeys(disks, count))
    monkeypatch.setattr(host.psutil, "net_io_counters", lambda **_: dict.fromkeys(cards, count))
    source = host.HostSource(1)
    source.sample(["disk_write", "net_out"], 0)
    count.write_bytes = count.bytes_sent = 20
    row = source.sample(["disk_write", "net_out"], 2)
    assert (row["disk_write"], row["net_out"]) == rates
