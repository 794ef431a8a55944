"""How often the 95% margins of a map's check cover the truth.

    python benchmarks/maps/margins.py FOLDER [--checks 1000] [--points 350]

FOLDER holds GRASS GIS's North Carolina sample: lsat7_2000_[1-5]0.tif, the label raster
landsat96_labelled_pixels.tif, and the land-cover map strata.tif, which stands in for an analyst who
is never wrong. Each check is drawn from the first map as the page draws it. The same points then
assess that map, and one retrained with equal priors and smoothing. It exits 1 if the margin of
overall accuracy covers the truth in under 93% of checks.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import rasterio

from eigenwatch.maps.assessment.check import draw_sample
from eigenwatch.maps.assessment.estimates import assess
from eigenwatch.maps.assessment.points import Points
from eigenwatch.maps.classifiers.layers import Layers
from eigenwatch.maps.events import ClassArea
from eigenwatch.maps.scene.grid import Georeference
from eigenwatch.maps.scene.pyramid import Box

MAPS = {"first": [], "retrained": ["--priors=equal", "--smooth=7"]}
LEAST_COVERAGE = 0.93


def make_map(folder, options):
    with tempfile.TemporaryDirectory() as work:
        command = [sys.executable, "-m", "eigenwatch", "map", f"--out={work}/map.tif", "--json"]
        command += [*sorted(folder.glob("lsat7_2000_[1-5]0.tif")), "--workers=1", *options]
        command += [f"--labels={folder / 'landsat96_labelled_pixels.tif'}"]
        written = json.loads(subprocess.check_output(command).splitlines()[-1])
        with rasterio.open(f"{work}/map.tif") as raster:
            areas = [ClassArea(**each) for each in written["classes"]]
            return raster.read(1), areas, Georeference(raster)


def true_figures(mapped, truth):
    mapped, truth = mapped[mapped > 0], truth[mapped > 0]
    right, figures = mapped == truth, {("overall", 0): (mapped == truth).mean()}
    for code in np.unique(truth[truth > 0]).tolist():
        figures["share", code] = (truth == code).mean()
        figures["recall", code] = right[truth == code].mean()
        figures["precision", code] = right[mapped == code].mean()
    return figures


def estimates(assessment):
    yield ("overall", 0), assessment.overall, assessment.margin, assessment.rough
    for each in assessment.classes:
        for kind in ("share", "precision", "recall"):
            if (value := getattr(each, kind)) is not None:
                yield (kind, each.code), value, getattr(each, f"{kind}_margin"), kind in each.rough


def main(folder, checks, points):
    maps = {name: make_map(folder, options) for name, options in MAPS.items()}
    with rasterio.open(folder / "strata.tif") as raster:
        truth = raster.read(1, masked=True).filled(0).astype(int)
    first, _, place = maps["first"]
    tiles = [(Box(0, 0, place.width, place.height), Layers(first))]
    finished = SimpleNamespace(place=place, tiles=lambda stage, track: tiles)
    truths = {name: true_figures(mapped, truth) for name, (mapped, *_) in maps.items()}
    covered, margins = defaultdict(list), defaultdict(list)
    for seed in range(checks):
        places, strata, shares, _ = draw_sample(finished, points, seed, None)
        x, y = places.astype(int).T
        design = list(map(str, strata)), np.array([shares[each] for each in strata])
        answers = Points("", places, [str(code or "") for code in truth[y, x]], *design)
        for name, (mapped, areas, _) in maps.items():
            assessment = assess(answers, mapped[y, x], areas, None)
            margins[name].append(assessment.margin)
            for key, value, margin, rough in estimates(assessment):
                covered[name, key[0], rough].append(abs(value - truths[name][key]) <= margin)
    for name in maps:
        truly, margin = truths[name]["overall", 0], np.mean(margins[name])
        print(f"{name} map: truly {truly:.1%} right, with a mean margin of {margin:.1%}")
        for kind in ("overall", "share", "precision", "recall"):
            sound, rough = (covered[name, kind, flag] for flag in (False, True))
            text = f"  {kind:9} covered in {np.mean(sound + rough):.1%}"
            if sound and rough:
                text += f": {np.mean(sound):.1%} of {len(sound):,} unmarked"
                text += f", {np.mean(rough):.1%} of {len(rough):,} marked rough"
            print(text)
    overall = (covered[name, "overall", False] + covered[name, "overall", True] for name in maps)
    return min(map(np.mean, overall)) >= LEAST_COVERAGE


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--checks", type=int, default=1_000)
    parser.add_argument("--points", type=int, default=350, help="the page asks for 50 a class")
    raise SystemExit(not main(**vars(parser.parse_args())))
