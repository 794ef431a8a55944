"""What other tools export, fed to a running node through a followed file and through a socket."""

import json

import pytest
import zmq

ROWS = [(1_709_251_200 + 60 * n, n, n * n) for n in range(6)]
MEAN = [2.5, 55 / 6]


def agent():
    lines = [json.dumps({"t": t, "f": {"a": a, "b": b}}) for t, a, b in ROWS]
    return ["null", *lines[:3], "null", *lines[3:]]


def sar():
    header, rows = "# host;t;f.a;f.b", [f"x;{t};{a}%;{b} ms" for t, a, b in ROWS]
    return ["\n".join([header, *half, "x;-1;LINUX-RESTART"]) for half in (rows[:3], rows[3:])]


def annotated_long_table():
    head = "#datatype,long,string,double\n,t,_field,_value\n"
    return [f"{head},{t},f.{k},{v}" for t, a, b in ROWS for k, v in (("a", a), ("b", b))]


@pytest.mark.parametrize("through", ["socket", "file"])
@pytest.mark.parametrize(
    ("export", "options"),
    [
        (agent, ()),
        pytest.param(sar, (), marks=pytest.mark.slow),
        pytest.param(annotated_long_table, ("--pivot", "_field=_value"), marks=pytest.mark.slow),
    ],
)
async def test_a_node_models_every_row(fleet, tmp_path, export, options, through):
    await fleet.start("f.a,f.b", len(ROWS))
    pieces, path = [f"{piece}\n" for piece in export()], tmp_path / "export"
    source = ["tcp://127.0.0.1:0"] if through == "socket" else [path, "--follow"]
    node = await fleet.node("n", "--source", *source, "--time", "t", *options)
    with zmq.Context() as context, context.socket(zmq.PUSH) as sender:
        if through == "socket":
            sender.connect((await node.event("source"))["address"])
            for piece in pieces:
                sender.send_string(piece)
        else:
            path.write_text("".join(pieces))
        assert (await fleet.model(bool))["mean"] == pytest.approx(MEAN)
