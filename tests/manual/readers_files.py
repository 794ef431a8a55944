"""Generated stand-ins for the files that the guides expect a reader to have."""

import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
from manual.pages import ROOT

from eigenwatch.plane.galaxy_stream import galaxies
from maps import scenes


def hosts(random):
    times = pd.date_range("2024-01-01", periods=600, freq="5min")
    table = pd.DataFrame({"timestamp": times.repeat(2), "host": ["web1", "web2"] * 600})
    table[["cpu", "memory"]] = random.normal(45, 2, (1200, 2))
    table.loc[1000:1040:2, "cpu"] += 30
    table.to_csv("hosts.csv", index=False)
    Path("outages.csv").write_text(f"start,end,node\n{times[500]},{times[520]},web1\n")


def requests(random):
    table = {"host": ["web1", "web2"] * 200, "failed": np.repeat([0, 5], 200), "served": 100}
    pd.DataFrame(table).to_csv("requests.csv", index=False)


def customers(random):
    table = pd.DataFrame({"age": random.normal(40, 10, 1000), "country": ["DE", "FR"] * 500})
    table.to_parquet("training.parquet")
    table.assign(age=table.age + 10).to_csv("today.csv", index=False)


def rasters(random):
    scenes.write("scene.tif", scenes.bands_of(scenes.stripes()))
    scenes.write_geojson(Path("fields.geojson"), scenes.squares())
    scenes.two_dates()
    pixels = random.integers((150, 100), size=(60, 2))
    corners = [(x, scenes.square(x + 0.5, y + 0.5)["coordinates"][0][0]) for x, y in pixels]
    points = [
        (scenes.NAMES[x // 25 % 3 + 1], {"type": "Point", "coordinates": at}) for x, at in corners
    ]
    scenes.write_geojson(Path("scene.check.geojson"), points)


def catalogues(random):
    count = 600
    log_r, log_sigma, log_i = galaxies(random, count).T
    ra, dec, z = random.uniform((30, -30, 0.02), (90, 30, 0.2), (count, 3)).T
    logs = {"logRe_K": log_r, "logsigma": log_sigma, "logIe_K": log_i}
    table = pd.DataFrame({"ra": ra / 15, "dec": dec, "cz": 3e5 * z, **logs})
    table.to_csv("6dfgs_campbell2014.ascii", sep=" ", index=False)
    sizes = {"petroR50_i": 10**log_r / z, "velDisp": 10**log_sigma, "fracDeV_r": 0.9}
    pd.DataFrame({"ra": ra, "dec": dec, "z": z, "photozd1": z, **sizes}).to_csv("sdss.csv")
    table = pd.DataFrame({"ra": ra, "dec": dec, "k_mnsurfb_eff": 25 - 2.5 * log_i})
    table.to_csv("2mass_xsc.tbl", sep=" ", index=False)


def prometheus(random):
    """Four hours of two hosts, reaching ten minutes ahead so that they stay fresh."""
    times_s = int(time.time()) + 60 * np.arange(-240, 10)
    counters = [f'node_cpu_seconds_total{{mode="{mode}",' for mode in ("user", "idle")]
    counters += [f'node_disk_{way}_bytes_total{{device="sda",' for way in ("read", "written")]
    counters += [f'node_network_{w}_bytes_total{{device="eth0",' for w in ("receive", "transmit")]
    counters += [f'http_requests_total{{code="{code}",' for code in (200, 500)]
    gauges = "memory_MemAvailable", "memory_MemTotal", "filesystem_avail"
    lines = []
    for series in (*counters, *(f"node_{name}_bytes{{" for name in gauges)):
        for host in ("web1", "web2"):
            values = random.normal(30, 1, len(times_s))
            samples = zip(values.cumsum() if series in counters else values, times_s, strict=True)
            lines += [f'{series}instance="{host}",job="node"}} {v} {at}' for v, at in samples]
    Path("past.txt").write_text("\n".join([*lines, "# EOF\n"]))
    subprocess.check_call(["promtool", "tsdb", "create-blocks-from", "openmetrics", "past.txt"])


def examples(random):
    Path("examples").symlink_to(ROOT / "examples")


MAKERS = {
    "hosts.csv": hosts,
    "requests.csv": requests,
    "today.csv": customers,
    "scene.tif": rasters,
    "sdss.csv": catalogues,
    "localhost:9090": prometheus,
    "examples/": examples,
}
"""Each runs in the working folder, for a page whose commands hold its key."""
