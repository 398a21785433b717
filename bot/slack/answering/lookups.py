"""Replies that need no model: an owner, an error guide, search results."""

from uuid import UUID

from more_itertools import sliced

from bot.slack.rendering import action_ids
from bot.slack.rendering.blocks import (
    MAX_SECTION_LENGTH,
    Block,
    build_button,
    build_context,
    build_section,
    format_line,
    format_link,
    group_lines,
)
from bot.slack.rendering.markdown import extract_plain_text
from bot.slack.rendering.messages import (
    SlackMessage,
    build_markdown_blocks,
    build_notice,
    pack_blocks,
)
from bot.slack.rendering.modals import build_plain_section
from bot.slack.rendering.sources import (
    describe_search,
    iter_source_labels,
    render_source_explanation,
)
from kb.aem.errors.guides import ErrorGuideService
from kb.aem.errors.input_parser import build_search_query
from kb.aem.errors.selection import limit_matches
from kb.aem.owners import OwnerDirectory
from kb.answer.evidence import Evidence, build_error_guide_item
from kb.answer.literals import protect_literals
from kb.answer.types import EvidenceItem
from kb.app import Application
from kb.core.i18n import _
from kb.search.options import Options

_MAX_ERROR_GUIDES = 3  # for each edition


def build_owner_reply(owners: OwnerDirectory, page: str) -> list[SlackMessage]:
    """Return no messages if `page` is not a path, a URL or the name of a known page."""
    lookup = owners.find_owner(page)
    is_known = lookup.found or lookup.is_resolved or lookup.candidates
    if "/" not in page and (not is_known or lookup.is_partial_match):
        return []  # a sentence, such as "owner left the company"
    # In plain text, a path's wildcards and the sheet's notes are not formatting.
    description = lookup.describe()
    lines = (part for line in description.splitlines() for part in sliced(line, MAX_SECTION_LENGTH))
    return pack_blocks(description, map(build_plain_section, group_lines(lines)))


def build_error_guide_reply(
    error_guides: ErrorGuideService, code: str, options: Options
) -> list[SlackMessage]:
    guides = error_guides.find_error_guides(code, edition=options.edition)
    if not guides:
        notice = _("No error guide covers {code}. Ask about it in a sentence to search further.")
        return [build_notice(notice.format(code=code))]
    items = list(map(build_error_guide_item, limit_matches(guides, _MAX_ERROR_GUIDES)))
    text = "\n\n".join(protect_literals(item.text) for item in items)
    return pack_blocks(
        text, build_markdown_blocks(text, tuple(url for item in items for url in item.links))
    )


def build_search_reply(
    application: Application, question_id: UUID, query: str, options: Options
) -> list[SlackMessage]:
    evidence = _search_knowledge_base(application, query, options)
    template = _("Results for {query}") if evidence.items else _("Nothing found for {query}")
    summary = template.format(query=query)
    footer = " · ".join([describe_search(options.mode), *evidence.notes])
    blocks = [
        build_section(f"*{format_line(summary, 200)}*"),
        *(_build_result_block(number, item) for number, item in enumerate(evidence.items, start=1)),
        build_context(format_line(footer, 1000)),
    ]
    if evidence.items:
        button = build_button(_("Why these sources?"), action_ids.EXPLAIN_RESULTS, str(question_id))
        blocks.append({"type": "actions", "elements": [button]})
    return pack_blocks(summary, blocks)


def build_search_explanation(
    application: Application, query: str, options: Options
) -> list[SlackMessage]:
    evidence = _search_knowledge_base(application, query, options)
    sources = [item.source for item in evidence.items]
    return render_source_explanation(sources, options.mode, evidence.weight)


def _search_knowledge_base(application: Application, query: str, options: Options) -> Evidence:
    """Search the guides and the runbooks as a question does, and keep `options.top` results."""
    evidence = Evidence(options, options.get_semantic_weight(application.settings.weight))
    retrieval = application.retriever.search_documents(
        evidence, build_search_query(query), is_user_query=True
    )
    evidence.items = retrieval.items[: options.top]
    return evidence


def _build_result_block(number: int, item: EvidenceItem) -> Block:
    labels = list(iter_source_labels(item.source))
    if hit := item.hit:
        excerpt, labels = hit.text[slice(*hit.match)], [format_line(hit.category, 80), *labels]
    else:
        assert item.error_guide
        excerpt = item.error_guide.symptoms or item.error_guide.solution
    return build_section(
        f"*{number}. {format_link(item.source.url, item.source.title)}*\n"
        f">{format_line(extract_plain_text(excerpt), 300)}\n"
        f"{' · '.join(labels)}"
    )
