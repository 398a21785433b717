import os
from pathlib import Path

from tests.support.ingest import (
    execute_sql,
    get_change_counts,
    get_guides_by_path,
    is_searchable,
    make_markdown_files,
    write_files,
)


def test_ingested_directory_is_searchable_and_command_prints_summary(cli, app, tmp_path):
    result = cli(app, "ingest", write_files(tmp_path, make_markdown_files("walrus", "Ops/heron")))

    assert result.exit_code == 0
    assert "Database: test_" in result.stderr
    assert "Embedding model: voyage-4-lite" in result.stderr
    assert f"{tmp_path}: 2 added, 0 updated, 0 unchanged, 0 removed." in result.stdout
    assert is_searchable(app, "walrus")
    assert execute_sql(app, "SELECT count(*) FROM ingest_job_files") == 0


def test_source_identity_survives_other_spelling_and_move(ingest, voyage, tmp_path, monkeypatch):
    ingest(write_files(tmp_path / "docs", make_markdown_files("walrus")))
    monkeypatch.chdir(tmp_path)
    assert get_change_counts(ingest("./docs/")) == [0, 0, 1, 0]

    ingest(
        write_files(tmp_path / "old", make_markdown_files("heron")),
        "--name",
        "birds",
        "--category",
        "Birds",
    )
    (tmp_path / "old").rename(tmp_path / "new")
    call_count = voyage.call_count
    assert get_change_counts(ingest("new", "--name", "birds")) == [0, 0, 1, 0]
    assert get_change_counts(ingest("birds")) == [0, 0, 1, 0]
    assert voyage.call_count == call_count


def test_hidden_files_lock_files_and_external_symlinks_are_skipped(ingest, app, tmp_path):
    write_files(tmp_path, make_markdown_files("outside/secret"))
    directory = write_files(
        tmp_path / "docs", make_markdown_files("walrus", ".hidden", ".git/config", "~$lock")
    )
    (directory / "out.md").symlink_to(tmp_path / "outside/secret.md")
    (directory / "away").symlink_to(tmp_path / "outside")
    (directory / "hidden.md").symlink_to(directory / ".hidden.md")
    (directory / "loop").symlink_to(directory)
    (directory / "alias.md").symlink_to(directory / "walrus.md")
    os.mkfifo(directory / "pipe.md")

    assert not ingest(directory)["error"]
    assert set(get_guides_by_path(app)) == {"walrus.md", "alias.md"}


def test_hidden_file_is_indexed_when_named_explicitly(ingest, tmp_path):
    assert ingest(write_files(tmp_path, make_markdown_files(".plan")) / ".plan.md")["added"] == 1


def test_files_with_unusual_names_or_nul_bytes_are_indexed(ingest, app, tmp_path):
    content = '---\ntitle: "A\\0B"\n---\nA wal\0rus.'
    write_files(tmp_path, {"100%_[x].md": content, os.fsdecode(b"caf\xe9.md"): "Coffee."})

    assert get_change_counts(ingest(tmp_path)) == [2, 0, 0, 0]
    assert get_guides_by_path(app)["100%_[x].md"].title == "AB"
    assert get_change_counts(ingest(tmp_path)) == [0, 0, 2, 0]


def test_partly_listed_directory_removes_nothing(ingest, app, tmp_path, monkeypatch):
    ingest(write_files(tmp_path, make_markdown_files("walrus", "heron", "locked/stoat")))
    scandir = os.scandir

    def deny_locked_directory(path):  # chmod has no effect if the tests run as root
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", deny_locked_directory)
    assert "locked/ cannot be opened" in ingest(tmp_path, "--yes")["error"]
    assert len(get_guides_by_path(app)) == 3


def test_each_file_is_read_once_and_unreadable_file_keeps_its_guide(
    ingest, app, tmp_path, monkeypatch
):
    ingest(write_files(tmp_path, make_markdown_files("walrus", "heron", "stoat")))
    write_files(tmp_path, {"walrus.md": "# Walrus\n\nIt has tusks."})
    read_bytes, read_names = Path.read_bytes, []

    def record_read(file):
        if file.parent == tmp_path:
            read_names.append(file.name)
        if file.name == "stoat.md":
            raise PermissionError(13, "Permission denied")
        return read_bytes(file)

    monkeypatch.setattr(Path, "read_bytes", record_read)
    outcome = ingest(tmp_path)

    assert sorted(read_names) == ["heron.md", "stoat.md", "walrus.md"]
    assert get_change_counts(outcome) == [0, 1, 1, 0]
    assert "cannot be opened: Permission denied" in outcome["error"]
    assert len(get_guides_by_path(app)) == 3
