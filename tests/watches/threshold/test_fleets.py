"""Several watches and a user's function, from the configuration to real processes."""

import json

import numpy as np
import pytest
from support.threshold_cases import EXAMPLES

CONFIG = f"""
window = 20
threshold = 0.5

[[watch]]
name = "shape"
columns = ["a", "b"]
tolerance = 0.9

[[watch]]
name = "news"
text = "text"
label = "labels=earn"
term = ["profit", "wheat"]
strategy = "cluster"
alpha = 0.05

[[watch]]
name = "errors"
ratio = ["failed", "served"]
window = 10

[[watch]]
name = "status"
histogram = "status"
reference = {{ "*" = 1, 200 = 9 }}

[[watch]]
name = "load"
histogram = "a"
edges = [1.5]
reference = [9, 1]

[[watch]]
function = "{EXAMPLES}:Imbalance"
columns = ["a", "b"]
threshold = 1.5
"""
TURNING = ["news/profit", "errors", "status", "load", "Imbalance"]


def lines(count, turned):
    random = np.random.default_rng(count)
    for _ in range(count):
        earn, wheat, profit = random.random(3) < 0.5
        a, b = random.normal((3 * turned, 0))
        words = "wheat " * int(wheat) + "profit" * int(earn if turned else profit)
        record = {"text": words, "labels": ["earn"] * int(earn), "a": a, "b": b}
        served = {"failed": int(turned), "served": 1, "status": 500 if turned else 200}
        yield json.dumps(record | served) + "\n"


@pytest.fixture
def replay(tmp_path):
    def arguments(config=CONFIG):
        (tmp_path / "fleet.toml").write_text(config)
        (tmp_path / "log.jsonl").write_text("".join((*lines(100, False), *lines(100, True))))
        options = "--nodes=4", "--fanout=2", "--step=2", "--json"
        return tmp_path / "log.jsonl", f"--config={tmp_path / 'fleet.toml'}", *options

    return arguments


def story(outcome):
    return sorted((v["watch"], v["step"], v["above"]) for v in outcome.events("verdict"))


@pytest.mark.slow
async def test_named_watches_of_both_kinds_agree_under_run_and_simulate(cli, daemons, replay):
    simulated, real = cli("simulate", *replay()), await daemons.run("run", *replay())
    assert story(simulated) == story(real)
    last = {name: above for name, _, above in story(real)}
    assert last == dict.fromkeys(TURNING, True) | {"news/wheat": False}
    assert {alert["watch"] for alert in real.events("alert")} == {"shape"}
    assert not real.events("summary")[0]["dropped_messages"]


@pytest.mark.slow
async def test_live_json_lines_and_a_host_that_lacks_the_function(daemons, replay):
    config = replay()[1]
    options = "--bind=tcp://127.0.0.1:0", "--http=off", "--json"
    coordinator = await daemons.start("coordinator", config, *options)
    joining = (
        "node",
        "--source=-",
        "--coordinator",
        (await coordinator.event("listening"))["address"],
    )
    node = await daemons.start(*joining, "--name=a", config)
    await node.write("".join((*lines(20, False), "{not json\n")))
    for name in TURNING:
        await coordinator.event("verdict", watch=name, above=False)
    await node.write("".join(lines(20, True)))
    for name in TURNING:
        await coordinator.event("verdict", watch=name, above=True)
    assert any("is not one JSON object" in line for line in node.err)

    stranger = await daemons.run(*joining, "--name=b")
    assert stranger.code == 2
    assert "'Imbalance', which this host has not loaded" in stranger.err


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("alpha =", "alfa =", "watch 'news': there is no option 'alfa'"),
        ("alpha = 0.05", 'alpha = "low"', "watch 'news': alpha takes a number, not 'low'"),
        ("window = 10", 'window = "10m"', "say which column dates the rows"),
        ('"errors"', '"shape"', "2 watches are named 'shape'"),
        ('ratio = ["failed", "served"]', "", "watch 'errors': say what to watch"),
        ("tolerance = 0.9", 'strategy = "cluster"', "for a covariance"),
    ],
)
def test_a_mistake_in_a_table_is_named(cli, replay, old, new, cause):
    assert cause in cli("simulate", *replay(CONFIG.replace(old, new))).refusal()


@pytest.mark.parametrize(
    ("bound", "value", "cause"),
    [
        (None, "0", "must set `lipschitz` or define `zone`"),
        (-1, "0", "needs a positive `lipschitz`"),
        (1, "average[2]", "'Mine' failed in value: IndexError"),
        (1, "np.log(-abs(average[0]))", "'Mine' has no value at"),
    ],
)
def test_a_fault_in_the_users_function_is_named(cli, replay, tmp_path, bound, value, cause):
    (tmp_path / "mine.py").write_text(
        "import numpy as np\nfrom eigenwatch.functions import Function\n"
        f"class Mine(Function):\n  lipschitz = {bound}\n"
        f"  def value(self, average): return {value}\n"
    )
    watch = f"--function={tmp_path / 'mine.py'}:Mine", "--columns=a", "--threshold=1", "--window=5"
    assert cause in cli("simulate", *replay(""), *watch).refusal()


def test_a_threshold_on_nothing_is_not_ignored(cli, replay):
    options = "--columns=a,b", "--window=5", "--threshold=1"
    assert "--threshold needs" in cli("simulate", *replay(""), *options).refusal()


@pytest.mark.slow
def test_on_reuters_escrow_beats_report_on_change(cli, real_data):
    options = "--text=text --label=labels=earn --term=delivery --threshold=0.0025 --window=200"
    news = real_data / "reuters" / "reuters21578.jsonl.gz"
    outcome = cli("simulate", news, *options.split(), "--nodes=10", "--step=1", "--json")
    assert len(outcome.events("verdict")) == 1 + 58
    assert outcome.events("summary")[0]["messages"] < 6_320
