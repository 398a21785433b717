"""The content blocks of a request to Claude. `system_prompt.py` explains them to Claude."""

import base64
import html
import re
from collections.abc import Sequence
from typing import Any

from kb.aem.question_analysis import build_excerpt
from kb.answer.evidence import MAX_LISTED_TITLE_CHARACTERS, Evidence
from kb.answer.labels import escape_labels, format_labelled_title
from kb.answer.types import Citation, EvidenceItem, Image, Question
from kb.core.editions import EDITION_NAMES
from kb.core.masking import mask
from kb.core.text import sanitize_text

MAX_THREAD_CHARACTERS = 8000
MAX_ATTACHMENT_CHARACTERS = 12_000
MIN_MESSAGE_CHARACTERS = 400

_PROMPT_TAG = re.compile(
    r"[<＜](?=/?(?:question|attachment)(?:>|\s|\Z)"
    r"|[^\w<＜]{0,5}(?:earlier_messages|original_question|other_documents|help_desk_notes"
    r"|team_context))",
    re.IGNORECASE,
)


def mask_prompt_text(text: str) -> str:
    """Mask again before sending: log summaries and lookups decode text after it is masked."""
    return mask(sanitize_text(text)).text


def escape_prompt_text(text: str) -> str:
    """Mask `text`, and prevent it from opening or closing a tag of the prompt, or a label."""
    return escape_labels(_PROMPT_TAG.sub("&lt;", mask_prompt_text(text)))


def build_system_blocks(system_prompt: str) -> list[dict[str, Any]]:
    """Together with the tool definitions, which precede it, the prompt is long enough to cache."""
    return [build_text_block(system_prompt) | {"cache_control": {"type": "ephemeral"}}]


def build_text_block(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}


def build_image_block(image: Image) -> dict[str, Any]:
    data = base64.b64encode(image.data).decode()
    source = {"type": "base64", "media_type": image.media_type, "data": data}
    return {"type": "image", "source": source}


def build_search_result_block(item: EvidenceItem) -> dict[str, Any]:
    source = item.source
    title = format_labelled_title(
        source, escape_prompt_text(source.title), item.extent or _format_match_page(source)
    )
    return _build_result(escape_prompt_text(source.source), title, escape_prompt_text(item.excerpt))


def build_listing_result_block(documents: Sequence[Citation]) -> dict[str, Any]:
    """A tool result that has search results may contain no other kind of block."""
    return _build_result("help desk", "Other documents", format_listing(documents))


def format_listing(documents: Sequence[Citation]) -> str:
    """Format the second tier of the evidence: one line for each document, without its date."""
    lines = (
        format_labelled_title(
            source.model_copy(update={"modified_at": None}),
            escape_prompt_text(source.title),
            _format_match_page(source),
            max_characters=MAX_LISTED_TITLE_CHARACTERS,
        )
        for source in documents
    )
    return _format_element("other_documents", "\n".join(lines))


def format_notes(evidence: Evidence, question: Question, language_note: str) -> str:
    """Format what the help desk knows about the question, or return an empty string."""
    notes = [*evidence.failed_lookups, language_note]
    if edition := evidence.options.edition:
        reason = evidence.edition_reason or "The asker chose it."
        scope = (
            "For a part of the question that is not about that site, name your source's edition."
            if evidence.has_general_part
            else "Documents labelled with the other edition are left out."
        )
        notes.append(f"Edition: {EDITION_NAMES[edition]}. {reason} {scope}")
    if evidence.is_bare_url:
        notes.append(
            "The question is only a page's address. Lead with its owner, and then say in one "
            "sentence that you can also answer a question about the page."
        )
    elif not (evidence.items or evidence.failed_lookups or evidence.listed_documents):
        notes.append("The search found nothing.")
    if not question.can_clarify:
        notes.append("You have already asked a clarifying question here. Do not ask another.")
    if question.original_text:
        notes.append("The question is the reply to it. Use it to answer the original question.")
    text = escape_prompt_text("\n".join(filter(None, notes)))
    return text and _format_element("help_desk_notes", text)


def build_question_prompt(question: Question, question_excerpt: str) -> str:
    """Format the thread, the attachments and `question_excerpt`, the truncated question text."""
    parts = []
    if question.thread:
        parts.append(_format_element("earlier_messages", _format_transcript(question)))
    for attachment in question.attachments:
        text = build_excerpt(
            attachment.text, MAX_ATTACHMENT_CHARACTERS // len(question.attachments)
        )
        name = html.escape(attachment.name)
        parts.append(f'<attachment name="{name}">\n{escape_prompt_text(text)}\n</attachment>')
    if question.original_text:
        parts.append(
            _format_element("original_question", escape_prompt_text(question.original_text))
        )
    question_text = escape_prompt_text(question_excerpt) or "What is this, and what should I do?"
    return "\n\n".join([*parts, _format_element("question", question_text)])


def _format_transcript(question: Question) -> str:
    """Format the first message of the thread, and as many of the latest replies as fit."""
    first_message, *replies = question.thread
    messages = [first_message, *replies[-(MAX_THREAD_CHARACTERS // MIN_MESSAGE_CHARACTERS - 1) :]]
    max_length = MAX_THREAD_CHARACTERS // len(messages)
    return escape_prompt_text(
        "\n".join(
            f"{message.author}: {build_excerpt(message.text, max_length)}" for message in messages
        )
    )


def _format_match_page(source: Citation) -> str:
    return f"match on page {source.match_page}" if source.match_page > 1 else ""


def _format_element(tag: str, content: str) -> str:
    return f"<{tag}>\n{content}\n</{tag}>"


def _build_result(source: str, title: str, text: str) -> dict[str, Any]:
    return {
        "type": "search_result",
        "source": source,
        "title": title,
        "content": [build_text_block(text)],
        "citations": {"enabled": True},
    }
