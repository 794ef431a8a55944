"""`eigenwatch map --serve` on a generated gigapixel scene: the time until its first view is mapped.

    python benchmarks/maps/first_view.py [--side 32768] [--folder KEPT]

The scene is that of gigapixel.py, which has no overviews. The clock runs from the start of the
command until every tile in a 1,360 by 860 window of Chromium shows its picture and its classes:
with an empty cache, and with the overviews that were then built, but no tiles. The browser is
already running, and opens a tab when the address is printed. Each figure is the median of five
runs. Reading every block of the scene once is the baseline. It exits 1 above 4 s and 2 s.
"""

import contextlib
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil
import rasterio
from gigapixel import arguments, generate
from playwright.sync_api import sync_playwright

RUNS = 5
VIEW_IS_MAPPED = """() => document.querySelector(".map-tile") && !document.querySelector(
    '.map-tile:not([data-state="done"]), img.leaflet-tile:not(.leaflet-tile-loaded)')"""


@contextlib.contextmanager
def chromium(playwright):
    """Playwright would start it in a session of its own, which `nice` and its like do not reach."""
    program = shutil.which("chromium") or playwright.chromium.executable_path
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        flags = "--headless", "--no-sandbox", "--disable-background-networking", "--no-first-run"
        command = [program, *flags, "--remote-debugging-port=0", f"--user-data-dir={profile}"]
        with subprocess.Popen([*command, "about:blank"], stderr=subprocess.PIPE, text=True) as run:
            try:
                address = next(line.split()[-1] for line in run.stderr if "DevTools" in line)
                threading.Thread(target=run.stderr.read, daemon=True).start()
                yield playwright.chromium.connect_over_cdp(address)
            finally:
                run.terminate()


def first_view(browser, scene, labels, cache, until_refined):
    """Seconds to the page and to its first view, and processor seconds of the command by then."""
    command = [sys.executable, "-m", "eigenwatch", "map", scene, "--labels", labels, "--serve"]
    command += ["--cache", cache, "--http=127.0.0.1:0", "--workers=2", "--json"]
    start_s = time.perf_counter()
    with psutil.Popen(command, stdout=subprocess.PIPE, cwd=cache.parent) as server:
        try:
            url = next(e["url"] for e in map(json.loads, server.stdout) if e["event"] == "serving")
            serving_s = time.perf_counter() - start_s
            threading.Thread(target=server.stdout.read, daemon=True).start()
            with browser.new_page(viewport={"width": 1360, "height": 860}) as page:
                page.goto(url)
                page.wait_for_function(VIEW_IS_MAPPED, timeout=600_000, polling=50)
                cpu_s = sum(sum(each.cpu_times()[:2]) for each in (server, *server.children()))
                view_s = time.perf_counter() - start_s
                if until_refined:
                    page.get_by_text("Refining").wait_for(state="hidden", timeout=600_000)
                return serving_s, view_s, cpu_s
        finally:
            server.terminate()


def read_once(scene):
    start_s, cpu_s = time.perf_counter(), time.process_time()
    with rasterio.Env(GDAL_CACHEMAX=128 << 20), rasterio.open(scene) as raster:
        for _, window in raster.block_windows(1):
            raster.read(window=window)
    return time.perf_counter() - start_s, time.process_time() - cpu_s


def main(side, folder):
    with (
        tempfile.TemporaryDirectory() as name,
        sync_playwright() as playwright,
        chromium(playwright) as browser,
    ):
        (_, scene, labels), cache = generate(folder or Path(name), side), Path(name, "cache")
        print("reading the scene once: {:.1f} s, {:.1f} s of CPU".format(*read_once(scene)))
        met = True
        for title, stale, most_s in ("empty cache", "*", 4), ("overviews cached", "tiles-*", 2):
            runs = []
            for run in range(1, RUNS + 1):
                for entry in cache.glob(stale):
                    (shutil.rmtree if entry.is_dir() else Path.unlink)(entry)
                runs.append(first_view(browser, scene, labels, cache, run == RUNS))
            serving_s, view_s, cpu_s = map(statistics.median, zip(*runs, strict=True))
            each = ", ".join(f"{run[1]:.2f}" for run in runs)
            view = f"first view after {view_s:.2f} s ({each})"
            print(f"{title}: page after {serving_s:.2f} s, {view}, {cpu_s:.1f} s of CPU")
            met &= view_s <= most_s
        size = sum(file.stat().st_size for file in cache.rglob("*.tif"))
        print(f"overviews: {size / 1e6:,.0f} MB, of a scene of {scene.stat().st_size / 1e6:,.0f}")
    return met


if __name__ == "__main__":
    raise SystemExit(not main(**arguments(__doc__)))
