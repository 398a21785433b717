"""Stale and badly rated guides, as the report shows them."""

from datetime import UTC, datetime, timedelta

from kb.answer.types import Citation
from kb.documents import catalog
from kb.documents.types import Document
from tests.helpdesk.factories import insert_question


def add_guide(app, title, years_old, **fields):
    modified_at = datetime.now(UTC) - timedelta(days=366 * years_old + 1)
    metadata = {"source": "docs", "path": title, "origin": "folder", "category": "General"}
    document = Document(
        title=title, content=f"All about {title}.", modified_at=modified_at, **metadata | fields
    )
    [result] = app.indexer.index_documents([document])
    return {"sources": [Citation(title=title, source=title, guide_id=result.guide_id)]}


def test_stale_guides_are_sorted_by_citations_and_exclude_retired_and_vendor(app):
    add_guide(app, "Manual", 6, authority="vendor")
    add_guide(app, "Ancient", 5)
    add_guide(app, "Fresh", 0)
    [retired_source] = add_guide(app, "Retired", 3)["sources"]
    with app.database.transaction() as connection:
        catalog.retire_guide(connection, retired_source.guide_id)
    answer_fields = add_guide(app, "Old and cited", 2)
    answer_fields["sources"].append(Citation(kind="owner", title="An owner", source="/content"))
    insert_question(app, "a", "answered", answer_fields=answer_fields)
    stale_guides = [(guide.title, guide.cited) for guide in app.reports.build_report().stale_guides]
    assert stale_guides == [("Old and cited", 1), ("Ancient", 0)]


def test_guide_is_badly_rated_only_while_negative_ratings_outnumber_positive(app):
    answer_fields = add_guide(app, "Publishing", 0)
    question = insert_question(
        app, "a", "answered", answer_fields={"sources": answer_fields["sources"] * 2}
    )
    app.feedback.rate_answer(question, "U1", is_helpful=False, reason="Outdated")
    [guide] = app.reports.build_report().badly_rated_guides
    assert (guide.title, guide.unhelpful, guide.reasons) == ("Publishing", 1, ["Outdated"])
    app.feedback.rate_answer(question, "U2", is_helpful=True)
    assert app.reports.build_report().badly_rated_guides == []
