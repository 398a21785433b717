"""The state of one workspace: its users, channels, files, messages and views."""

import itertools
import mimetypes
import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field

from tests.fakes.slack.limits import SlackError, check_view, require_condition
from tests.fakes.slack.surfaces import Message, View

TEAM_ID, OTHER_TEAM_ID, APP_ID, BOT_ID, BOT_USER_ID = "T0TEAM", "T0OTHER", "A0APP", "B0BOT", "U0BOT"
CANVAS_MIMETYPE = "application/vnd.slack-docs"
SCOPE_PREFIXES = {"channel": "channels", "group": "groups", "im": "im", "mpim": "mpim"}


@dataclass(eq=False)
class User:
    id: str
    name: str
    email: str | None = None
    is_admin: bool = False
    is_guest: bool = False
    is_external: bool = False  # from another organisation
    is_deactivated: bool = False
    is_bot: bool = False
    app_bot_id: str | None = None  # the bot id of an app that posts with this user's token
    locale: str = "en-US"  # an IETF tag: de-DE, es-LA, ja-JP, …

    @property
    def team_id(self):
        return OTHER_TEAM_ID if self.is_external else TEAM_ID

    def serialize(self, with_email):
        profile = {"real_name": self.name, "display_name": self.name}
        return {
            "id": self.id,
            "team_id": self.team_id,
            "name": self.name.lower().replace(" ", "."),
            "real_name": self.name,
            "deleted": self.is_deactivated,
            "is_admin": self.is_admin,
            "is_owner": False,
            "is_bot": self.is_bot,
            "is_restricted": self.is_guest,
            "is_ultra_restricted": False,
            "profile": profile | ({"email": self.email} if with_email and self.email else {}),
        }


@dataclass(eq=False)
class Channel:
    id: str
    name: str
    kind: str = "channel"  # channel, group (private), im or mpim
    is_shared: bool = False  # with another organisation
    has_bot: bool = True
    member_ids: set | None = None  # None means all users
    is_archived: bool = False
    properties: dict = field(default_factory=dict)  # posting_restricted_to, threads_restricted_to
    messages: dict = field(default_factory=dict, repr=False)  # by ts, oldest first

    def has_member(self, user_id):
        return self.member_ids is None or user_id in self.member_ids

    def get_scope(self, permission):
        return f"{SCOPE_PREFIXES[self.kind]}:{permission}"

    def serialize(self):
        if self.kind == "im":
            return {
                "id": self.id,
                "is_im": True,
                "user": min(self.member_ids),
                "is_archived": False,
            }
        return {
            "id": self.id,
            "name": self.name,
            "is_channel": self.kind != "mpim",
            "is_im": False,
            "is_mpim": self.kind == "mpim",
            "is_private": self.kind != "channel",
            "is_archived": self.is_archived,
            "is_member": self.has_bot,
            "is_shared": self.is_shared,
            "is_ext_shared": self.is_shared,
            "is_pending_ext_shared": False,
            "properties": self.properties,
        }


@dataclass(eq=False)
class File:
    id: str
    name: str
    data: bytes = field(repr=False)
    url: str
    mimetype: str
    redirect_url: str | None = None  # where `url` redirects, as on Enterprise Grid

    @property
    def content_type(self):
        return "text/html" if self.mimetype == CANVAS_MIMETYPE else self.mimetype

    def serialize_stub(self):
        """Return the id-only form of the file that a message has in a Slack Connect channel."""
        return {"id": self.id, "mode": "file_access", "file_access": "check_file_info"}

    def serialize(self):
        return {
            "id": self.id,
            "name": self.name,
            "title": self.name,
            "mimetype": self.mimetype,
            "filetype": self.name.rpartition(".")[2].lower(),
            "size": len(self.data),
            "mode": "hosted",
            "file_access": "visible",
            "url_private": self.url,
            "url_private_download": self.url,
            "permalink": f"https://example.slack.com/files/{self.id}",
        }


@dataclass
class ResponseUrl:
    user_id: str
    channel: Channel
    original_message: Message | None  # the message whose button was clicked
    issued_at: float = field(default_factory=time.monotonic)
    use_count: int = 0


class Workspace:
    def __init__(self):
        self.state_changed = threading.Condition()  # its lock guards the attributes below
        self.users = {BOT_USER_ID: User(BOT_USER_ID, "aem", is_bot=True)}
        self.channels = {}
        self.files = {}
        self.user_groups = {}  # user group id -> users
        self.modals = defaultdict(list)  # user id -> stack of views
        self.home_views = {}  # user id -> view
        self.trigger_ids = {}  # trigger id -> (user id, monotonic issue time)
        self.response_urls = {}
        self.session_statuses = defaultdict(list)  # (channel id, thread_ts) -> status history
        self.suggested_prompts = {}  # channel id -> suggested prompts
        self._id_counter = itertools.count(1)
        self._last_ts_microseconds = 0

    def generate_id(self, prefix):
        return f"{prefix}{next(self._id_counter):08d}"

    def generate_ts(self):
        with self.state_changed:
            self._last_ts_microseconds = max(self._last_ts_microseconds + 1, time.time_ns() // 1000)
            return f"{self._last_ts_microseconds // 10**6}.{self._last_ts_microseconds % 10**6:06d}"

    def add_channel(self, name, kind, **channel_fields):
        channel = Channel(
            self.generate_id("D" if kind == "im" else "C"), name, kind, **channel_fields
        )
        self.channels[channel.id] = channel
        return channel

    def get_dm_channel(self, user_id):
        """Return the bot's direct message channel with `user_id`, creating it if necessary."""
        channel_id = "D" + user_id[1:]
        return self.channels.setdefault(
            channel_id, Channel(channel_id, "directmessage", "im", member_ids={user_id})
        )

    def find_group_dm(self, member_ids):
        group_dms = [channel for channel in list(self.channels.values()) if channel.kind == "mpim"]
        return next((channel for channel in group_dms if channel.member_ids == member_ids), None)

    def add_file(self, base_url, name, data, mimetype=None):
        file_id = self.generate_id("F")
        mimetype = mimetype or mimetypes.guess_type(name)[0] or "text/plain"
        self.files[file_id] = File(file_id, name, data, f"{base_url}/files/{file_id}", mimetype)
        return self.files[file_id]

    def add_message(self, channel, user_id, text, blocks=(), **message_fields):
        with self.state_changed:
            message = Message(channel.id, self.generate_ts(), user_id, **message_fields)
            message.add_version(text, self.add_block_ids(blocks))
            channel.messages[message.ts] = message
            return message

    def add_block_ids(self, blocks):
        return [{"block_id": self.generate_id("b"), **block} for block in blocks]

    def serialize_message(self, message, with_metadata=False):
        replies = self.list_replies(self.channels[message.channel], message.ts)
        is_shared = self.channels[message.channel].is_shared
        optional_fields = {
            "subtype": message.subtype,
            "bot_id": message.bot_id,
            "app_id": message.bot_id == BOT_ID and APP_ID,
            "blocks": message.blocks,
            "thread_ts": message.thread_ts or (replies and message.ts),
            "reply_count": len(replies),
            "files": [
                file.serialize_stub() if is_shared else file.serialize() for file in message.files
            ],
            "attachments": message.attachments,
            "metadata": with_metadata and message.metadata,
        }
        if parent := self.channels[message.channel].messages.get(message.thread_ts):
            optional_fields["parent_user_id"] = parent.user
        team_id = self.users[message.user].team_id
        required_fields = {
            "type": "message",
            "ts": message.ts,
            "user": message.user,
            "text": message.text,
        }
        return (
            required_fields
            | {"team": team_id}
            | {name: value for name, value in optional_fields.items() if value}
        )

    def list_replies(self, channel, ts):
        return [
            message
            for message in list(channel.messages.values())
            if message.thread_ts == ts and not message.ephemeral_user_id
        ]

    def show_view(self, user_id, body, view=None):
        """Validate `body`, and return `view` updated with it, or a new view if `view` is None."""
        try:
            check_view(body)
        except SlackError as error:
            raise SlackError("invalid_arguments", error.detail) from error
        view = view or View(self.generate_id("V"), user_id, body, "")
        view.update_body(
            body | {"blocks": self.add_block_ids(body["blocks"])}, self.generate_id("hash")
        )
        return view

    def push_modal(self, user_id, body):
        require_condition(
            len(self.modals[user_id]) < 3,
            "the modal stack already has 3 views",
            "push_limit_reached",
        )
        self.modals[user_id].append(self.show_view(user_id, body))
        return self.modals[user_id][-1]


def serialize_view(view, state=None):
    defaults = {"private_metadata": "", "callback_id": "", "state": {"values": state or {}}}
    return (
        defaults
        | view.body
        | {"id": view.id, "hash": view.hash, "team_id": TEAM_ID, "app_id": APP_ID}
    )
