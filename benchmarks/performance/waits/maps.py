"""`eigenwatch map`, headless and in a browser, on the demo's landscape repeated."""

from pathlib import Path

import numpy as np
import rasterio
from rasterio.windows import Window

from eigenwatch.maps.demo import write_demo
from waits.bench import VIEW_IS_MAPPED, eigenwatch, new_tab, python, row, shared

SIDE = 2_048
SIZE = "8 megapixels"
_REPEATS = {1: (1, 2), 10: (4, 5)}


@shared
def scene(bench, name):
    """Four bands with no overviews, and labels. `before` has other noise, and a patch moved."""
    small, labels = write_demo(Path(), SIDE, SIDE)
    down, across = _REPEATS[bench.scale]
    with rasterio.open(small) as raster:
        bands, size = raster.read(), {"height": down * SIDE, "width": across * SIDE}
        profile = raster.profile | size
    if name == "before":
        bands += np.random.default_rng(0).integers(60, size=bands.shape, dtype=bands.dtype)
        bands[:, :500, :500] = bands[:, -500:, -500:]
    with rasterio.open(f"{name}.tif", "w", **profile) as raster:
        for y, x in np.ndindex(down, across):
            raster.write(bands, window=Window(x * SIDE, y * SIDE, SIDE, SIDE))
    return f"{name}.tif", f"--labels={labels}"


def read(*files):
    blocks = "[r.read(window=w).size for _, w in r.block_windows(1)]"
    return python(f"import rasterio\nfor r in map(rasterio.open, {files}): {blocks}")


@row("`map --out`", SIZE, "reading")
def headless(bench):
    job = eigenwatch("map", *scene(bench, "scene"), "--out=classes.tif")
    return bench.once(job), read("scene.tif")


@row("`map --before`", SIZE, "reading")
def change(bench):
    files = scene(bench, "scene")[0], scene(bench, "before")[0]
    job = eigenwatch("map", files[0], "--before", files[1], "--out=change.tif")
    return bench.once(job), read(*files)


@shared
def served(bench):
    """From the command's start, with an empty cache, to a mapped view; and then to the download."""
    options, tab = (*scene(bench, "scene"), "--cache=cache", "--http=127.0.0.1:0"), new_tab(bench)
    began_s = bench.clock()
    server, serving = bench.daemon("serving", "map", *options, "--serve")
    tab.goto(serving["url"])
    tab.wait_for_function(VIEW_IS_MAPPED, polling=50)
    mapped_s = bench.clock()
    tab.get_by_role("button", name="Export").click()
    tab.wait_for_function("() => !document.getElementById('download').hidden", polling=50)
    exported_s = bench.clock()
    tab.close()
    server.terminate()
    server.wait()
    return mapped_s - began_s, exported_s - mapped_s


@row("`map --serve`, first view", SIZE, "reading")
def first_view(bench):
    return served(bench)[0], read("scene.tif")


@row("Then Export", SIZE, "reading")
def export(bench):
    return served(bench)[1], read("scene.tif")
