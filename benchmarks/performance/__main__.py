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
import waits
from results import Results

PAGE = Path(__file__).absolute().parents[2] / "docs" / "performance.md"
PARTS = {
    "waits": waits.measure,
    "traffic": traffic.measure,
    "liveness": traffic.liveness,
    "scale": scale.measure,
    "live": live_fleet.measure,
    "latency": latency.measure,
    "intake": intake.measure,
    "footprint": intake.footprint,
}


def around(part: str) -> list[str]:
    """The page before the part's table, that table, and the rest."""
    return re.split(f"(?<=<!--{part}-->\n)(.*)(?=\n<!--/{part}-->)", PAGE.read_text(), flags=re.S)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--only", default="", help="waits: the rows whose titles match this regex")
    parser.add_argument(
        "--processor",
        action="store_true",
        help="waits: count processor time, as on a busy machine, and leave the page alone",
    )
    options = parser.parse_args()
    for part in options.parts:
        if part == "traffic" and "EIGENWATCH_DATA" not in os.environ:
            print("traffic: not measured, as EIGENWATCH_DATA names no folder of real data")
            continue
        if part == "waits":
            earlier = Results.parse(around(part)[1])
            measured = waits.measure(earlier, options.only, options.processor)
        else:
            print(measured := PARTS[part](), flush=True)
        if not options.processor and f"<!--{part}-->" in PAGE.read_text():
            before, _, after = around(part)
            PAGE.write_text(f"{before}{measured}{after}")


if __name__ == "__main__":
    main()
