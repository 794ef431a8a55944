"""The page's cache stays bounded, and loses nothing that is in use or is not its own."""

import os

import pytest

from eigenwatch.maps.page import cache


@pytest.fixture
def entries(tmp_path, monkeypatch):
    """Five of 100 bytes, oldest first, with room for two besides those in use."""
    monkeypatch.setattr(cache, "SPARE_BYTES", 200)
    made = []
    for age in range(5):
        if age % 2:
            made.append(tmp_path / f"overviews-1-{age:016x}")
            made[-1].mkdir()
            (made[-1] / "level-1.tif").write_bytes(bytes(100))
        else:
            made.append(tmp_path / f"tiles-{age:016x}-256-0123abcd.sqlite")
            made[-1].write_bytes(bytes(100))
        os.utime(made[-1], (age, age))
    return made


def test_the_least_recently_used_go_and_the_users_own_files_stay(tmp_path, entries):
    mine = tmp_path / "tiles-of-my-own.sqlite"
    mine.write_bytes(bytes(1_000))
    entries[2].with_suffix(".sqlite-wal").write_bytes(b"left by a killed page")
    with cache.open_cache(tmp_path) as use:
        assert use(entries[0].name) == entries[0]
    assert set(tmp_path.iterdir()) == {mine, entries[0], entries[3], entries[4]}


def test_nothing_goes_while_another_page_is_open(tmp_path, entries):
    with cache.open_cache(tmp_path) as second:
        with cache.open_cache(tmp_path) as first:
            first(entries[0].name), second(entries[1].name)
        assert set(tmp_path.iterdir()) == set(entries)
    assert set(tmp_path.iterdir()) == {entries[0], entries[1], entries[4]}
