"""Simulated users, who act in the workspace and read the bot's replies.

An action returns once the bot has acknowledged it, unless `wait` is false.
"""

import html
import time
from dataclasses import dataclass, field
from functools import partial

from tests.fakes.slack import chat, forms
from tests.fakes.slack.surfaces import View
from tests.fakes.slack.workspace import (
    APP_ID,
    BOT_USER_ID,
    TEAM_ID,
    ResponseUrl,
    User,
    serialize_view,
)


@dataclass(eq=False)
class InteractiveUser(User):
    slack: object = field(default=None, repr=False)

    @property
    def dm_channel(self):
        return self.slack.workspace.get_dm_channel(self.id)

    @property
    def modal(self):
        """The top view of the user's modal stack, or None."""
        return next(reversed(self.slack.workspace.modals[self.id]), None)

    @property
    def home(self):
        return self.slack.workspace.home_views.get(self.id)

    def list_visible_messages(self, channel, thread=None):
        """Return the bot's messages in `channel` or `thread` that the user sees, oldest first."""
        messages = (
            self.slack.list_bot_messages(channel, thread) if channel.has_member(self.id) else []
        )
        return [message for message in messages if message.ephemeral_user_id in (None, self.id)]

    def post_message(self, channel, text, *, thread=None, files=(), wait=True, **message_fields):
        """Post `text`, which is in Slack's wire format: `&amp;`, `<@U…>`, `<url|label>`.

        `message_fields` may include `attachments`, `blocks` and `subtype`.
        """
        message_fields = {"subtype": "file_share" if files else None} | message_fields
        message = self.slack.workspace.add_message(
            channel,
            self.id,
            text,
            thread_ts=thread and (thread.thread_ts or thread.ts),
            files=list(files),
            bot_id=f"B{self.id}" if self.is_bot else self.app_bot_id,
            **message_fields,
        )
        self.slack.send_new_message_events(message, wait)
        return message

    def mention_bot(self, channel, text="", **message_options):
        return self.post_message(channel, f"<@{BOT_USER_ID}> {text}".strip(), **message_options)

    def send_dm(self, text, **message_options):
        return self.post_message(self.dm_channel, text, **message_options)

    def edit_message(self, message, text, *, wait=True):
        previous_message = self.slack.workspace.serialize_message(message)
        message.add_version(text)
        return self.slack.send_edit_events(message, previous_message, wait)

    def delete_message(self, message, *, wait=True):
        """Delete `message`. If it has replies, Slack reports an edit to a tombstone instead."""
        workspace = self.slack.workspace
        channel, previous_message = (
            workspace.channels[message.channel],
            workspace.serialize_message(message),
        )
        if workspace.list_replies(channel, message.ts):
            message.subtype, message.files = "tombstone", []
            return self.edit_message(message, "This message was deleted.", wait=wait)
        del channel.messages[message.ts]
        event = {
            "subtype": "message_deleted",
            "deleted_ts": message.ts,
            "previous_message": previous_message,
        }
        return self.slack.send_message_event(channel, event | {"hidden": True}, wait)

    def stop_session(self, channel, thread):
        """Press the stop button, which exists only if the app subscribes to its event."""
        messages = self.slack.list_bot_messages(channel, thread)
        streams = [message for message in messages if message.is_streaming]
        for message in streams:
            message.stream_state = "stopped_by_user"
        event = {
            "type": "agent_session_stopped",
            "channel": channel.id,
            "thread_ts": thread.thread_ts or thread.ts,
            "user": self.id,
            "streaming_message_ts": [message.ts for message in streams],
        }
        delivery = self.slack.send_event(event)
        assert delivery, "no stop button: the manifest lacks agent_session_stopped"
        return delivery

    def open_home(self, tab="home"):
        event = {"type": "app_home_opened", "user": self.id, "channel": self.dm_channel.id}
        return self.slack.send_event(event | {"tab": tab})

    def run_command(self, channel, text="", *, command="/aem", is_escaped=True, wait=True):
        """Run a slash command with the raw input `text`.

        `is_escaped` HTML-escapes `text`. Slack's reference does not specify whether Slack does.
        """
        commands = self.slack.manifest["features"]["slash_commands"]
        assert command in [definition["command"] for definition in commands], (
            f"command {command!r} is not in the manifest"
        )
        self.slack.require_scope("commands")
        response_url = ResponseUrl(self.id, channel, None)
        payload = {
            "command": command,
            "text": html.escape(text, quote=False) if is_escaped else text,
            "user_id": self.id,
            "user_name": self.name,
            "channel_id": channel.id,
            "channel_name": "privategroup" if channel.kind == "group" else channel.name,
            "team_id": TEAM_ID,
            "api_app_id": APP_ID,
            "is_enterprise_install": "false",
            "response_url": self._register_response_url(response_url),
            "trigger_id": self._create_trigger_id(),
        }

        def show_acknowledgement(ack):
            if ack.get("response_type") == "in_channel":
                self.slack.workspace.add_message(channel, self.id, f"{command} {payload['text']}")
            if ack.get("text") or ack.get("blocks"):
                chat.post_response(self.slack, response_url, ack)

        return self.slack.deliver("slash_commands", payload, show_acknowledgement, wait)

    def click(self, surface, name, option=None, *, near="", wait=True):
        """Use the control of `surface` whose label, action id or element type is `name`.

        `option` is the label or value to choose in a menu, or "up" or "down" for feedback.
        `near` disambiguates controls: it is text in the control's block or, for an `actions`
        block, in the preceding block.
        """
        action = forms.build_action(surface.blocks, name, option, near)
        if isinstance(surface, View):
            context = {
                "container": {"type": "view", "view_id": surface.id},
                "view": serialize_view(surface, forms.build_view_state(surface)),
            }
        else:
            assert surface.ephemeral_user_id in (None, self.id), f"{self.name} cannot see {surface}"
            container = {
                "type": "message",
                "message_ts": surface.ts,
                "channel_id": surface.channel,
                "is_ephemeral": bool(surface.ephemeral_user_id),
            } | ({"thread_ts": surface.thread_ts} if surface.thread_ts else {})
            context = self._build_message_context(surface, original_message=surface) | {
                "container": container
            }
        return self._send_interaction("block_actions", context | {"actions": [action]}, wait=wait)

    def run_shortcut(self, message, callback_id, *, wait=True):
        shortcuts = self.slack.manifest["features"].get("shortcuts", ())
        callback_ids = [
            shortcut["callback_id"] for shortcut in shortcuts if shortcut["type"] == "message"
        ]
        assert callback_id in callback_ids, f"shortcut {callback_id!r} is not in the manifest"
        shortcut_fields = {"callback_id": callback_id, "message_ts": message.ts}
        return self._send_interaction(
            "message_action",
            self._build_message_context(message, original_message=None) | shortcut_fields,
            wait=wait,
        )

    def submit_modal(self, *, wait=True, **values):
        """Submit the top modal with `values` by block id. Other inputs keep their values."""
        view = self.modal
        assert view, "no modal is open"
        forms.fill_form(view, values)
        payload = {"view": serialize_view(view, forms.build_view_state(view)), "response_urls": []}
        return self._send_interaction(
            "view_submission", payload, partial(self._apply_response_action, view), wait
        )

    def close_modal(self):
        self.slack.workspace.modals[self.id].pop()

    def _apply_response_action(self, view, ack):
        workspace, action = self.slack.workspace, ack.get("response_action")
        view.errors = ack["errors"] if action == "errors" else {}
        assert set(view.errors) <= set(view.values), (
            f"errors name an unknown block id: {view.errors}"
        )
        if action == "update":
            workspace.show_view(self.id, ack["view"], view)
        elif action == "push":
            workspace.push_modal(self.id, ack["view"])
        elif action == "clear":
            workspace.modals[self.id].clear()
        elif action is None and view in workspace.modals[self.id]:
            workspace.modals[self.id].remove(view)

    def _build_message_context(self, message, original_message):
        channel = self.slack.workspace.channels[message.channel]
        context = {
            "channel": {"id": channel.id, "name": channel.name},
            "response_url": self._register_response_url(
                ResponseUrl(self.id, channel, original_message)
            ),
        }
        if not message.ephemeral_user_id:  # Slack does not store ephemeral messages
            context["message"] = self.slack.workspace.serialize_message(message, with_metadata=True)
        return context

    def _send_interaction(self, payload_type, fields, on_ack=None, wait=True):
        payload = {
            "type": payload_type,
            "api_app_id": APP_ID,
            "team": {"id": TEAM_ID, "domain": "example"},
            "user": {
                "id": self.id,
                "username": self.name,
                "name": self.name,
                "team_id": self.team_id,
            },
            "is_enterprise_install": False,
            "trigger_id": self._create_trigger_id(),
        }
        return self.slack.deliver("interactive", payload | fields, on_ack, wait)

    def _create_trigger_id(self):
        trigger_id = self.slack.workspace.generate_id("trigger.")
        self.slack.workspace.trigger_ids[trigger_id] = self.id, time.monotonic()
        return trigger_id

    def _register_response_url(self, response_url):
        key = self.slack.workspace.generate_id("R")
        self.slack.workspace.response_urls[key] = response_url
        return f"{self.slack.url}/respond/{key}"
