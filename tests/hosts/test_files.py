"""The settings file is private, shared between programs, and never lost."""

import errno
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from clientagent import NoProfileError, SettingsError, StorageError, create_agent
from tests.support.server import KEY
from tests.support.wires import CHAT

pytestmark = pytest.mark.native

WORK = {"provider": "groq", "model": "m", "api_key": KEY}


@pytest.fixture
def file(home):
    create_agent().save_profile("work", WORK)
    [path] = home.glob("*.json")
    return path


def ids(agent):
    return [profile.id for profile in agent.list_profiles()]


def test_reading_creates_nothing(home):
    assert not create_agent().is_ready()
    assert create_agent("groq/m").is_ready()
    assert not home.exists()


async def test_agents_share_the_file_and_see_each_change(file, fake):
    fake.always = CHAT.reply("Ok")
    writer, active, named = (
        create_agent(),
        create_agent(transport=fake),
        create_agent("work", transport=fake),
    )
    writer.set_active_profile("work")
    for model in "abc":
        writer.save_profile("work", WORK | {"model": model})
        await active.ask("Hi")
        await named.ask("Hi")
    assert "".join(seen.json["model"] for seen in fake.requests) == "aabbcc"
    with pytest.raises(NoProfileError, match=r"wrok.*work"):
        create_agent("wrok")


def test_naming_a_profile_does_not_change_the_active_one(file):
    assert create_agent("work").get_active_profile().id == "work"
    assert not create_agent().is_ready()


def test_storage_keys_and_types_are_kept_apart(file, home):
    for options in (
        {"storage_type": "memory"},
        {"storage_type": "session"},
        {"storage_key": "../b"},
    ):
        agent = create_agent(**options)
        agent.save_profile("other", WORK)
        assert ids(agent) == ["other"]
    assert ids(create_agent()) == ["work"]
    assert list(home.parent.iterdir()) == [home]


def test_a_change_of_type_merges_and_never_deletes_the_file(file):
    events = []
    agent = create_agent(storage_type="memory", on_event=events.append)
    agent.save_profile("new", WORK)
    agent.save_profile("work", {"provider": "mistral", "model": "n"})
    assert agent.set_storage_type("local") == "local"
    assert (events[-1].type, events[-1].payload) == ("storage:changed", {"storage_type": "local"})
    kept = [(p.provider, p.api_key) for p in create_agent().list_profiles()]
    assert kept == [("groq", KEY), ("mistral", ""), ("groq", KEY)]
    before = file.read_bytes()
    agent.set_storage_type("session")
    assert len(ids(agent)) == 3
    agent.clear_profiles()
    assert file.read_bytes() == before


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no file modes.")
def test_the_file_is_private_from_its_first_byte(home, monkeypatch):
    modes, real = set(), os.open

    def spy(path, flags, *rest, **options):
        descriptor = real(path, flags, *rest, **options)
        if flags & os.O_CREAT and str(path).startswith(str(home)):
            modes.add(os.fstat(descriptor).st_mode & 0o777)
        return descriptor

    monkeypatch.setattr(os, "open", spy)
    umask = os.umask(0)
    try:
        create_agent().save_profile("work", WORK)
    finally:
        os.umask(umask)
    assert modes == {path.stat().st_mode & 0o777 for path in home.iterdir()} == {0o600}
    assert home.stat().st_mode & 0o777 == 0o700


WRITER = """
import sys, clientagent
agent = clientagent.create_agent()
for n in range(5):
    agent.save_profile(f"{sys.argv[1]}-{n}", {"provider": "groq", "model": "m"})
"""


def test_eight_processes_and_eight_threads_at_once_lose_nothing(file):
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, str(n)]) for n in range(8)]
    agent = create_agent()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: agent.save_profile(f"thread-{n}", WORK), range(40)))
    assert [writer.wait() for writer in writers] == [0] * 8
    assert len(ids(agent)) == 81


KILLED = """
import os, signal, clientagent
os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
clientagent.create_agent().clear_profiles()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGKILL.")
def test_a_writer_killed_in_mid_save_leaves_the_old_file_and_no_lock(file):
    assert subprocess.run([sys.executable, "-c", KILLED]).returncode == -signal.SIGKILL
    create_agent().save_profile("next", WORK)
    assert ids(create_agent()) == ["next", "work"]


@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_a_full_disk_leaves_the_old_file(file, home, monkeypatch, step):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = {path: path.read_bytes() for path in home.iterdir()}
    monkeypatch.setattr(os, step, full)
    with pytest.raises(StorageError, match="No space"):
        create_agent().clear_profiles()
    assert {path: path.read_bytes() for path in home.iterdir()} == before


def test_a_save_waits_for_a_reader_that_holds_the_file_as_on_windows(file, monkeypatch):
    refusals, real = [PermissionError(errno.EACCES, "Access is denied")] * 2, os.replace

    def replace(*paths):
        if refusals:
            raise refusals.pop()
        real(*paths)

    monkeypatch.setattr(os, "replace", replace)
    create_agent().save_profile("next", WORK)
    assert ids(create_agent()) == ["next", "work"]


@pytest.mark.parametrize(
    "content",
    [
        b'{"profiles": {"a',
        b"[]",
        b'{"profiles": [1]}',
        b"\0" * 64,
        b"[" * 100_000,
        b'{"version": 2}',
        b'{"a": "\xe9"}',
    ],
    ids=range(7),
)
def test_a_corrupt_file_is_named_and_never_overwritten(file, content):
    file.write_bytes(content)
    agent = create_agent()
    for action in (
        agent.list_profiles,
        agent.clear_profiles,
        lambda: agent.save_profile("p", WORK),
    ):
        with pytest.raises(StorageError, match=file.name):
            action()
    assert file.read_bytes() == content
    assert create_agent("groq/m").is_ready()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_by_a_windows_editor_reads_the_same(file, encoding):
    before = create_agent().list_profiles()
    file.write_text(file.read_text(), encoding=encoding, newline="\r\n")
    assert create_agent().list_profiles() == before


def test_an_unreadable_entry_is_skipped_but_never_overwritten(file):
    document = json.loads(file.read_bytes())
    odd = {"a": {"provider": "groq", "apiKey": KEY}, "b": 7, "c": WORK | {"providerType": "new"}}
    document["profiles"] |= odd
    file.write_text(json.dumps(document | {"mcpServers": {"s": {}}, "activeProfile": "a", "x": 1}))
    agent = create_agent()
    assert (ids(agent), agent.list_mcp_servers(), agent.is_ready()) == (["work"], [], False)
    with pytest.raises(SettingsError, match="not overwritten"):
        agent.save_profile("a", WORK)
    agent.import_profiles(agent.export_profiles(), replace=True)
    after = json.loads(file.read_bytes())
    assert after["profiles"].items() >= odd.items()
    assert (after["mcpServers"], after["x"]) == ({"s": {}}, 1)


@pytest.mark.skipif(sys.platform == "win32", reason="Links need a privilege there.")
def test_a_file_that_is_a_link_stays_one(file, tmp_path):
    target = file.rename(tmp_path / "dotfile.json")
    file.symlink_to(target)
    create_agent().save_profile("next", WORK)
    assert file.is_symlink() and b"next" in target.read_bytes()
