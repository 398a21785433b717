"""A driver for the user actions that the help desk's tests repeat."""

from itertools import dropwhile

from kb.documents import catalog

HOME_PATH = "/content/site/en/home"
LOADING_TEXT = "One moment…"
NO_ANSWER_REPLY = "[NO_ANSWER] The knowledge base does not cover that."


class HelpdeskDriver:
    def __init__(self, harness):
        self.harness, self.app = harness, harness.app
        self.slack, self.claude = harness.slack, harness.claude
        self.ana, self.channel = harness.ana, harness.channel
        self.ask, self.run_command = harness.ask, harness.run_command
        self.cleo = self.slack.add_user("Cleo Curator", email="cleo@example.com", is_admin=True)
        self.maya = self.slack.add_user("Maya Okafor", email="maya.okafor@example.com")

    def ask_unanswerable_question(self, text):
        self.claude.enqueue_replies(NO_ANSWER_REPLY)
        return self.ask(text)

    def ask_in_dm(self, text):
        """Send a direct message as Ana, and return the bot's reply."""
        question = self.ana.send_dm(text)
        self.harness.wait_for_empty_queue()
        return self.ana.list_visible_messages(self.ana.dm_channel, question)[-1]

    def wait_for_modal(self, user):
        self.slack.wait_until(lambda: user.modal and user.modal.content != LOADING_TEXT)
        return user.modal

    def open_modal(self, user, surface, label, **click_options):
        """Click, and return the modal once it is filled in."""
        user.click(surface, label, **click_options)
        return self.wait_for_modal(user)

    def load_home(self, user):
        """Return a Home view that was built after this call began."""
        first_call_index = len(self.slack.calls)
        user.open_home()

        def is_published():  # building a view starts with a users.info call
            calls = self.slack.calls[first_call_index:]
            methods = [call.method for call in calls if user.id in call.args.values()]
            return "views.publish" in dropwhile(lambda method: method != "users.info", methods)

        self.slack.wait_until(is_published)
        return user.home

    def open_modal_from_home(self, label, **click_options):
        """Click a button in the curator's App Home."""
        return self.open_modal(self.cleo, self.load_home(self.cleo), label, **click_options)

    def undo_change(self, summary):
        return self.open_modal_from_home("Undo", near=summary).content

    def set_owner(self, page=HOME_PATH, **values):
        self.open_modal_from_home("Edit an owner")
        self.cleo.submit_modal(page=page)
        self.cleo.submit_modal(**values)

    def open_guide_review(self, query, near=""):
        self.open_modal_from_home("Edit or retire a guide")
        self.cleo.submit_modal(words=query)
        return self.open_modal(self.cleo, self.cleo.modal, "Review", near=near)

    def list_guides(self, **filters):
        with self.app.database.connect() as connection:
            return catalog.list_guides(connection, **filters)
