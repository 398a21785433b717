"""A fake Slack server on loopback that enforces Slack's documented limits.

Usage, in a test or benchmark:

    with FakeSlack() as slack:
        ...  # start the bot with `slack.settings`
        ana, general = slack.add_user("Ana"), slack.add_channel("general")
        question = ana.mention_bot(general, "how do I publish a page?")
        [answer] = slack.wait_until(lambda: ana.list_visible_messages(general, question))
        ana.click(answer, "mode_semantic")
"""

from tests.fakes.slack.service import FakeSlack

__all__ = ["FakeSlack"]
