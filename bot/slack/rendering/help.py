"""The help text and the suggested prompts."""

from bot.slack.rendering.blocks import Block, build_context, build_section
from kb.core.i18n import N_, _

HELP_SUMMARY = N_("I answer AEM questions from your team's guides, page owners and runbooks.")
_QUESTION_HELP = N_(
    "Mention me or send me a message. `/aem` answers where only you can see it.\n"
    "• `/aem how do I publish a page?`\n"
    "• `/aem who owns /content/site/en/home?`\n"
    "• Paste an editor address or an error, or attach a log or a screenshot."
)
_LOOKUP_EXAMPLES = (
    "• `/aem owner /content/site/en/home`\n• `/aem error 404`\n• `/aem search workflow approval`"
)
_OPTIONS_HELP = N_(
    "You do not need options, but you can put them before or after the question:\n"
    "• `edition:6.5` or `edition:cloud` gives only the steps for that edition of AEM.\n"
    "• `mode:sql` finds your exact words, such as a code or a name. `mode:semantic` finds the same "
    "idea in other words. `mode:hybrid` does both.\n"
    "• `weight:0.5` sets how much the meaning counts, from 0 (not at all) to 1 (alone).\n"
    "• `category:NAME` looks in one category, and `top:10` reads more passages."
)


def build_suggested_prompts() -> list[dict[str, str]]:
    return [
        {"title": _("Publish a page"), "message": _("How do I publish a page?")},
        {"title": _("Get access"), "message": _("How do I get permission to edit a page?")},
        {
            "title": _("Fix an error"),
            "message": _("I'm getting a 404 error after publishing. What now?"),
        },
        {"title": _("What can you do?"), "message": "help"},  # a command, so not translated
    ]


def build_help_blocks() -> list[Block]:
    return [
        build_section(f"*{_(HELP_SUMMARY)}*\n{_(_QUESTION_HELP)}"),
        build_section(_("*Quick look-ups*") + f"\n{_LOOKUP_EXAMPLES}"),
        build_context(_(_OPTIONS_HELP)),
    ]
