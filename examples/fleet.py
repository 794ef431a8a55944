"""Three nodes in one process, on generated rows, until a shift on one of them raises an alert.

eigenwatch coordinator --columns latency,size --window 500
python examples/fleet.py
"""

import argparse
import contextlib

import numpy as np

import eigenwatch

parser = argparse.ArgumentParser()
parser.add_argument("--coordinator", default="tcp://127.0.0.1:7400")
parser.add_argument("--http", default="127.0.0.1:7480")
options = parser.parse_args()

random = np.random.default_rng(0)
client = eigenwatch.Client(options.http)


def requests(count, slowdown=1.0):
    size = random.normal(1000, 200, count)
    latency = slowdown * size / 5000 + random.normal(0, 0.02, count)
    return np.column_stack((latency, size))


def wait_for_model_of(rows, after):
    models = client.events("model", after=after, follow=True)
    return next(event["id"] for event in models if event["rows"] >= rows)


earlier = max((event["id"] for event in client.events()), default=0)
with contextlib.ExitStack() as stack:
    nodes = [
        stack.enter_context(eigenwatch.Node(options.coordinator, f"web-{n}")) for n in range(3)
    ]
    for node in nodes:
        node.push(requests(500))
    settled = wait_for_model_of(1500, earlier)
    model = client.model()
    print(model, "with variance ratios", model.explained_variance_ratio_)
    print("A request, in its axes:", model.transform({"latency": 0.2, "size": 1000}))

    nodes[2].push(requests(500, slowdown=2))
    alert = next(client.alerts(after=settled, follow=True))
    print(f"Rebuilt: {alert['columns'][0]['name']} moved most, on {alert['nodes'][0]['name']}")
