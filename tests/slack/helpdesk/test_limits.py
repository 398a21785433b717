"""Every view and message of the help desk fits Slack's limits, for empty and maximal input."""

from datetime import UTC, datetime

from hypothesis import given, settings
from hypothesis import strategies as st

from bot.slack.helpdesk import (
    digest,
    error_guides,
    feedback,
    guide_editor,
    guide_review,
    home_view,
    owners,
    uploads,
)
from bot.slack.helpdesk.escalation import form
from bot.slack.helpdesk.escalation.message import EscalationRequest
from bot.slack.helpdesk.escalation.recipients import Recipient
from bot.slack.rendering import modals
from kb.aem.errors.types import ErrorMatch
from kb.aem.owners import OwnerLookup
from kb.answer.question_log import RecentQuestion, StoredQuestion
from kb.answer.types import Answer, Citation
from kb.documents.catalog import FullGuide
from kb.helpdesk.audit_log import AuditEntry
from kb.helpdesk.gaps import MAX_GAPS, Gap
from kb.helpdesk.guide_drafts import GuideDraft
from kb.helpdesk.guide_review import MAX_GUIDES, BadlyRatedGuide, StaleGuide
from kb.helpdesk.usage_report import Totals, UsageReport
from tests.fakes.slack.limits import check_message, check_view
from tests.fakes.slack.surfaces import Message

TEXT_FRAGMENTS = [
    "a",
    " ",
    "\n",
    "\n\n",
    "&",
    "<!channel> ",
    "@here ",
    "<@U123>",
    '"',
    "\\",
    "é😀",
    "`",
]


def generate_texts(max_length):
    patterns = st.lists(st.sampled_from(TEXT_FRAGMENTS), min_size=1, max_size=3).map("".join)
    return st.builds(
        lambda pattern, size: (pattern * size)[:size],
        patterns,
        st.sampled_from([0, 1, 80, max_length]),
    )


def generate_lists(max_length, items):
    """Generate lists of 0, 1 or `max_length` items; one example uses one choice for all lists."""
    size_index = st.shared(st.integers(0, 2), key="size")
    return st.builds(lambda item, index: [item] * (0, 1, max_length)[index], items, size_index)


TEXT = generate_texts(40_000)
URL = st.none() | st.sampled_from([900, 5000]).map(lambda size: "https://x.example/" + "a" * size)
TIME = st.just(datetime(2027, 1, 4, tzinfo=UTC))
COUNT = st.sampled_from([0, 1, 10**9])
GUIDE = {"id": COUNT, "title": TEXT, "url": URL}

REPORTS = st.builds(
    UsageReport,
    days=st.just(30),
    totals=st.sampled_from(
        [Totals(), Totals.create_with_rates(questions=10**9, answered=1, quoted=1, cached=1)]
    ),
    by_day=st.just([]),
    gaps=generate_lists(
        MAX_GAPS,
        st.builds(Gap, text=TEXT, alternative_texts=generate_lists(3, TEXT), last_asked=TIME),
    ),
    badly_rated_guides=generate_lists(
        MAX_GUIDES, st.builds(BadlyRatedGuide, **GUIDE, reasons=generate_lists(3, TEXT))
    ),
    stale_guides=generate_lists(MAX_GUIDES, st.builds(StaleGuide, **GUIDE, checked_at=TIME)),
)
CHANGES = st.builds(
    AuditEntry,
    id=COUNT,
    summary=TEXT.map("Saved {}".format),
    actor_name=TEXT,
    created_at=TIME,
    undone_by_name=st.none() | TEXT,
)
RECENT_QUESTIONS = st.builds(
    RecentQuestion,
    text=TEXT,
    created_at=TIME,
    channel_id=st.just("C1"),
    message_ts=st.sampled_from([None, "1.2"]),
)
ANSWERS = st.builds(Answer, sources=generate_lists(50, st.builds(Citation, title=TEXT, url=URL)))
QUESTIONS = st.builds(
    StoredQuestion,
    text=TEXT,
    private=st.booleans(),
    attachments=st.fixed_dictionaries({"forwarded": generate_lists(5, TEXT)}),
    answer=st.none() | ANSWERS,
)
GUIDES = st.builds(
    FullGuide,
    **GUIDE,
    **dict.fromkeys(["category", "source", "content", "verified_by"], TEXT),
    **dict.fromkeys(["updated_at", "modified_at", "verified_at"], TIME),
)
limit_examples = settings(max_examples=60)


def validate_and_get_mentions(slack_message):
    check_message(slack_message.text, slack_message.blocks)
    message = Message("C1", "1.0", "U0BOT")
    message.add_version(slack_message.text, slack_message.blocks)
    return message.mentions


@limit_examples
@given(
    REPORTS, generate_lists(home_view.AUDIT_PAGE_SIZE, CHANGES), generate_lists(5, RECENT_QUESTIONS)
)
def test_home_and_digest_fit_slack_limits(report, changes, recent_questions):
    user_blocks = home_view.build_user_blocks("hybrid", recent_questions)
    check_view(
        home_view.build_home_view(user_blocks + home_view.build_curator_blocks(report, changes))
    )
    check_view(modals.build_modal("Older changes", home_view.build_audit_blocks(changes)))
    assert not validate_and_get_mentions(digest.build_digest(report))


@limit_examples
@given(QUESTIONS, st.sampled_from(["person", "channel", "group", None]), TEXT, URL)
def test_escalation_views_and_message_fit_slack_limits(question, kind, text, url):
    recipient = kind and Recipient(kind, "U2", owned_path=text)
    check_view(form.build_preview_form(question, recipient, "S1"))
    check_view(feedback.build_reason_form(question.id, offer_disclosure=question.private))
    assert validate_and_get_mentions(
        EscalationRequest(question, "U1", text).build_message(None, url)
    ) == {"@U1"}


@limit_examples
@given(GUIDES, TEXT, st.sampled_from([0, 1, 200]))
def test_curator_forms_fit_slack_limits(guide, text, item_count):
    draft, code = GuideDraft(guide.title, guide.content, text), text[:200]
    lookup = OwnerLookup(found=True, page_path=text[:1000], matched_path=text[:1000], team=text)
    runbook = ErrorMatch(
        id=1,
        **dict.fromkeys(["error_code", "applies_to", "reference"], code),
        title=guide.title,
        symptoms=text,
        solution=guide.content,
        extra_columns=[{"heading": code, "value": text}] * item_count,
    )
    for view in [
        guide_editor.build_guide_form(draft, guide.category, [text] * item_count, path="C1/1.0"),
        guide_review.build_review_view(guide),
        guide_review.build_search_form([(guide.id, guide)] * min(item_count, 10)),
        owners.build_owner_form(lookup),
        error_guides.build_list_view(code, [runbook] * item_count),
        error_guides.build_guide_form(runbook),
        uploads.build_upload_form([text] * item_count),
        modals.build_notice_modal("Undo", text),
        modals.build_success_modal("Undo", text),
    ]:
        check_view(view)


@given(st.lists(st.integers(1, 4000), max_size=12), st.sampled_from(["\n\n", "\n", " "]))
def test_long_text_round_trips_through_split_inputs(lengths, separator):
    text = separator.join("a" * length for length in lengths)
    fields = modals.build_long_text_inputs("content", "Guide", text)
    values = {field["block_id"]: field["element"].get("initial_value") for field in fields}
    assert modals.join_long_text(values, "content") == text
