"""The date and the edition of Adobe's support articles, which follow one template."""

import re
from contextlib import suppress
from datetime import UTC, datetime

from kb.core.edition_mentions import find_mentioned_editions
from kb.core.editions import Edition, parse_editions

# A heading or a bold line, and the text up to the next one.
_ENVIRONMENT_SECTION = re.compile(
    r"^(?:#++ )?(?:<b>)?Environments?:? ?(?:</b>)?(?:<br>)? *+\n"
    r"(?P<text>(?s:.{0,600}?))^(?:#|(?:<b>)?Issue)",
    re.MULTILINE,
)
# Consoles, files and tools that Cloud Service does not offer.
_SELF_HOSTED_TOOL = re.compile(
    r"/system/console|/etc/replication|crx-quickstart|oak-run|service pack|(?:osgi|web) console",
    re.IGNORECASE,
)
_MARKUP = re.compile(r"<[^<>]*+>|\]\([^()]*+\)|[\[\]*`]")


def parse_article_date(text: str) -> datetime | None:
    """Parse an article's publication date, which always has the month first."""
    with suppress(ValueError):
        return datetime.strptime(text.partition(" ")[0], "%m/%d/%Y").replace(tzinfo=UTC)
    return None


def parse_environment_editions(body: str) -> frozenset[Edition]:
    """Return the editions in the Environment section, unless `body` also names another one.

    The section only says where the problem was seen, and many errors that were seen on 6.5 have the
    same solution on Cloud Service. So 6.5 counts only if the steps need one of its tools.
    """
    if not (section := _ENVIRONMENT_SECTION.search(body)):
        return frozenset()
    editions = parse_editions(_MARKUP.sub(" ", section["text"]).replace("\n", ","))
    if editions == {"6.5"} and not _SELF_HOSTED_TOOL.search(body):
        return frozenset()
    return editions if find_mentioned_editions(body) <= editions else frozenset()
