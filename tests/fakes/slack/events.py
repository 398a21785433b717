"""Delivery of events to the bot, limited to the subscriptions in its manifest."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Event

from tests.fakes.slack.transports import Delivery, SocketModeServer, send_signed_request
from tests.fakes.slack.workspace import APP_ID, BOT_USER_ID, SCOPE_PREFIXES, TEAM_ID

SIGNING_SECRET = "fake-signing-secret"


class EventSender:
    """The `FakeSlack` mixin that sends events, commands and interactions to the bot."""

    def __init__(self):
        self.sockets = SocketModeServer()
        self.deliveries = []
        self.is_echo_enabled = True  # as in Slack, the bot's own messages cause events
        self._targets = []
        self._send_executor = ThreadPoolExecutor(256, "fake-slack")

    def set_http_targets(self, *targets):
        """Switch to signed HTTP, round-robin over `targets` (URLs or dispatch functions)."""
        self._targets = list(targets)

    def deliver(self, envelope_type, payload, on_ack=None, wait=True):
        return self._send(Delivery(envelope_type, payload, on_ack), wait)

    def resend(self, delivery, wait=True):
        """Send a copy of `delivery` with an incremented `retry_count`, and return the copy."""
        initial_state = {
            "sent_at": time.monotonic(),
            "acked_at": None,
            "status": None,
            "completed_event": Event(),
        }
        return self._send(
            replace(delivery, retry_count=delivery.retry_count + 1, **initial_state), wait
        )

    def send_event(self, event, *, subscription=None, is_ext_shared=False, wait=True):
        """Return the delivery of `event`, or None if the manifest does not subscribe to it."""
        subscribed_events = self.manifest["settings"]["event_subscriptions"]["bot_events"]
        if (subscription or event["type"]) not in subscribed_events:
            return None
        envelope = {
            "type": "event_callback",
            "team_id": TEAM_ID,
            "api_app_id": APP_ID,
            "event_id": self.workspace.generate_id("Ev"),
            "event_time": int(time.time()),
            "event": {"event_ts": event.get("ts") or self.workspace.generate_ts()} | event,
            "is_ext_shared_channel": is_ext_shared,
            "authorizations": [{"team_id": TEAM_ID, "user_id": BOT_USER_ID, "is_bot": True}],
        }
        return self.deliver("events_api", envelope, wait=wait)

    def send_message_event(self, channel, event, wait=True):
        if not channel.has_bot:
            return None
        channel_fields = {"channel": channel.id, "channel_type": channel.kind}
        event = {"type": "message", "ts": self.workspace.generate_ts()} | channel_fields | event
        subscription = f"message.{SCOPE_PREFIXES[channel.kind]}"
        delivery = self.send_event(
            event, subscription=subscription, is_ext_shared=channel.is_shared, wait=wait
        )
        if delivery:
            self.require_scope(channel.get_scope("history"))
        return delivery

    def send_new_message_events(self, message, wait):
        """Send the `message` event and, if the text mentions the bot, `app_mention` too."""
        channel = self.workspace.channels[message.channel]
        event = self.workspace.serialize_message(message) | {"channel": channel.id}
        if channel.is_shared:
            event["user_team"] = event["team"]
        deliveries = [self._send_mention(channel, event)]
        deliveries.append(self.send_message_event(channel, event, wait=False))
        message.deliveries += [
            delivery.wait() if wait else delivery for delivery in deliveries if delivery
        ]

    def send_edit_events(self, message, previous_message, wait=True):
        """Send `message_changed`, and `app_mention` with the original ts if a mention was added."""
        channel = self.workspace.channels[message.channel]
        current_message = self.workspace.serialize_message(message)
        if f"<@{BOT_USER_ID}>" not in previous_message["text"]:
            edit_metadata = {"user": message.user, "ts": self.workspace.generate_ts()}
            mention_delivery = self._send_mention(
                channel, current_message | {"channel": channel.id, "edited": edit_metadata}
            )
            if mention_delivery and wait:
                mention_delivery.wait()
        event = {
            "subtype": "message_changed",
            "hidden": True,
            "message": current_message,
            "previous_message": previous_message,
        }
        return self.send_message_event(channel, event, wait)

    def _send_mention(self, channel, event):
        """Send `app_mention`, except in a direct or group message, which has only `message`."""
        is_channel = channel.kind in ("channel", "group")
        if f"<@{BOT_USER_ID}>" not in event["text"] or not channel.has_bot or not is_channel:
            return None
        self.require_scope("app_mentions:read")
        return self.send_event(
            event | {"type": "app_mention"}, is_ext_shared=channel.is_shared, wait=False
        )

    def send_echo_event(self, message):
        if not self.is_echo_enabled or message.ephemeral_user_id:
            return
        if len(message.versions) == 1:
            self.send_new_message_events(message, wait=False)
        else:
            self.send_edit_events(message, self.workspace.serialize_message(message), wait=False)

    def _send(self, delivery, wait):
        self.deliveries.append(delivery)
        if self._targets:
            target = self._targets[len(self.deliveries) % len(self._targets)]
            self._send_executor.submit(send_signed_request, delivery, SIGNING_SECRET, target)
        else:
            self._send_executor.submit(self.sockets.send, delivery)
        return delivery.wait() if wait else delivery
