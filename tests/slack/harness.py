"""The real bot between the fake Slack and the fake Claude, with a user (Ana) and a channel."""

from dataclasses import replace

from sqlalchemy import select

from bot.slack.app import SlackBot
from kb.storage.models.questions import LoggedQuestion
from tests.support import wait_until


class SlackHarness:
    def __init__(self, app, slack, claude):
        self.app, self.slack, self.claude = app, slack, claude
        self.ana = slack.add_user("Ana", email="ana@example.com")
        self.channel = slack.add_channel("aem-help")
        self.bots = []
        self.bot = self.start_bot()

    def start_bot(self, **slack_limits):
        """Start a replica with `slack_limits` overridden. The newest receives HTTP requests."""
        connection_count = self.slack.sockets.opened_count
        bot = SlackBot(self.app, replace(self.app.limits.slack, **slack_limits))
        bot.start()
        self.bots.append(bot)
        if self.app.settings.slack_app_token:
            wait_until(lambda: self.slack.sockets.opened_count > connection_count)
        else:
            self.slack.set_http_targets(bot.dispatch)
        return bot

    def restart_bot(self, **slack_limits):
        """Replace `bot` with a replica that has `slack_limits` overridden."""
        self.bot.stop(1)
        wait_until(lambda: not self.slack.sockets.connections)  # a socket closes asynchronously
        self.bot = self.start_bot(**slack_limits)

    def stop(self):
        self.slack.is_echo_enabled = False
        for bot in self.bots:
            bot.stop(1)

    def list_question_rows(self):
        with self.app.database.connect() as connection:
            return connection.execute(
                select(LoggedQuestion).order_by(LoggedQuestion.created_at)
            ).all()

    def wait_for_empty_queue(self):
        """Wait until no stored question is queued or in progress."""
        wait_until(lambda: not any(row.available_at for row in self.list_question_rows()))

    def ask(self, text, **message_options):
        """Mention the bot as Ana. Return her message and the single new public reply to it."""
        question = self.ana.mention_bot(self.channel, text, **message_options)
        self.wait_for_empty_queue()
        visible_messages = self.ana.list_visible_messages(self.channel, question)
        (reply,) = [
            message
            for message in visible_messages
            if message.ts > question.ts and not message.ephemeral_user_id
        ]
        return question, reply

    def run_command(self, text, channel=None):
        """Run /aem as Ana. Return the last message that is then visible to her."""
        self.ana.run_command(channel or self.channel, text)
        self.wait_for_empty_queue()
        return self.ana.list_visible_messages(channel or self.channel)[-1]

    def explain_sources(self, reply):
        """Click "Why these sources?" as Ana. Return the private message that she then receives."""
        channel = self.slack.workspace.channels[reply.channel]
        message_count = len(self.ana.list_visible_messages(channel))
        self.ana.click(reply, "Why these sources?")
        (explanation,) = wait_until(lambda: self.ana.list_visible_messages(channel)[message_count:])
        assert explanation.ephemeral_user_id == self.ana.id
        return explanation
