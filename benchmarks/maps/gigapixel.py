"""`eigenwatch map --out` on a generated gigapixel scene: the time, and each process's memory.

    python benchmarks/maps/gigapixel.py [--side 32768] [--folder KEPT]

The scene is a real GeoTIFF of four 16-bit bands, 8.6 GB in the temporary folder: the demo's
landscape, repeated. It exits 1 if a process peaks above 500 MB or the map is wrong. Linux only.
"""

import argparse
import contextlib
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import rasterio
from rasterio.windows import Window

from eigenwatch.maps.demo import write_demo
from eigenwatch.system.files import replacing

MOST_MB = 500
REPEAT = 2048


def generate(folder, side):
    small, labels = write_demo(folder, REPEAT, REPEAT)
    if (scene := folder / f"scene-{side}.tif").exists():
        return small, scene, labels
    with rasterio.open(small) as raster:
        bands, profile = raster.read(), raster.profile | {"width": side, "height": side}
    with (
        rasterio.Env(GDAL_CACHEMAX=64 << 20),
        replacing(scene) as draft,
        rasterio.open(draft, "w", **profile) as raster,
    ):
        for row, column in np.ndindex(side // REPEAT, side // REPEAT):
            raster.write(bands, window=Window(column * REPEAT, row * REPEAT, REPEAT, REPEAT))
    return small, scene, labels


def measured_map(scene, labels, out):
    """The kernel's record of each process's peak memory, and the processor time of all."""
    command = [sys.executable, "-m", "eigenwatch", "map", scene, "--labels", labels, "--out", out]
    process = psutil.Popen([*map(str, command), "--workers=2"], stdout=subprocess.DEVNULL)
    peaks_mb, cpu_s = {}, {}
    while process.poll() is None:
        with contextlib.suppress(psutil.Error, OSError, TypeError):  # one has just ended
            for each in (process, *process.children()):
                status = Path(f"/proc/{each.pid}/status").read_text()
                peaks_mb[each.pid] = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6
                cpu_s[each.pid] = sum(each.cpu_times()[:2])
        time.sleep(0.1)
    assert process.returncode == 0
    return list(peaks_mb.values()), sum(cpu_s.values())


def repeats_exactly(large, small):
    with rasterio.open(small) as one, rasterio.open(large) as many:
        expected, count = one.read(1), many.width // REPEAT
        windows = (
            Window(x * REPEAT, y * REPEAT, REPEAT, REPEAT) for y, x in np.ndindex(count, count)
        )
        return all(np.array_equal(many.read(1, window=window), expected) for window in windows)


def arguments(about):
    parser = argparse.ArgumentParser(description=about.splitlines()[0])
    parser.add_argument("--side", type=int, default=32_768, help=f"a multiple of {REPEAT}")
    parser.add_argument("--folder", type=Path, help="keeps the scene for another run")
    return vars(parser.parse_args())


def main(side, folder):
    with tempfile.TemporaryDirectory() as name:
        (small, scene, labels), folder = generate(folder or Path(name), side), Path(name)
        measured_map(small, labels, folder / "small.tif")
        start_s = time.perf_counter()
        peaks_mb, cpu_s = measured_map(scene, labels, folder / "map.tif")
        print(f"{side**2:,} pixels: {time.perf_counter() - start_s:.0f} s, {cpu_s:.0f} s of CPU")
        print("peak MB of the map process, then its workers:", *(f"{mb:.0f}" for mb in peaks_mb))
        right = repeats_exactly(folder / "map.tif", folder / "small.tif")
        print(f"every pixel equals the small scene's map: {right}")
    return right and max(peaks_mb) <= MOST_MB


if __name__ == "__main__":
    raise SystemExit(not main(**arguments(__doc__)))
