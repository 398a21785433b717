"""`FakeSlack`, which combines the workspace, the Web API, event delivery and fault injection."""

import time
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from tests.fakes.server import FakeServer
from tests.fakes.slack.api import METHODS
from tests.fakes.slack.events import SIGNING_SECRET, EventSender
from tests.fakes.slack.faults import FaultInjector
from tests.fakes.slack.limits import SlackError, require_condition
from tests.fakes.slack.server import handle_request
from tests.fakes.slack.transports import WAIT_TIMEOUT_SECONDS
from tests.fakes.slack.users import InteractiveUser
from tests.fakes.slack.workspace import BOT_USER_ID, TEAM_ID, Workspace

MANIFEST_PATH = Path(__file__).parents[3] / "slack-manifest.yaml"
BOT_TOKEN, APP_TOKEN = "xoxb-fake-bot", "xapp-fake-app"

# Prefixes of the error codes that indicate a bug in the bot.
CLIENT_ERROR_PREFIXES = (
    "invalid_",
    "missing_",
    "msg_",
    "no_text",
    "unknown_method",
    "used_url",
    "cannot_",
)


@dataclass(eq=False)
class ApiCall:
    method: str
    args: dict
    started_at: float = field(default_factory=time.monotonic)
    status: int = 200
    response: dict = field(default_factory=dict)
    retry_after_seconds: int | None = None
    is_injected: bool = False
    is_response_dropped: bool = False

    @property
    def error(self):
        return self.response.get("error")


class FakeSlack(FakeServer, EventSender, FaultInjector):
    """One workspace on loopback, with the app of `slack-manifest.yaml` installed in it."""

    bot_user_id, team_id = BOT_USER_ID, TEAM_ID

    def __init__(self, *, rate_limits=False, manifest=None):
        FakeServer.__init__(self)
        EventSender.__init__(self)
        FaultInjector.__init__(self, rate_limits)
        self.manifest = manifest or yaml.safe_load(MANIFEST_PATH.read_text())
        self.scopes = set(self.manifest["oauth_config"]["scopes"]["bot"])
        self.used_scopes = set()
        self.workspace = Workspace()
        self.calls = []
        self.before_call = self.after_call = lambda call: None  # hooks, run outside any lock
        self.trigger_ttl_seconds = 3
        self.page_size = 200
        self.unsupported_response_blocks = set()  # block types that fail a response_url with 500

    def handle(self, exchange):
        handle_request(self, exchange)

    def __exit__(self, *exception):
        self.is_echo_enabled = False
        self._send_executor.shutdown(wait=False, cancel_futures=True)
        self.sockets.close()
        self.stop()

    @property
    def http_settings(self):
        return {
            "slack_bot_token": BOT_TOKEN,
            "slack_signing_secret": SIGNING_SECRET,
            "slack_api_url": f"{self.url}/api/",
        }

    @property
    def settings(self):
        """The bot's settings for Socket Mode."""
        return self.http_settings | {"slack_app_token": APP_TOKEN}

    def add_user(self, name, **user_fields):
        """Add a user. `user_fields` are fields of `User`, which a test may also change later."""
        user = InteractiveUser(self.workspace.generate_id("U"), name, slack=self, **user_fields)
        self.workspace.users[user.id] = user
        return user

    def add_channel(self, name, *, kind="channel", members=None, **channel_fields):
        """Add a `Channel` with `channel_fields`. `members` lists users; None means all users."""
        member_ids = members and {user.id for user in members}
        return self.workspace.add_channel(name, kind, member_ids=member_ids, **channel_fields)

    def add_file(self, name, data, mimetype=None):
        return self.workspace.add_file(self.url, name, data, mimetype)

    def list_bot_messages(self, channel=None, thread=None):
        """Return the bot's messages that are not deleted, including ephemeral ones."""
        channels = [channel] if channel else list(self.workspace.channels.values())
        thread_ts = thread and (thread.thread_ts or thread.ts)
        return [
            message
            for conversation in channels
            for message in list(conversation.messages.values())
            if message.user == BOT_USER_ID and thread_ts in (None, message.thread_ts)
        ]

    def end_streams(self, stream_state="expired"):
        """End every open stream with `stream_state`: "expired" or "stopped_by_user"."""
        for message in self.list_bot_messages():
            if message.is_streaming:
                message.stream_state = stream_state

    def list_calls(self, method):
        return [call for call in self.calls if call.method == method]

    @property
    def invalid_calls(self):
        """The calls that failed validation or lacked a scope, excluding injected faults."""
        failed_calls = [call for call in self.calls if call.error and not call.is_injected]
        return [call for call in failed_calls if call.error.startswith(CLIENT_ERROR_PREFIXES)]

    def wait_until(self, condition, timeout_seconds=WAIT_TIMEOUT_SECONDS):
        """Return the first truthy result of `condition()`; raise `AssertionError` on timeout."""
        deadline = time.monotonic() + timeout_seconds
        while not (result := condition()):
            if time.monotonic() > deadline:
                recent_calls = [(call.method, call.error) for call in self.calls[-15:]]
                raise AssertionError(
                    f"The condition was still false after {timeout_seconds} s.\n"
                    f"Last calls: {recent_calls}\n"
                    f"Invalid calls: {self.invalid_calls}\n"
                    f"Messages: {self.list_bot_messages()[-10:]}\n"
                    f"Modals: {dict(self.workspace.modals)}"
                )
            with self.workspace.state_changed:
                self.workspace.state_changed.wait(0.02)
        return result

    def require_scope(self, scope):
        require_condition(scope in self.scopes, scope, "missing_scope")
        self.used_scopes.add(scope)

    def handle_call(self, method, args, token=None):
        """Execute a call, subject to injected faults, and return its recorded `ApiCall`."""
        call = ApiCall(method, args)
        self.before_call(call)
        if delay_seconds := self._get_delay_seconds(method):
            self.pause(delay_seconds)
        fault = self._consume_fault(method, args.get("channel"))
        with self.workspace.state_changed:
            if fault and fault.error:
                call.response = {"ok": False, "error": fault.error}
                call.status, call.retry_after_seconds, call.is_injected = (
                    fault.status,
                    fault.retry_after_seconds,
                    True,
                )
            else:
                self._execute_call(call, token)
                call.is_response_dropped = bool(fault)
            self.calls.append(call)
            self.workspace.state_changed.notify_all()
        self.after_call(call)
        return call

    def _execute_call(self, call, token):
        try:
            call.response = {"ok": True} | self._dispatch_method(call.method, call.args, token)
        except SlackError as error:
            response_metadata = {"messages": [f"[ERROR] {error.detail}"]}
            call.response = {
                "ok": False,
                "error": error.code,
                "response_metadata": response_metadata,
            }
            if call.method == "response_url":
                status_by_error_code = {"expired_url": 404, "used_url": 404, "internal_error": 500}
                call.status = status_by_error_code.get(error.code, 400)

    def _dispatch_method(self, method, args, token):
        if method != "response_url":
            expected_token = APP_TOKEN if method == "apps.connections.open" else BOT_TOKEN
            require_condition(
                token == expected_token, "", "invalid_auth" if token else "not_authed"
            )
        if method == "download":
            self.require_scope("files:read")
            return {"file": self.workspace.files.get(args["file"])}
        require_condition(method in METHODS, method, "unknown_method")
        handler, scope, required_arguments = METHODS[method]
        if scope:
            self.require_scope(scope)
        missing_arguments = [name for name in required_arguments.split() if not args.get(name)]
        require_condition(
            not missing_arguments,
            f"missing required arguments: {missing_arguments}",
            "invalid_arguments",
        )
        return handler(self, args)
