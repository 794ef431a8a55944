"""The two ends of a link in two processes, whose BLAS and numpy kernels round differently.

PYTHONPATH=tests python -m support.unlike_ends 1000000
"""

import hashlib
import os
import subprocess
import sys
from itertools import islice

import numpy as np

from eigenwatch.models.moments import Moments
from eigenwatch.watches.covariance.lean.corrections.copies import Copy
from eigenwatch.watches.covariance.lean.slack import allowance

COLUMNS, WINDOW, LEVEL = 7, 30, 1e9
NEWER_KERNELS = " ".join(np.show_config("dicts")["SIMD Extensions"].get("found", ()))
OLD_PROCESSOR = {"OPENBLAS_CORETYPE": "Prescott", "NPY_DISABLE_CPU_FEATURES": NEWER_KERNELS}
START = Moments(float(WINDOW), np.full(COLUMNS, LEVEL), WINDOW * np.eye(COLUMNS))
SLACK_OF = allowance(0.1, START * 0.05, 1e-3)


def digest(*arrays):
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


def arithmetic():
    """The last bits of a product and a factorization that are not portable."""
    rows = np.random.default_rng(0).random((99, 33))
    return digest(np.linalg.cholesky(rows.T @ rows))


def windows(random):
    """Values near 1e9, with spikes of 1e12, and a column that goes flat and comes alive."""
    while True:
        rows = LEVEL + random.normal(size=(WINDOW, COLUMNS))
        if random.random() < 0.01:
            rows[0] += 1e12 * random.normal(size=COLUMNS)
        if random.random() < 0.05:
            rows[:, 1] = LEVEL
        yield Moments.unpack(Moments.of(rows).pack(), COLUMNS)


def compare(count):
    """Whether the ends' arithmetic differs, and whether their copies ever did."""
    command = [sys.executable, "-P", __file__]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | OLD_PROCESSOR, **pipes) as receiver:
        copy, copies = Copy(START), hashlib.sha256()
        for truth in islice(windows(np.random.default_rng(0)), count):
            sent = copy.correct(truth, SLACK_OF)
            copies.update(copy.moments.pack().tobytes())
            receiver.stdin.write(len(sent).to_bytes(4) + sent)
        theirs = receiver.communicate()[0].decode().split()
    return theirs[0] != arithmetic(), theirs[1] != copies.hexdigest()


def receive():
    copy, copies = Copy(START), hashlib.sha256()
    while length := int.from_bytes(sys.stdin.buffer.read(4)):
        copies.update(copy.take(sys.stdin.buffer.read(length), SLACK_OF).pack().tobytes())
    print(arithmetic(), copies.hexdigest())


if __name__ == "__main__" and sys.argv[1:]:
    unlike, diverged = compare(int(sys.argv[1]))
    print(f"the arithmetic differs: {unlike}; the copies ever differed: {diverged}")
    raise SystemExit(diverged or not unlike)
elif __name__ == "__main__":
    receive()
