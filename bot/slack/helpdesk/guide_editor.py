"""The form to write or edit a guide, prefilled from a solved thread, a gap or a stored guide."""

from collections import Counter
from collections.abc import Sequence
from typing import Any
from uuid import UUID, uuid4

from slack_sdk.errors import SlackApiError

from bot.slack.api import conversations
from bot.slack.api.client import SlackClient, get_error_code
from bot.slack.helpdesk.home import run_as_curator
from bot.slack.helpdesk.router import BlockAction, HelpdeskRouter, ViewSubmission
from bot.slack.rendering import action_ids, modals
from bot.slack.rendering.blocks import build_context, format_line, truncate_text
from bot.slack.rendering.modals import View
from kb.answer.types import Message
from kb.core.errors import ForbiddenError, InvalidInputError
from kb.core.i18n import N_, _
from kb.documents import catalog
from kb.helpdesk.change_targets import SLACK_ORIGIN, read_guide
from kb.helpdesk.gaps import GapService
from kb.helpdesk.guide_drafts import BOT_AUTHOR, GuideDraft, generate_guide_draft
from kb.storage.database import Database

_TITLE, _FORM = N_("Save as a guide"), "desk_guide"
_DEFAULT_CATEGORY = "Team answers"
_MAX_TITLE_LENGTH = 150


def register_listeners(router: HelpdeskRouter) -> None:
    shortcut_listener = router.create_listener(
        lambda action: router.show_modal(action, _TITLE, _show_form_for_thread)
    )
    router.bolt_app.message_shortcut("save_as_guide")(shortcut_listener)
    router.register_action(action_ids.WRITE_GUIDE, _TITLE, _show_form_for_gap)
    router.register_action(action_ids.EDIT_GUIDE, _TITLE, _show_edit_form)
    router.register_submission(_FORM, _save_guide)


def build_guide_form(
    draft: GuideDraft, category: str, existing_categories: Sequence[str], **private_metadata: Any
) -> View:
    title = truncate_text(" ".join(draft.title.split()), _MAX_TITLE_LENGTH)
    visibility_notice = _(
        "Everyone who can ask me will find this guide, marked as verified by you."
    )
    blocks = [
        build_context(visibility_notice, *filter(None, [format_line(draft.note, 1500)])),
        modals.build_text_input("title", _("Title"), title, max_length=_MAX_TITLE_LENGTH),
        modals.build_category_input(category, existing_categories),
        *modals.build_long_text_inputs("content", _("Guide, in Markdown"), draft.content),
    ]
    return modals.build_form(_FORM, _(_TITLE), _("Save"), blocks, **private_metadata)


def _load_guide_form(
    database: Database, draft: GuideDraft, category: str, **private_metadata: Any
) -> View:
    with database.connect() as connection:
        categories = catalog.list_categories(connection)
    return build_guide_form(draft, category, categories, **private_metadata)


def _show_form_for_thread(router: HelpdeskRouter, action: BlockAction) -> View:
    router.authorize_curator(action.user_id)
    channel_id, message = action.body["channel"]["id"], action.body["message"]
    thread_ts = message.get("thread_ts", message["ts"])
    path = f"{channel_id}/{thread_ts}"
    thread = _read_anonymized_thread(
        router.client, router.authorizer.bot_user_id, channel_id, thread_ts
    )
    draft = generate_guide_draft(router.application.claude, thread, action.user_id)
    with router.application.database.connect() as connection:
        old_guide = read_guide(connection, path)
    notes = [draft.note]
    if router.authorizer.get_channel(channel_id).is_private:
        notes.append(_("This conversation is private: take out what should stay so."))
    if old_guide:
        notes.append(
            _("This replaces “{title}”, which was saved from the same thread.").format(
                title=old_guide["title"]
            )
        )
    return _load_guide_form(
        router.application.database,
        draft._replace(note=" ".join(notes).strip()),
        old_guide["category"] if old_guide else _DEFAULT_CATEGORY,
        path=path,
        url=conversations.get_permalink(router.client, channel_id, thread_ts),
        thread=[channel_id, thread_ts],
    )


def _read_anonymized_thread(
    client: SlackClient, bot_user_id: str, channel_id: str, thread_ts: str
) -> list[Message]:
    """Authors are numbered and not named, since Claude only has to distinguish them."""
    try:
        thread = conversations.read_thread(client, channel_id, thread_ts, max_replies=100)
    except SlackApiError as error:
        if get_error_code(error) in ("not_in_channel", "channel_not_found"):
            raise ForbiddenError(
                _("I cannot read this conversation. Invite me to it first.")
            ) from error
        raise
    authors: dict[str | None, str] = {bot_user_id: BOT_AUTHOR}
    messages = [
        Message(authors.setdefault(message.user_id, f"person {len(authors)}"), message.text)
        for message in thread
        if message.text
    ]
    if not messages:
        raise InvalidInputError(_("This thread has no text to make a guide from."))
    return messages


def _show_form_for_gap(router: HelpdeskRouter, action: BlockAction) -> View:
    router.authorize_curator(action.user_id)
    draft, gap_id = GuideDraft("", ""), None
    if action.value != action_ids.NO_VALUE:
        gap_id = action.value
        text_counts = Counter(router.application.gaps.get_open_gap(UUID(gap_id)).values())
        texts = [text for text, _count in text_counts.most_common(5)]
        draft = GuideDraft(
            texts[0], "", _("People asked: {questions}").format(questions=" · ".join(texts))
        )
    return _load_guide_form(
        router.application.database, draft, _DEFAULT_CATEGORY, path=uuid4().hex, gap=gap_id
    )


def _show_edit_form(router: HelpdeskRouter, action: BlockAction) -> View:
    router.authorize_curator(action.user_id)
    with router.application.database.connect() as connection:
        guide = catalog.get_guide(connection, int(action.value))
    if guide.source != SLACK_ORIGIN:
        raise ForbiddenError(_("This guide comes from elsewhere. Edit it there."))
    draft = GuideDraft(guide.title, guide.content)
    return _load_guide_form(router.application.database, draft, guide.category, path=guide.path)


def _save_guide(router: HelpdeskRouter, submission: ViewSubmission) -> View:
    with run_as_curator(router, submission) as curator:
        summary = router.application.curation.save_guide(
            curator,
            submission.private_metadata["path"],
            title=submission.get_required_value("title"),
            category=submission.values["category"].strip() or _DEFAULT_CATEGORY,
            content=modals.join_long_text(submission.values, "content"),
            url=submission.private_metadata.get("url"),
            closed_question_ids=_list_resolved_question_ids(router.application.gaps, submission),
        )
    return modals.build_success_modal(
        _(_TITLE), _("{summary}. I answer from it now").format(summary=summary)
    )


def _list_resolved_question_ids(gaps: GapService, submission: ViewSubmission) -> list[UUID]:
    if thread := submission.private_metadata.get("thread"):
        return gaps.list_open_questions_for_thread(*thread)
    if gap_id := submission.private_metadata.get("gap"):
        return list(gaps.list_gap_members([UUID(gap_id)]))
    return []
