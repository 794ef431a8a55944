"""The two ends of a link in two processes, whose BLAS and numpy kernels round differently.

PYTHONPATH=tests python -m support.unlike_ends 1000000
"""

import hashlib
import os
import subprocess
import sys

import msgspec
import numpy as np

from eigenwatch.models.moments import Moments
from eigenwatch.watches.covariance.lean.corrections.copies import Update, update_for, updated
from eigenwatch.watches.covariance.lean.slack import Allowance, scaled

COLUMNS, WINDOW, LEVEL = 3, 12, 1e9
NEWER_KERNELS = " ".join(np.show_config("dicts")["SIMD Extensions"].get("found", ()))
OLD_PROCESSOR = {"OPENBLAS_CORETYPE": "Prescott", "NPY_DISABLE_CPU_FEATURES": NEWER_KERNELS}
START = Moments(float(WINDOW), np.full(COLUMNS, LEVEL), WINDOW * np.eye(COLUMNS))
SLACK_OF = Allowance(0.1, scaled(START, 0.05), 1e-3).around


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
        copy, copies = START, hashlib.sha256()
        for truth in windows(np.random.default_rng(0)):
            update, copy = update_for(copy, truth, SLACK_OF)
            copies.update(copy.pack().tobytes())
            sent = msgspec.msgpack.encode(update.steps or truth.pack().tobytes())
            receiver.stdin.write(len(sent).to_bytes(4) + sent)
            if (count := count - len(update.steps)) <= 0:
                break
        theirs = receiver.communicate()[0].decode().split()
    return theirs[0] != arithmetic(), theirs[1] != copies.hexdigest()


def receive():
    copy, copies = START, hashlib.sha256()
    while length := int.from_bytes(sys.stdin.buffer.read(4)):
        sent = msgspec.msgpack.decode(sys.stdin.buffer.read(length))
        whole = isinstance(sent, bytes)
        update = Update(whole=np.frombuffer(sent)) if whole else Update(sent)
        copy = updated(copy, update, SLACK_OF)
        copies.update(copy.pack().tobytes())
    print(arithmetic(), copies.hexdigest())


if __name__ == "__main__" and sys.argv[1:]:
    unlike, diverged = compare(int(sys.argv[1]))
    print(f"the arithmetic differs: {unlike}; the copies ever differed: {diverged}")
    raise SystemExit(diverged or not unlike)
elif __name__ == "__main__":
    receive()
