import io
import json

import pytest

from kb.aem.errors.storage import write_error_guides
from kb.core.errors import InvalidInputError

GUIDES = [
    ("404", "Page not found", "A published page gives Not Found on the live site."),
    ("500", "Internal server error", "A component throws while the page renders."),
    ("REPL_001", "Replication queue is blocked", "Activations pile up and never reach publish."),
    ("OakAccess0000", "Upload is denied", "Error while creating new asset: access denied."),
    ("OakAccess0000", "Distribution is denied", "Failed to import distribution package."),
    ("SlingException", "A script failed", "Uncaught exception in a script."),
    ("SegmentNotFoundException", "The segment store is damaged", "Segment not found at start."),
    ("DISPATCHER_STALE", "Visitors see old content", "The cache was not flushed."),
    ("1011", "PDF conversion fails", "The log shows ConversionException for the document."),
]


@pytest.fixture
def app(app):
    field_names = ("error_code", "title", "symptoms")
    rows = [dict(zip(field_names, guide, strict=True), solution="Fix it.") for guide in GUIDES]
    app.error_guides.save_error_guides(rows)
    return app


def get_titles(matches):
    return [match.title for match in matches]


def test_code_matches_guide_in_any_spelling(app):
    for text, title in {
        "error 404": "Page not found",
        "got a 500 after deploying": "Internal server error",
        "repl-001": "Replication queue is blocked",
        "what is Repl 001?": "Replication queue is blocked",
        "it says dispatcher_stale": "Visitors see old content",
        "segmentnotfoundexception": "The segment store is damaged",
        "Error Code: 1011": "PDF conversion fails",
        "com.example.ConversionException": "PDF conversion fails",
    }.items():
        assert get_titles(app.error_guides.find_error_guides(text, semantic=False)) == [title], text


def test_guides_with_same_code_are_ranked_by_message(app):
    log = (
        "04.01.2027 10:15:00.404 *ERROR* [qtp-500] com.example.Worker {}\n"
        "org.apache.sling.api.SlingException: wrapped\n"
        "\tat com.example.Worker.run(Worker.java:404)\n"
        "Caused by: javax.jcr.AccessDeniedException: OakAccess0000: Access denied\n"
    )
    assert get_titles(
        app.error_guides.find_error_guides(log.format("Failed to import distribution package"))
    ) == [
        "Distribution is denied",
        "Upload is denied",
        "A script failed",
    ]
    assert (
        app.error_guides.find_error_guides(log.format("Cannot create asset"))[0].title
        == "Upload is denied"
    )


def test_symptoms_match_by_keywords_then_semantically(app):
    (keyword_match,) = app.error_guides.find_error_guides("my queue is blocked", semantic=False)
    assert (keyword_match.error_code, keyword_match.matched_by) == ("REPL_001", "symptoms")
    paraphrase = "users are served outdated cached pages by the dispatcher"
    assert app.error_guides.find_error_guides(paraphrase, semantic=False) == []
    assert get_titles(app.error_guides.find_error_guides(paraphrase)) == [
        "Visitors see old content"
    ]


def test_unknown_code_or_text_without_error_matches_no_guide(app):
    for text in ["error 418", "REPL_002", "OakAccess0001", "the coffee is cold"]:
        assert app.error_guides.find_error_guides(text) == [], text
    for question in ["How do I publish a page?", "Who owns /content/site/errors/404?"]:
        assert app.question_analyzer.analyze_question(question).error_guides == []


def test_non_status_number_does_not_match_symptoms(app):
    for text in ["Foo.java:404", "localhost:500", "4040"]:
        assert app.error_guides.find_error_guides(text) == [], text


def test_cdn_log_matches_only_by_status_field(app):
    line = '{{"ttfb":404,"url":"/en/404.html","method":"GET","cache":"MISS","status":{}}}\n'
    assert app.error_guides.find_error_guides(line.format(200)) == []
    log = line.format(200) + line.format(500)
    assert get_titles(app.error_guides.find_error_guides(log)) == ["Internal server error"]


def test_save_masks_upserts_deletes_and_validates(app):
    (existing_guide,) = app.error_guides.find_error_guides("500")
    row = {"error_code": "404.0", "title": "Page not found", "solution": "curl -u me:hunter2 x"}
    app.error_guides.save_error_guides([row], delete_ids=[existing_guide.id])
    assert [match.solution for match in app.error_guides.find_error_guides("404")] == [
        "curl -u me:[masked password] x"
    ]
    assert app.error_guides.find_error_guides("500") == []
    with pytest.raises(InvalidInputError, match="needs its solution"):
        app.error_guides.save_error_guides([{"error_code": "1", "title": "t"}])


def test_write_is_rolled_back_with_callers_transaction(app):
    (existing_guide,) = app.error_guides.find_error_guides("500")
    guides = app.error_guides.embed_error_guides(
        [{"error_code": "418", "title": "Teapot", "solution": "Fix it."}]
    )
    with app.database.transaction() as connection:
        write_error_guides(connection, guides, delete_ids=[existing_guide.id])
        connection.rollback()
    assert app.error_guides.find_error_guides("418") == []
    assert app.error_guides.find_error_guides("500") == [existing_guide]


def test_voyage_receives_no_secret_and_its_outage_disables_only_semantic_matching(make_app, voyage):
    app = make_app(**voyage.settings)
    app.error_guides.save_error_guides(
        [{"error_code": "404", "title": "Not found", "solution": "Publish."}]
    )
    app.error_guides.find_error_guides("login fails with password=hunter2")
    assert voyage.texts[-1] == "login fails with password=[masked password]"
    voyage.stop()
    assert app.error_guides.find_error_guides("something else is odd") == []
    assert get_titles(app.error_guides.find_error_guides("404")) == ["Not found"]


def test_error_command_prints_guides_for_argument_or_stdin(app, cli, monkeypatch):
    assert "404: Page not found" in cli(app, "error", "404").stdout
    assert json.loads(cli(app, "error", "418", "--json").stdout) == {"found": False, "guides": []}

    log = '10.0.0.1 - - [04/Jan/2027:10:15:00 +0000] "GET /a.html HTTP/1.1" 500 404\r\n'
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(log.encode("utf-16"))))
    output = json.loads(cli(app, "error", "--json").stdout)
    assert [guide["error_code"] for guide in output["guides"]] == ["500"]
    assert "Give an error code" in cli(app, "error").stderr


def build_busy_log(line):
    """Return `line` among eight other errors that each have an exception and repeat."""
    errors = "".join(
        f"06.01.2027 10:10:57.123 *ERROR* [main] com.example.site.Job Cannot render the {name}\n"
        f"com.example.site.{name.title()}Exception: no {name}\n"
        for name in ("teaser", "hero", "footer", "menu", "banner", "form", "table", "video")
    )
    return f"{errors * 10}06.01.2027 10:11:00.000 {line}\n{errors * 10}"


@pytest.mark.parametrize(
    ("line", "expected_code"),
    [
        ("*ERROR* [pool-1] com.day.cq.Agent REPL_001 Replication failed", "REPL_001"),
        ("*WARN* [pool-1] com.day.cq.Agent REPL_001 Replication failed", "REPL_001"),
        ("*INFO* [pool-1] com.day.cq.Agent Retrying after repl-001", "REPL_001"),
        ("*WARN* [pool-1] com.example.site.Flush state=DISPATCHER_STALE", "DISPATCHER_STALE"),
        (
            "*WARN* [pool-1] org.apache.oak.Store SegmentNotFoundException",
            "SegmentNotFoundException",
        ),
        ("*WARN* [pool-1] com.day.cq.Pdf failed with error code 1011", "1011"),
    ],
)
def test_known_code_is_found_among_many_other_errors(app, line, expected_code):
    analysis = app.question_analyzer.analyze_question(build_busy_log(line), semantic=False)
    assert [guide.error_code for guide in analysis.error_guides] == [expected_code]
    assert line.split()[-1] in analysis.excerpt


def test_code_in_path_or_stack_frame_matches_no_guide(app):
    line = (
        "*INFO* [a] com.example.site.Job Read /content/REPL_001\n\tat a.SlingException.b(A.java:1)"
    )
    assert app.error_guides.find_error_guides(build_busy_log(line), semantic=False) == []
