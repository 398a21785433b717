import pytest

from kb.answer.system_prompt import load_team_context
from kb.answer.types import Question
from kb.core.errors import InvalidInputError
from kb.core.i18n import use_locale
from kb.core.settings import Settings
from tests.answer.helpers import PASSWORD, ask_question

INSTRUCTIONS = "Die „Bühne“ ist die große Komponente über dem Menü.\nÄnderungen prüft Jörg."


@pytest.fixture
def instructions_file(tmp_path):
    path = tmp_path / "instructions.md"
    path.write_text(f"{INSTRUCTIONS}\npassword={PASSWORD}\n")
    return path


def test_masked_instructions_and_site_editions_join_the_cached_prompt(
    make_app, claude, instructions_file
):
    settings = {"instructions_file": instructions_file, "site_editions": "/content/site/jp=6.5"}
    ask_question(make_app(**claude.settings, **settings), "How do I publish?")
    [block] = claude.requests[0]["system"]
    assert block["cache_control"]
    assert INSTRUCTIONS in block["text"]
    assert "/content/site/jp: AEM 6.5" in block["text"]
    assert PASSWORD not in block["text"]


def test_cache_key_depends_on_instructions_content_and_locale_but_not_on_path(
    make_app, app, instructions_file
):
    def compute_key(path):
        replica = make_app(replica_of=app, instructions_file=path)
        return replica.answer_cache.compute_key(Question("How do I publish?"))

    key = compute_key(instructions_file)
    moved_file = instructions_file.rename(instructions_file.with_name("moved.md"))
    assert compute_key(moved_file) == key
    moved_file.write_text("Other rules.")
    other_key = compute_key(moved_file)
    with use_locale("de"):
        assert len({key, other_key, compute_key(moved_file)}) == 3


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_file_saved_on_windows_gives_the_same_text(instructions_file, encoding):
    instructions_file.write_text(INSTRUCTIONS, encoding, newline="\r\n")
    assert load_team_context(Settings(instructions_file=instructions_file), 100) == INSTRUCTIONS


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (None, "cannot be read: No such file"),
        (b"x" * 101, "more than 100 characters"),
        ("ü".encode() * 10_000, "more than 100 characters"),
        (b"PK\x03\x04\x01\x02\x05\x06", "is not text"),
        (b"{\\rtf1\\ansi Rules}", "is not text"),
        (b"%PDF-1.7 Rules", "is not text"),
    ],
    ids=["missing", "long", "huge", "binary", "rtf", "pdf"],
)
def test_unusable_file_is_rejected_with_the_variable_name(tmp_path, content, expected_message):
    path = tmp_path / "instructions.md"
    if content:
        path.write_bytes(content)
    with pytest.raises(InvalidInputError, match=f"AEM_KB_INSTRUCTIONS_FILE.*{expected_message}"):
        load_team_context(Settings(instructions_file=path), 100)


def test_missing_file_stops_the_answer_service_even_without_claude(make_app, cli, tmp_path):
    result = cli(make_app(instructions_file=tmp_path / "missing.md"), "ask", "How do I publish?")
    assert result.exit_code != 0
    assert "AEM_KB_INSTRUCTIONS_FILE" in result.stderr
