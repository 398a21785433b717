"""The next step that ends an answer which the knowledge base does not cover."""

from kb.aem.owner_lookup import format_contact
from kb.answer.evidence import Evidence
from kb.answer.literals import protect_inline_literals
from kb.core.i18n import _


def build_channel_url(channel_id: str | None) -> str | None:
    """Unlike a mention, this link also works on the page and in a terminal."""
    return channel_id and f"https://slack.com/app_redirect?channel={channel_id}"


def describe_next_step(evidence: Evidence, help_channel_url: str | None) -> str:
    """Return Markdown that names the page's owner and the help channel, where there are such."""
    sentences = []
    if owner := next((owner for owner in evidence.owners if owner.found), None):
        contact = format_contact(owner.owner_name, owner.owner_email, owner.team)
        sentences.append(
            _("Ask the owner of {path}: {contact}.").format(
                path=protect_inline_literals(owner.page_path),
                contact=protect_inline_literals(contact),
            )
        )
    if help_channel_url:
        sentences.append(
            _("You can ask in [the help channel]({url}).").format(url=help_channel_url)
        )
    return " ".join(sentences) or _("Try other words, or ask your AEM team.")
