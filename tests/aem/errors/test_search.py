"""Lookups by edition, and the search for error guides from any question."""

from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

from kb.aem.errors import ranking, terms
from kb.aem.errors.symptoms import classify_question, is_task_request_for_failure
from kb.core.errors import NotFoundError
from kb.embedding import LOCAL_MODEL
from kb.search.options import Options
from tests.answer.helpers import add_guide

GUIDES = [
    ("RB-1", "502 / 503", "Gateway errors on the live site", "6.5"),
    ("RB-2", "503", "Gateway errors on the live site", "Cloud"),
    ("RB-3", "", "Replication queue is blocked", "6.5"),
    ("RB-4", "", "Distribution queue is blocked", "Cloud"),
    ("RB-5", "", "Outdated text is displayed after publishing", "both"),
    ("RB-6", "", "Image is blurry after upload", ""),
    ("7", "I/O error", "Disk is full", ""),
    ("RB-8", "", "ページがロックされて編集できない", ""),
    ("RB-9", "", "复制队列被阻塞", ""),
    ("RB-10", "REPL_001, REPL_002", "Agent is down", "6.5"),
    ("RB-11", "REPL_002", "Agent is down", "Cloud"),
]


def save_guides(app, guides=GUIDES):
    fields = ("reference", "error_code", "title", "applies_to")
    rows = [dict(zip(fields, guide, strict=True), solution="Fix it.") for guide in guides]
    rows[-1]["extra_columns"] = [{"heading": "Root cause", "value": "Expired transport keystore"}]
    app.error_guides.save_error_guides(rows)
    return app


@pytest.fixture
def app(make_app, voyage):
    return save_guides(make_app(**voyage.settings))


def find_references(app, text, edition=None):
    guides = app.error_guides.find_error_guides(text, edition=edition, semantic=False)
    return [guide.reference for guide in guides]


def search_references(app, query, **options):
    hits = app.error_guides.search_error_guides(query, **options)
    return [hit.guide.reference for hit in hits if hit.is_relevant]


def test_guide_is_found_by_each_code_its_id_and_its_extra_columns(app):
    for text, expected_references in {
        "502": ["RB-1"],
        "I/O error": ["7"],
        "what does rb-5 say?": ["RB-5"],
        "open runbook 7": ["7"],
    }.items():
        assert find_references(app, text) == expected_references, text
        assert search_references(app, text, semantic=False) == expected_references, text
    [hit] = app.error_guides.search_error_guides("expired keystore", semantic=False)
    assert [hit.guide.reference] == find_references(app, "expired keystore") == ["RB-11"]
    assert find_references(app, "I have 7 pages") == []

    save_guides(app, [("RB-20", "5xx", "Any server error", ""), ("RB-21", "429 Too Many", "A", "")])
    assert (find_references(app, "507"), find_references(app, "429")) == (["RB-20"], ["RB-21"])


def test_known_edition_excludes_other_and_unknown_edition_returns_both(app):
    log = "06.01.2027 10:11:00.000 *INFO* [pool-1] com.day.cq.Agent Retrying after REPL_002\n" * 3
    for text, (expected_65, expected_cloud) in {
        "503": ("RB-1", "RB-2"),
        "the queue is blocked": ("RB-3", "RB-4"),
        log: ("RB-10", "RB-11"),
    }.items():
        assert find_references(app, text, "6.5") == [expected_65]
        assert find_references(app, text, "cloud") == [expected_cloud]
        assert sorted(find_references(app, text)) == [expected_65, expected_cloud]
    assert search_references(app, "replication queue is blocked", semantic=False)[:2] == [
        "RB-3",
        "RB-4",
    ]
    for query in ("RB-1", "502", "Replication queue is blocked"):
        guides = [hit.guide for hit in app.error_guides.search_error_guides(query, edition="cloud")]
        guides += app.error_guides.find_error_guides(query, edition="cloud")
        assert "6.5" not in [guide.edition for guide in guides]
    [guide] = app.error_guides.find_error_guides("RB-1")
    with pytest.raises(NotFoundError):
        app.error_guides.get_error_guide(guide.id, edition="cloud")

    save_guides(app, [(f"RB-2{n}", "503", f"Thread pool {n} is full", "6.5") for n in range(8)])
    assert find_references(app, "503 thread pool is full")[1] == "RB-2"
    assert "RB-2" in search_references(app, "503 thread pool is full")


def test_search_reuses_query_embedding_and_survives_outage(app, voyage):
    add_guide(app, "Locks", "Unlock a page in its properties.")
    question = "  my  picture is fuzzy, password=hunter2\n"
    app.search.search(question, Options())
    text_count = len(voyage.texts)

    [hit, *_] = app.error_guides.search_error_guides(question)

    assert (hit.semantic_score is not None, len(voyage.texts)) == (True, text_count)
    voyage.stop()
    [hit, *_] = app.error_guides.search_error_guides("my photo is pixelated")
    assert (hit.guide.reference, hit.is_relevant, hit.semantic_score) == ("RB-6", True, None)


def test_concurrent_searches_after_change_index_only_changed_guide_once(app):
    search_references(app, "disk is full")
    save_guides(app, [("RB-20", "", "Fonts are missing", "")])

    with (
        mock.patch.object(terms, "weigh_query_terms", wraps=terms.weigh_query_terms) as weigh_title,
        mock.patch.object(ranking, "ErrorGuideRanker", wraps=ranking.ErrorGuideRanker) as ranker,
        ThreadPoolExecutor(4) as executor,
    ):
        results = executor.map(
            lambda _: search_references(app, "fonts are missing", semantic=False), range(4)
        )
        assert list(results) == [["RB-20"]] * 4

    assert (weigh_title.call_count, ranker.call_count) == (1, 1)


def test_paraphrase_finds_guide_after_change_of_model_and_ordinary_question_does_not(app):
    app.error_guides.search_error_guides("my photo is pixelated")
    app.reindexer.reindex_embeddings(LOCAL_MODEL)

    for question, expected_references in {
        "I edited the banner yesterday and my boss still sees the previous wording": ["RB-5"],
        "the product shot I uploaded looks grainy": ["RB-6"],
        "ロックされていて編集できません": ["RB-8"],
        "队列一直被阻塞怎么办": ["RB-9"],
        "How do I upload an image?": [],
        "How do I publish a page?": [],
        "メールが届きません": [],
        "表单提交失败": [],
        " ": [],
    }.items():
        assert search_references(app, question) == expected_references, question
    [near_match, *_] = app.error_guides.search_error_guides("How do I upload an image?")
    assert (near_match.guide.reference, near_match.is_relevant) == ("RB-6", False)

    app.error_guides.save_error_guides([], delete_ids=[near_match.guide.id])
    assert search_references(app, "Image is blurry after upload") == []


@pytest.mark.parametrize(
    ("question", "expected_kind"),
    [
        ("my manager sees last week's text", "report"),
        ("my manager sees last week's text, what should I do?", "report"),
        ("The page is not live. How can I check the queue?", "report"),
        ("How do I clear a blocked queue?", "ambiguous"),
        ("replication agents", "ambiguous"),
        ("Hi all, can guests pay by card?", "request"),
        ("please add a tag to my page", "request"),
        ("ページを公開する方法を教えてください", "request"),
    ],
)
def test_question_is_classified_by_its_clauses(question, expected_kind):
    assert classify_question(question) == expected_kind


@pytest.mark.parametrize(
    ("question", "title", "is_expected"),
    [
        ("How do I upload a PDF?", "PDF upload is rejected", True),
        ("How do I delete a page?", "Deleted page must be restored", True),
        ("How do I flush the cache?", "Flush the cache", False),
        ("What is the procedure when the site is down?", "Site is down", False),
        ("How do I fix a rejected upload?", "PDF upload is rejected", False),
    ],
)
def test_request_for_task_is_distinguished_from_failure(question, title, is_expected):
    assert is_task_request_for_failure(question, title) == is_expected
