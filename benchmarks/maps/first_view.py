"""`eigenwatch map --serve` on a generated gigapixel scene: the time until its first view is mapped.

    python benchmarks/maps/first_view.py [--side 32768]

The scene is that of gigapixel.py, which has no overviews. The clock runs from the start of the
command until every tile in a 1,360 by 860 window of Chromium shows its picture and its classes:
once with an empty cache, and again with the overviews that were then built, but no tiles. Reading
every block of the scene once is the baseline.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil
import rasterio
from gigapixel import generate
from playwright.sync_api import sync_playwright

VIEW_IS_MAPPED = """() => document.querySelector(".map-tile") && !document.querySelector(
    '.map-tile:not([data-state="done"]), img.leaflet-tile:not(.leaflet-tile-loaded)')"""


def first_view(browser, scene, labels, cache):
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
                page.wait_for_function(VIEW_IS_MAPPED, timeout=600_000, polling=100)
                cpu_s = sum(sum(each.cpu_times()[:2]) for each in (server, *server.children()))
                view_s = time.perf_counter() - start_s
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


def main(side):
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        (_, scene, labels), cache = generate(Path(name), side), Path(name, "cache")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        print("reading the scene once: {:.1f} s, {:.1f} s of CPU".format(*read_once(scene)))
        for run in "empty cache", "overviews in the cache":
            text = "page after {:.1f} s, first view after {:.1f} s, {:.1f} s of CPU"
            print(f"{run}: {text.format(*first_view(browser, scene, labels, cache))}", flush=True)
            for tiles in cache.glob("tiles-*"):
                tiles.unlink()
        size = sum(file.stat().st_size for file in cache.rglob("*.tif"))
        print(
            f"overviews: {size / 1e6:,.0f} MB, for a scene of {scene.stat().st_size / 1e6:,.0f} MB"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--side", type=int, default=32_768, help="a multiple of 2048")
    main(parser.parse_args().side)
