import os
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from rolecall.errors import FormatError, StorageError
from rolecall.utils import sqlite
from rolecall.utils.sqlite import Schema, read_transaction, write_transaction

VERSION_1 = Schema("test database", ("CREATE TABLE items (name TEXT); CREATE INDEX by_name ON items (name)",), 7)
VERSION_2 = replace(VERSION_1, migrations=(*VERSION_1.migrations, "ALTER TABLE items ADD note DEFAULT 'a;b'"))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new #1?" / "test.sqlite"


def insert_item(path, schema=VERSION_1):
    with write_transaction(path, schema) as connection:
        connection.execute("INSERT INTO items (name) VALUES ('first')")


def read_items(path, schema=VERSION_1):
    with read_transaction(path, schema) as connection:
        return connection.execute("SELECT * FROM items").fetchall()


def test_a_missing_file_reads_as_empty_and_is_not_created(path):
    assert read_items(path) == []
    assert not path.parent.exists()


@pytest.mark.skipif(os.name != "posix", reason="requires POSIX file modes")
@pytest.mark.parametrize(("is_private", "expected_modes"), [(True, [0o700, 0o600]), (False, [0o755, 0o644])])
def test_file_modes(path, is_private, expected_modes):
    previous_umask = os.umask(0o022)
    try:
        insert_item(path, replace(VERSION_1, is_private=is_private))
    finally:
        os.umask(previous_umask)
    assert [entry.stat().st_mode & 0o777 for entry in (path.parent, path)] == expected_modes


def test_reading_migrates_an_older_version_and_rejects_a_newer_one(path):
    insert_item(path)
    assert read_items(path, VERSION_2) == [("first", "a;b")]
    with pytest.raises(FormatError, match="version 2, supported up to 1"):
        read_items(path)


def test_an_exception_rolls_back_the_writes_and_the_migration(path):
    def delete_and_fail():
        with write_transaction(path, VERSION_2) as connection:
            connection.execute("DELETE FROM items")
            raise KeyboardInterrupt

    insert_item(path)
    with pytest.raises(KeyboardInterrupt):
        delete_and_fail()
    assert read_items(path) == [("first",)]


def test_foreign_and_corrupt_files_are_rejected(path):
    insert_item(path)
    with pytest.raises(FormatError, match="another program's database"):
        insert_item(path, replace(VERSION_1, application_id=8))
    path.write_text("not a database" * 100)
    with pytest.raises(FormatError, match=r"damaged.*restore a backup"):
        read_items(path)


def test_a_lock_timeout_raises_storage_error(path, monkeypatch):
    insert_item(path)
    monkeypatch.setattr(sqlite, "BUSY_TIMEOUT_SECONDS", 0.01)
    with closing(sqlite3.connect(path, autocommit=True)) as other_writer:
        other_writer.execute("BEGIN IMMEDIATE")
        with pytest.raises(StorageError, match=r"lock not acquired within 0\.01 s"):
            insert_item(path)
