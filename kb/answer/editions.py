"""The edition of AEM that a question is answered for."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from more_itertools import ilen

from kb.aem.question_analysis import QuestionAnalysis
from kb.aem.sites import SiteResolver
from kb.answer.rewrite_triggers import list_parts
from kb.answer.types import ASSISTANT_AUTHOR, Message, Question
from kb.core.edition_mentions import find_mentioned_editions
from kb.core.editions import Edition, get_only_edition
from kb.core.i18n import _

MAX_INSPECTED_CHARACTERS = 4000  # of each message

_OTHER_SITES = re.compile(
    r"\b(?:(?:an)?other|all(?: the| our)?|both|every|andere[nr]?|autres?|otr[ao]s?) "
    r"(?:(?:web)?sit(?:e|io)s?|editions?|markets?|countr(?:y|ies))\b|他のサイト",
    re.IGNORECASE,
)
_CLOUD_WORD = re.compile(r"\bcloud\b(?! manager)|クラウド", re.IGNORECASE)


class ResolvedEdition(NamedTuple):
    edition: Edition | None  # None if it is unknown, or the question spans both
    reason: str | None


def resolve_edition(
    question: Question, analysis: QuestionAnalysis, sites: SiteResolver
) -> ResolvedEdition | None:
    """Return what the option, else the question, else its thread implies, or None if none does."""
    text = question.text[:MAX_INSPECTED_CHARACTERS]
    has_context = question.thread or question.thread_state or question.attachments
    if question.options.edition or not has_context or sites.find_editions(text, analysis.paths):
        return ResolvedEdition(analysis.edition, analysis.edition_reason)
    if not (editions := next(filter(None, _iterate_editions(question, sites)), None)):
        return None
    edition = get_only_edition(editions)
    # "And in the cloud?" is too ambiguous to select an edition, but must not exclude that one.
    if edition is None or (edition == "6.5" and _CLOUD_WORD.search(text)):
        return ResolvedEdition(None, None)
    if _OTHER_SITES.search(text):
        return ResolvedEdition(analysis.edition, analysis.edition_reason)
    return ResolvedEdition(
        edition, _("The earlier messages in this thread are about this edition.")
    )


def remove_other_edition_answers(question: Question, edition: Edition | None) -> Question:
    """Remove the bot's messages up to its latest answer that had another edition than `edition`."""
    answer_editions = question.thread_state.answer_editions if question.thread_state else ()
    retained_count = ilen(takewhile(lambda editions: editions <= {edition}, answer_editions))
    if edition is None or retained_count == len(answer_editions):
        return question
    answer_indexes = [
        index for index, message in enumerate(question.thread) if message.author == ASSISTANT_AUTHOR
    ]
    removed_indexes = answer_indexes[::-1][retained_count:]
    thread = tuple(
        message for index, message in enumerate(question.thread) if index not in removed_indexes
    )
    return replace(question, thread=thread)


def list_general_queries(
    question: Question, rewrites: Sequence[QuestionAnalysis], sites: SiteResolver
) -> list[str]:
    """Return the queries for the parts of `question` to which its site does not apply.

    In "What image size does the German site allow, and how do I export JSON?", the edition of the
    second part is unknown, if the team runs both. The user's words and the rewrite must agree.
    """
    if len(rewrites) < 2 or question.thread or question.options.edition:
        return []
    has_site = {bool(sites.find_editions(part)) for part in list_parts(question.text)}
    if has_site != {True, False} or find_mentioned_editions(question.text):
        return []
    queries = [
        rewrite.query
        for rewrite in rewrites
        if not sites.resolve_edition(rewrite.query, rewrite.paths)
    ]
    return queries if len(queries) < len(rewrites) else []


def _iterate_editions(question: Question, sites: SiteResolver) -> Iterator[frozenset[Edition]]:
    """Yield the editions of each earlier message and of the latest answer, newest first."""
    messages = question.thread[::-1]
    unanswered = list(takewhile(lambda message: message.author != ASSISTANT_AUTHOR, messages))
    yield from _iterate_user_editions(unanswered, sites)
    # Only the log has an edition that the user chose with a button.
    if question.thread_state and question.thread_state.edition:
        yield frozenset({question.thread_state.edition})
    yield from _iterate_user_editions(messages[len(unanswered) :], sites)


def _iterate_user_editions(
    messages: Iterable[Message], sites: SiteResolver
) -> Iterator[frozenset[Edition]]:
    """The bot's messages are skipped, because they name editions that the user never asked for."""
    for message in messages:
        if message.author != ASSISTANT_AUTHOR:
            yield sites.find_editions(message.text[:MAX_INSPECTED_CHARACTERS])
