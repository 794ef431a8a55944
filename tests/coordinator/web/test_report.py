"""`--out DIR`."""

import json
import re

import numpy as np
import pytest
from playwright.async_api import expect
from support.fleets import write_tables
from support.operator import MARKUP

OPTIONS = "--columns=a,b,c", "--window=200", "--step=50", "--json"


@pytest.fixture
def files(tmp_path):
    """Two hosts whose first column jumps after row 400."""
    tables = np.random.default_rng(0).normal(size=(2, 800, 3))
    tables[:, 400:, 0] += 10
    return write_tables(tmp_path, tables)


async def test_the_folder_holds_what_was_printed(daemons, files, tmp_path):
    out = tmp_path / "new" / "folder"
    outcome = await daemons.run("run", *files, *OPTIONS, f"--out={out}")
    assert outcome.events("alert")
    assert (out / "events.jsonl").read_text() == outcome.out
    assert sorted(path.name for path in out.iterdir()) == ["events.jsonl", "report.html"]


def test_the_summary_for_people_counts_the_incidents(cli, files):
    told = cli("simulate", *files, *OPTIONS).events("incident")
    count = len({event["incident"] for event in told})
    assert count and f"opened   {count} incident" in cli("simulate", *files, *OPTIONS[:-1]).out


async def test_the_report_stands_alone_and_names_stay_text(cli, page, tmp_path):
    random = np.random.default_rng(0)
    column, source = "</script><b>=1+1", tmp_path / "<i>.jsonl"
    with source.open("w") as lines:
        for row in range(1_600):
            a, b = random.normal(size=2)
            host = (MARKUP, "constructor")[row % 2]
            print(json.dumps({"host": host, column: a + 10 * (row > 800), "b": b}), file=lines)
    options = f"--columns={column},b", "--by=host", *OPTIONS[1:], f"--out={tmp_path}/out"
    outcome = cli("simulate", source, *options)
    alerts, model = outcome.events("alert"), outcome.events("model")[-1]
    alone = (tmp_path / "out" / "report.html").rename(tmp_path / "alone.html")

    await page.goto(alone.as_uri())
    await expect(page.locator("#caption")).to_have_text("A replay of <i>.jsonl")
    assert sorted(await page.locator("#map .name").all_inner_texts()) == [MARKUP, "constructor"]
    await expect(page.locator("#overview .figure").nth(2)).to_have_text(str(len(alerts)))
    eigenvalues, loadings, _ = await page.locator(".chart").all()
    await expect(loadings.locator(".key").first).to_contain_text(column)
    reading = eigenvalues.locator(".key b").first
    assert float(await reading.inner_text()) == pytest.approx(model["eigenvalues"][0], rel=0.01)
    assert page.requested == [alone.as_uri()]

    await eigenvalues.scroll_into_view_if_needed()
    box = await eigenvalues.locator(".plot").bounding_box()
    await page.mouse.move(box["x"] + 0.1 * box["width"], box["y"] + 50)
    await page.mouse.down()
    await page.mouse.move(box["x"] + 0.62 * box["width"], box["y"] + 50)
    # Half way through the jump, the window is a mixture of two means ten apart.
    assert float(await reading.inner_text()) > 15
    await page.mouse.up()
    await expect(page.get_by_role("button", name="Reset zoom")).to_be_visible()

    await page.locator("#map a", has_text="constructor").press("Enter")
    await expect(page.locator("#columns figcaption")).to_have_text([column, "b"])
    await page.locator("#incidents .listed").last.press("Enter")
    await expect(page.locator(".incident figcaption").first).to_have_text(column)
    assert page.requested == [alone.as_uri()]


async def test_without_times_an_incident_lasts_for_the_rows_that_were_ill(cli, page, tmp_path):
    tables = np.random.default_rng(0).normal(size=(2, 1_000, 3))
    tables[0, 500:540, 0] += 30
    tables[1, 520:560, 0] += 60
    options = "--columns=a,b,c", "--window=1000", "--step=50", f"--out={tmp_path}/out"
    cli("simulate", *write_tables(tmp_path, tables), *options)
    await page.goto((tmp_path / "out" / "report.html").as_uri() + "#incident-1")
    began, lasted = re.search(
        r"began at row (\d+) · lasted (\d+) rows", await page.locator(".facts").inner_text()
    ).groups()
    assert (int(began), int(lasted)) == (501, pytest.approx(60, abs=8))


def test_only_an_earlier_report_is_replaced(cli, files, tmp_path):
    out = tmp_path / "out"
    for window in (200, 300):
        outcome = cli("simulate", *files, *OPTIONS, f"--window={window}", f"--out={out}")
        assert (out / "events.jsonl").read_text() == outcome.out
    (out / "report.html").write_text("mine")
    assert "overwrite" in cli("simulate", *files, *OPTIONS, f"--out={out}").refusal()
    assert (out / "report.html").read_text() == "mine"
    assert "not one" in cli("simulate", *files, *OPTIONS, f"--out={files[0]}").refusal()
    assert "cannot write" in cli("simulate", *files, *OPTIONS, f"--out={files[0]}/x").refusal()


def test_dated_rows_put_the_charts_on_their_time(cli, tmp_path):
    values = np.random.default_rng(0).normal(size=400) + 10 * (np.arange(400) >= 300)
    lines = (f"{1_700_000_000 + 60 * row},{value}\n" for row, value in enumerate(values))
    (source := tmp_path / "dated.csv").write_text("t,a\n" + "".join(lines))
    options = "--columns=a", "--window=200m", "--time=t", "--time-format=s", f"--out={tmp_path}"
    assert "2023-11-15 01:33:20  First model" in cli("simulate", source, *options).out
    text = (tmp_path / "report.html").read_text()
    data = json.loads(re.search(r'id="replay">(.*?)</script>', text)[1])
    assert data["dated"]
    assert 1_700_018_000 in [alert["at"] for alert in data["history"]["alerts"]]
    assert 1_700_018_000 < data["end"] <= 1_700_024_000
