"""Fuzz the parsers with atheris. Exits 1 if an input makes one misbehave.

Such inputs are saved in fuzz/findings/, which the tests replay. The corpus stays in build/fuzz/.
"""

import argparse
import hashlib
import re
import resource
import signal
import subprocess
import sys
import time
import traceback
from pathlib import Path

HERE = Path(__file__).parent
NAMES = "frames", "fields", "tables", "times", "where"


def fuzz_here(name, seconds):
    """It goes on after a failure, and keeps one input for each place that fails."""
    import atheris

    with atheris.instrument_imports(include=["eigenwatch"], enable_loader_override=False):
        from targets import TARGETS
    target, seeds = TARGETS[name]
    corpus, findings = HERE.parent / "build/fuzz" / name, HERE / "findings" / name
    for folder in (corpus, findings):
        folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    places = set()

    def attempt(data):
        if time.process_time() > seconds:
            signal.raise_signal(signal.SIGUSR1)  # libFuzzer's own limit is by the clock
        try:
            target(data)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            if (
                place := (type(error), *((f.filename, f.lineno) for f in frames[-2:]))
            ) not in places:
                places.add(place)
                (findings / hashlib.sha1(data).hexdigest()[:12]).write_bytes(data)
                traceback.print_exc(file=sys.stdout)
                sys.stdout.flush()

    limits = ["-max_len=2048", "-timeout=120", "-print_final_stats=1"]
    atheris.Setup([sys.argv[0], *limits, f"-artifact_prefix={findings}/", str(corpus)], attempt)
    atheris.Fuzz()


def fuzz_in_child(name, seconds):
    """atheris ends its process. Returns whether nothing was found."""
    before = set(HERE.glob(f"findings/{name}/*"))
    start_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [sys.executable, __file__, name, f"--seconds={seconds}", "--here"]
    done = subprocess.run(command, stderr=subprocess.PIPE, text=True, errors="replace")
    used_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start_s
    found = set(HERE.glob(f"findings/{name}/*")) - before
    runs = re.search(r"number_of_executed_units: (\d+)", done.stderr)
    if done.returncode:
        print(done.stderr[-3_000:])
    tried = f"{int(runs[1]) if runs else 0:,} inputs in {used_s:.0f} s of processor time"
    print(f"{name}: {tried}, {len(found)} found", *found, sep="\n  ", flush=True)
    return not (found or done.returncode)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(NAMES)} (default: all)")
    parser.add_argument("--seconds", type=int, default=600, help="of processor time for each")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.names) - set(NAMES):
        parser.error(f"no parser is named {unknown.pop()!r}")
    if options.here:
        fuzz_here(options.names[0], options.seconds)
    results = [fuzz_in_child(name, options.seconds) for name in options.names or NAMES]
    sys.exit(not all(results))
