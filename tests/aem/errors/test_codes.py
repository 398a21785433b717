import pytest
from hypothesis import given
from hypothesis import strategies as st

from kb.aem.errors import codes


@pytest.mark.parametrize(
    ("raw_code", "expected_code"),
    [
        (" HTTP 404 ", "404"),
        ("404.0", "404"),
        ("repl_001", "REPL_001"),
        ("oakaccess0000", "OakAccess0000"),
        ("`javax.jcr.AccessDeniedException`", "AccessDeniedException"),
        ("Queue stuck", "Queue stuck"),
    ],
)
def test_code_is_normalized_to_stored_form(raw_code, expected_code):
    assert codes.normalize_code(raw_code) == expected_code


@pytest.mark.parametrize(
    "text",
    [
        *["404", "I'm getting a 404 error", "the page 404s", "why 404?", "HTTP404", "error:404"],
        *["it's 404ing", "404 on publish", "404-Fehler", "page gives 404.", '"status":404,'],
        *["404エラー", "the home page 404 after publishing"],
    ],
)
def test_http_status_in_question_is_found(text):
    assert list(codes.find_http_statuses(text, is_prose=True)) == ["404"]


@pytest.mark.parametrize(
    "text",
    [
        *["Foo.java:404", "line 404", "on port 500", "localhost:4043", "at 10:15:00.404"],
        *["10:15:00,500", "I have 500 pages", "took 404 ms", "the limit is 500", "v1.404"],
        *['"took":404,', "retries=404"],
        *["font-weight:500", "404.html", "ticket #404", "$500", "a 500 MB package", "10.0.404.1"],
    ],
)
def test_number_with_non_status_context_is_ignored(text):
    assert list(codes.find_http_statuses(text, is_prose=True)) == []


@pytest.mark.parametrize(
    ("cell", "expected_codes"),
    [
        *((cell, ["502", "503"]) for cell in ("502 / 503", "502/503", "502,503", "502 503")),
        *((cell, ["502", "503"]) for cell in ("HTTP 502 or 503", "502\r\n503.0", "502、503;")),
        ("OakState0001, javax.jcr.AccessException", ["OakState0001", "AccessException"]),
        ("502 Bad Gateway; BKG-401", ["502 Bad Gateway", "BKG-401"]),
        ("Connection refused\nE1/E2", ["Connection refused", "E1", "E2"]),
        *((code, [code]) for code in ("I/O error", "HTTP/2", "ERR/42", "Repl 001", "1,000")),
        ("Out of memory, heap", ["Out of memory, heap"]),
        ("404,0", ["404"]),
        ("", []),
    ],
)
def test_cell_is_split_only_between_codes(cell, expected_codes):
    assert codes.split_codes(codes.normalize_code_cell(cell)) == expected_codes


@given(st.text("50 3/,;\nxE_-.", max_size=20))
def test_any_cell_gives_one_line_and_distinct_nonempty_codes(cell):
    stored_cell = codes.normalize_code_cell(cell)
    cell_codes = codes.split_codes(stored_cell)
    assert "\n" not in stored_cell
    assert all(cell_codes)
    assert len(set(cell_codes)) == len(cell_codes)
