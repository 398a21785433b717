"""Rendering of an answer: its text, sources, footer and controls."""

from collections.abc import Iterator

from bot.slack.rendering import action_ids
from bot.slack.rendering.answer_controls import build_control_blocks
from bot.slack.rendering.blocks import Block, build_context, format_line, group_lines
from bot.slack.rendering.messages import SlackMessage, build_markdown_blocks, pack_blocks
from bot.slack.rendering.sources import describe_search, format_citation
from kb.answer.question_log import StoredQuestion
from kb.answer.types import Answer
from kb.core.editions import EDITION_NAMES
from kb.core.i18n import _


def render_answer(
    question: StoredQuestion, answer: Answer, shared_by: str | None = None
) -> list[SlackMessage]:
    """Render `answer` as messages. `shared_by` is the name of the user who shared it."""
    citations = (
        f"[{number}] {format_citation(source)}"
        for number, source in enumerate(answer.sources, start=1)
    )
    notes = (f"_{format_line(note, 600)}_" for note in answer.notes)
    if answer.outcome == "needs_clarification":
        footer, controls = _format_reply_hint(question), []
    else:
        footer, controls = _format_footer(answer), build_control_blocks(question, answer)
    return pack_blocks(
        answer.answer,
        [
            *_build_heading_blocks(question, shared_by),
            *build_markdown_blocks(answer.answer, answer.links),
            *map(build_context, group_lines([*citations, *notes])),
            build_context(footer) | {"block_id": action_ids.FOOTER_BLOCK_ID},
            *controls,
        ],
    )


def _build_heading_blocks(question: StoredQuestion, shared_by: str | None) -> Iterator[Block]:
    """Quote the question of a command or shortcut, which posts no message of its own."""
    question_text = format_line(question.text or "", 300)
    if question.entry_point in ("command", "shortcut") and question_text:
        template = _("*{name} asked:* {question}") if shared_by else _("*Asked:* {question}")
        name = format_line(shared_by or "", 80)
        yield build_context(template.format(name=name, question=question_text))


def _format_reply_hint(question: StoredQuestion) -> str:
    if question.audience == "channel" and question.thread_ts:
        return _("Reply in this thread. You do not need to mention me.")
    return _("To reply, run `/aem` again with your question and these details.")


def _format_footer(answer: Answer) -> str:
    search_line = describe_search(answer.mode)
    if answer.cached:
        search_line += " · " + _("reused from the cache")
    if answer.edition is None:
        return search_line
    edition_line = _("For {edition}").format(edition=EDITION_NAMES[answer.edition])
    if answer.edition_reason:
        edition_line += f" · {format_line(answer.edition_reason, 600)}"
    return f"{edition_line}\n{search_line}"
