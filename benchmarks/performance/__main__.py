"""`make bench`: measures, and rewrites the tables of docs/performance.md."""

import argparse
import os
import re
from pathlib import Path

import intake
import latency
import live_fleet
import scale
import traffic

DOCS = Path(__file__).parents[2] / "docs"
PARTS = {
    "traffic": traffic.measure,
    "liveness": traffic.liveness,
    "scale": scale.measure,
    "live": live_fleet.measure,
    "latency": latency.measure,
    "intake": intake.measure,
    "footprint": intake.footprint,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    page = DOCS / "performance.md"
    for part in parser.parse_args().parts:
        if part == "traffic" and "EIGENWATCH_DATA" not in os.environ:
            print("traffic: not measured, as EIGENWATCH_DATA names no folder of real data")
            continue
        measured = PARTS[part]()
        print(measured, flush=True)
        start, end = f"<!--{part}-->\n", f"<!--/{part}-->"
        before, after = re.split(f"{start}.*{end}", page.read_text(), flags=re.DOTALL)
        page.write_text(f"{before}{start}{measured}\n{end}{after}")


if __name__ == "__main__":
    main()
