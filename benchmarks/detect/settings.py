"""How much of the detectors' F1 is tuning: each set, at the constants that suit the other three."""

import argparse
import random
from unittest.mock import patch

import numpy as np
from scoring import detected_pages, f1_by_set, left_out, print_heading, print_row

from eigenwatch.watches.host import constants

TRIED = {
    "SPREADS": (1.5, 2.0, 2.5, 3.0),
    "LASTING_ROOM": (1.1, 1.33, 1.6),
    "CROWD": (0.1, 0.2, 0.3),
    "YOUTH": (0, 0.25, 0.5),
    "TOGETHER": (1.6, 1.8, 2.0, 2.2),
    "KNEE": (0.2, 0.3, 0.45),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=20, help="settings, drawn at random")
    draws, chance, scores = parser.parse_args().draws, random.Random(0), []
    print_heading()
    for _ in range(draws):
        setting = {name: chance.choice(values) for name, values in TRIED.items()}
        with patch.multiple(constants, **setting):
            scores.append(f1_by_set(detected_pages))
        print_row(", ".join(f"{name} {value}" for name, value in setting.items()), scores[-1])
    print_row("The median setting", np.median(scores, axis=0))
    print_row("Each set left out", left_out(np.array(scores)))


if __name__ == "__main__":
    main()
