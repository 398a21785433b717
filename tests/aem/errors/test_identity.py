import pytest

from kb.aem.errors.identity import pair_with_stored_guides

FIELDS = ("reference", "error_code", "title", "applies_to", "solution")
OTHER_ROWS = "R1||Locked||Unlock & R2||Slow||Split"


def parse_rows(text):
    return [dict(zip(FIELDS, line.split("|"), strict=True)) for line in text.split(" & ")]


def pair_rows(stored_text, new_rows, origin="import"):
    """Return the index of the stored row that each new row updates, or None."""
    stored_rows = [row | {"origin": origin, "symptoms": ""} for row in parse_rows(stored_text)]
    pairs = pair_with_stored_guides(new_rows, stored_rows)
    return [stored_rows.index(pairs[i]) if i in pairs else None for i in range(len(new_rows))]


@pytest.mark.parametrize(
    ("stored", "new", "expected_indexes"),
    [
        ("|503|Down||Wait", "RB-1|502 / 503|Down|6.5|Wait", [0]),
        ("|503|Down||Wait", "RB-1|502 / 503|Down||Restart", [0]),
        ("||Down|AEMaaCX|Wait", "||Down|Cloud|Wait", [0]),
        ("||Down|Cloud|Wait", "||down|AEMaaCS|Call", [0]),
        ("RB-1|502|Down||Wait", "rb-1|504|Down||Call", [0]),
        ("||Queu is blocked||Retry", "||Queue is blocked||Retry", [0]),
        ("|404|404||Publish", "|404|Page is missing||Publish", [0]),
        (f"{OTHER_ROWS} & R3||Old content||Wait", f"{OTHER_ROWS} & R3||Stale||Purge", [0, 1, 2]),
        ("R1||Old||Wait & R2||Locked||Ask", "R1||Stale||Wait & R2||Padlock||Ask", [0, 1]),
        (
            f"{OTHER_ROWS} & R3||Login on author||A",
            f"{OTHER_ROWS} & R3||Login on publish||B & R4||Login on author||C",
            [0, 1, None, None],
        ),
        ("|503|Down||Restart", "|503|Down|Cloud|Wait & |503|Down|6.5|Restart", [None, 0]),
        ("||Down|6.5|A & ||Down|Cloud|B", "||Down|Cloud|C & ||Down|6.5|D", [1, 0]),
        ("R1||Queue A||A & R2||Queue B||B", "R1||Queue C||C & R2||Queue A||A", [None, 0]),
    ],
)
def test_edited_row_is_paired_with_its_stored_row(stored, new, expected_indexes):
    assert pair_rows(stored, parse_rows(new)) == expected_indexes


@pytest.mark.parametrize(
    ("stored", "new"),
    [
        ("|404|Not found||Publish", "|410|Not found||Redirect"),
        ("|404|Filter denies it||Escalate", "|404|Parent is unpublished||Escalate"),
        ("|503|Down|6.5|Wait", "|503|Down|Cloud|Wait"),
        ("|503|Down|Edge|Wait", "|503|Down|Forms|Wait"),
        ("RB-1||Queue is blocked||Retry", "RB-1||Image is blurry||Reprocess"),
        ("RB-1||Slow page||Split it", "RB-2||Slow page||Add an index"),
        ("RB-1||Page is locked||Unlock", "RB-1||Page is slow||Split it"),
        ("RB-1|404|Parent is missing||Publish", "RB-1|404|Vanity URL||Map it"),
        ("RB-1||Site is down||Escalate", "RB-1||Certificate expired||Escalate"),
        ("RB-1||Down|6.5|Wait", "RB-1||Down|Cloud|Wait"),
        ("||Down||Restart", "||Down|Cloud|Never restart"),
        ("|502|Down||Wait", "|504|Down||Wait"),
        ("||Swedish site is down||Escalate", "||Danish site is down||Escalate"),
        ("||publish1 is down||Escalate", "||publish2 is down||Escalate"),
        ("1||Page is locked||Unlock", "1||Page is slow||Split it"),
    ],
)
def test_different_guide_overwrites_no_stored_row(stored, new):
    assert pair_rows(stored, parse_rows(new)) == [None]


def test_row_without_edition_column_is_paired_only_if_unambiguous():
    stored = "|503|Down|6.5|Restart & |503|Down|Cloud|Wait"
    row = {"error_code": "503", "title": "Down"}
    assert pair_rows(stored, [row | {"solution": "Wait"}]) == [1]
    assert pair_rows(stored, [row | {"solution": "Call"}]) == [None]


def test_row_without_edition_column_replaces_steps_of_edition_only_by_id():
    row = {"title": "Down", "solution": "Restart"}
    assert pair_rows("RB-1||Down|Cloud|Wait", [row]) == [None]
    assert pair_rows("RB-1||Down|Cloud|Wait", [row | {"reference": "RB-1"}]) == [0]


def test_title_replaces_default_title_only_with_same_symptoms():
    row = {"title": "Cache", "symptoms": "Old text is shown", "solution": "Escalate"}
    stored_row = row | {"title": "Old text…", "solution": "Purge", "origin": "slack"}
    stored_row["error_code"] = "entfällt"
    assert pair_with_stored_guides([row], [stored_row]) == {0: stored_row}
    assert pair_with_stored_guides([row | {"symptoms": "No styles"}], [stored_row]) == {}


def test_id_alone_pairs_no_row_if_stored_sheets_share_ids():
    stored = f"{OTHER_ROWS} & R3||Mail bounces||A"
    rows = parse_rows(f"{OTHER_ROWS} & R3||Blurry||B")
    assert pair_rows(f"{stored} & R1||Spam||C", rows) == [0, 1, None]


def test_row_does_not_inherit_code_of_sample():
    row = {"title": "Not found", "solution": "Ask us"}
    assert pair_rows("|404|Not found||Publish", [row], origin="sample") == [None]
