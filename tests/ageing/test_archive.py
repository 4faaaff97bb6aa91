import contextlib
import errno
import hashlib
import json
import os
import re
import shutil
import uuid
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from langgraph_context.ageing import records
from langgraph_context.ageing.archive import Archive
from langgraph_context.ageing.records import Label, safe_name
from langgraph_context.errors import (
    ConfigurationError,
    CorruptionError,
    NotFoundError,
    StorageError,
)
from tests.ageing.support import files_in

APRIL = datetime(2031, 4, 9, tzinfo=UTC)
HOSTILE = [
    "../../etc",
    "a/b",
    "a\\b",
    ".",
    "..",
    "CON",
    "nul",
    "Acme",
    "x" * 900,
    "今",
    "a b.",
    "*",
]


def label(thread="t", tenant="acme", user="ann"):
    return Label(kind="session", tenant=tenant, thread_id=thread, user_ids=[user], time=APRIL)


def filled(location, *labels, **options):
    archive = Archive(location, **options)
    for each in labels or [label()]:
        with archive.batch(each.tenant) as write:
            write(each, {"said": "héllo"})
    return archive


def test_files_are_readable_json_under_tenant_year_and_month_with_a_manifest(tmp_path):
    filled(tmp_path)
    manifest, session = sorted((tmp_path / "acme/2031/04").iterdir())
    assert '"said": "héllo"' in session.read_text("utf-8")
    (listed,) = json.loads(manifest.read_text("utf-8"))["files"]
    assert listed["sha256"] == hashlib.sha256(session.read_bytes()).hexdigest()
    assert session.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("gzip", [False, True])
def test_object_storage_is_written_listed_verified_and_erased(gzip):
    archive = filled(f"memory://{uuid.uuid4().hex}/a", label(), label("u", user="bo"), gzip=gzip)
    assert archive.erase(tenant_id="acme", user_id="bo") == 1
    verified = archive.verify()
    assert ([entry.thread_id for entry in verified.entries], verified.problems) == (["t"], [])
    assert archive.read(verified.entries[0].path, verified.entries[0].sha256)[1] == {
        "said": "héllo"
    }


def test_any_id_stays_inside_the_archive_and_apart_from_the_others(tmp_path):
    archive = filled(tmp_path / "a", *(label(name, name) for name in [*HOSTILE, "acme"]))
    assert [path.name for path in tmp_path.iterdir()] == ["a"]
    assert len({path.name.lower() for path in (tmp_path / "a").iterdir()}) == len(HOSTILE) + 1
    for name in HOSTILE:
        assert [entry.thread_id for entry in archive.verify(tenant_id=name).entries] == [name]


@given(st.text())
def test_a_safe_name_is_short_and_plain(text):
    assert re.fullmatch(r"[a-z0-9_][a-z0-9_~-]{0,63}", safe_name(text))


@pytest.mark.parametrize(
    ("pattern", "damage", "problem"),
    [
        ("session.*", lambda path: path.write_bytes(path.read_bytes()[:-9]), "is damaged"),
        ("session.*", lambda path: path.unlink(), "is missing"),
        ("manifest.*", lambda path: path.write_text("{"), "is damaged"),
        ("manifest.*", lambda path: path.unlink(), "in no manifest"),
        (
            "session.*",
            lambda path: path.write_bytes(
                path.read_bytes().replace(b'"version": 1', b'"version": 2')
            ),
            "version 2, and this release reads up to 1. Upgrade",
        ),
    ],
)
def test_damage_is_named(tmp_path, pattern, damage, problem):
    archive = filled(tmp_path)
    damage(files_in(tmp_path, pattern)[0])
    verified = archive.verify()
    assert problem in verified.problems[0]
    assert len(verified.entries) == (1 if pattern == "manifest.*" else 0)


def test_the_files_of_a_writer_that_died_are_usable_erasable_and_no_problem(tmp_path):
    archive = Archive(tmp_path)
    with contextlib.suppress(KeyboardInterrupt), archive.batch("acme") as write:
        write(label(), {})
        raise KeyboardInterrupt
    (tmp_path / "acme/2031/04/00.partial").write_text("half of something")
    assert (len(archive.verify().entries), archive.verify().problems) == (1, [])
    assert archive.erase(tenant_id="acme", user_id="ann") == 1
    assert list((tmp_path / "acme/2031/04").iterdir()) == []


def test_files_moved_to_another_tenants_folder_are_not_that_tenants(tmp_path):
    archive = filled(tmp_path)
    shutil.copytree(tmp_path / "acme", tmp_path / "rival")
    listing = archive.list(tenant_id="rival")
    assert listing.entries == []
    assert "another tenant's folder" in listing.problems[0]


def test_an_erasure_that_cannot_read_a_file_says_so(tmp_path):
    archive = filled(tmp_path)
    files_in(tmp_path, "manifest.*")[0].write_text("{")
    with pytest.raises(CorruptionError, match="may hold what was to be erased"):
        archive.erase(tenant_id="acme", user_id="ann")
    assert files_in(tmp_path) == []


def test_a_full_disk_leaves_no_half_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "acme").mkdir()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(StorageError, match="No space left on device"):
        filled(tmp_path)
    assert list((tmp_path / "acme").iterdir()) == []


def test_a_missing_archive_is_not_an_empty_one(tmp_path):
    with pytest.raises(NotFoundError, match="no archive at"):
        Archive(tmp_path / "typo").verify()


@pytest.mark.parametrize("url", ["memory://me:secret@bucket/a", "memory://a?token=secret", " "])
def test_a_location_that_is_blank_or_holds_a_secret_is_refused(url):
    with pytest.raises(ConfigurationError) as refusal:
        Archive(url)
    assert "secret" not in str(refusal.value)


def test_a_file_that_unpacks_without_end_is_refused(monkeypatch):
    entry, data = records.pack(label(), "a" * 100_000, compress=True)
    monkeypatch.setattr(records, "MAX_BYTES", 10_000)
    with pytest.raises(CorruptionError, match="cannot be read"):
        records.unpack(entry.path, data)


@settings(max_examples=300)
@given(st.booleans(), st.integers(0, 400), st.integers(0, 20), st.binary(max_size=8))
def test_no_change_to_a_files_bytes_goes_unnoticed(compress, at, length, junk):
    entry, data = records.pack(label(), {"said": "hello"}, compress=compress)
    changed = data[:at] + junk + data[at + length :]
    with pytest.raises(StorageError) if changed != data else contextlib.nullcontext():
        records.unpack(entry.path, changed, entry.sha256)


def test_a_folder_that_is_no_tenants_is_not_entered(tmp_path, monkeypatch):
    archive, scan = filled(tmp_path), os.scandir
    (tmp_path / "lost+found").mkdir()

    def as_an_ordinary_user(path):
        if str(path).endswith("lost+found"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return scan(path)

    monkeypatch.setattr(os, "scandir", as_an_ordinary_user)
    assert len(archive.verify().entries) == 1
