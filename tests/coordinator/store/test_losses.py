"""Restored backups, and stores that have been emptied."""

import shutil

import pytest
from support.operator import Inbox, Post
from support.processes import eventually
from support.stores import page_of

from eigenwatch.coordinator.store.database import Store
from eigenwatch.protocol.events import Notice
from eigenwatch.system.errors import EigenwatchError

NAME = "coordinator.sqlite"


def warnings_on_opening(folder):
    store = Store(folder / NAME)
    (event,) = store.commit([Notice("opened")])
    store.close()
    return [warning.text for warning in store.warnings], event.id


async def test_after_a_restore_no_key_comes_twice_and_lost_alerts_are_resolved(tmp_path, inbox):
    post = Post(tmp_path)
    async with post.delivering(inbox.url):
        post.say("kind1")
        await inbox.holds(1)
        post.store.execute("VACUUM INTO ?", str(tmp_path / "backup"))
        post.say("kind2")
        post.say("kind3")
        await inbox.holds(3)
    post.store.close()
    shutil.copy(tmp_path / "backup", tmp_path / NAME)

    post = Post(tmp_path)
    async with post.delivering(inbox.url):
        post.turn()
        post.end("kind1")
        post.say("kind4")
        await eventually(lambda: inbox.accepted[-1].get("incident") == 4)
    assert "restored from a backup" in page_of(post.store, kinds=["warning"])[0]["text"]
    post.store.close()
    last = {body["incident"]: body["status"] for body in inbox.accepted}
    assert last == {1: "resolved", 2: "resolved", 3: "resolved", 4: "firing"}
    bodies = {}
    for request, body in zip(inbox.attempts, inbox.accepted, strict=True):
        assert bodies.setdefault(request.headers["Idempotency-Key"], body) == body
    assert inbox.accepted[-1]["id"] > max(body["id"] for body in inbox.accepted[:-1])
    assert warnings_on_opening(tmp_path)[0] == []


def test_a_backup_on_a_new_disk_is_recognised(tmp_path):
    store = Store(tmp_path / "original")
    store.commit([Notice("kept")])
    (tmp_path / "new").mkdir()
    store.execute("VACUUM INTO ?", str(tmp_path / "new" / NAME))
    (lost,) = store.commit([Notice("lost")])
    store.close()
    (text,), number = warnings_on_opening(tmp_path / "new")
    assert "restored" in text and "by hand" in text
    assert number > lost.id


@pytest.mark.parametrize("lose", [lambda path: path.write_bytes(b""), lambda path: path.unlink()])
def test_an_emptied_store_says_so_once(tmp_path, lose):
    assert [warnings_on_opening(tmp_path) for _ in range(2)] == [([], 1), ([], 2)]
    lose(tmp_path / NAME)
    (text,), number = warnings_on_opening(tmp_path)
    assert "starts afresh" in text and number > 2
    assert warnings_on_opening(tmp_path) == ([], number + 1)


def test_a_file_that_is_no_store_is_refused_and_left_alone(tmp_path):
    (tmp_path / NAME).write_bytes(b"x" * 5_000)
    with pytest.raises(EigenwatchError, match="restore a backup"):
        Store(tmp_path / NAME)
    assert (tmp_path / NAME).read_bytes() == b"x" * 5_000


async def test_a_receiver_that_is_added_later_gets_the_same_instance(post, inbox):
    post.say("kind1")
    async with post.delivering(inbox.url, instance="first-container:7400"):
        await inbox.holds(1)
    async with Inbox() as later, post.delivering(later.url, instance="second-container:7400"):
        assert (await later.holds(1))[0]["instance"] == "first-container:7400"
