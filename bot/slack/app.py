"""`SlackBot`: the Bolt app, its connection to Slack, and the worker pool."""

import logging
import time
from collections.abc import Callable, Mapping
from typing import Any

from slack_bolt import App, BoltContext, BoltRequest, BoltResponse
from slack_sdk.errors import SlackApiError

from bot.slack import helpdesk
from bot.slack.answering.worker_pool import AnswerWorkerPool
from bot.slack.api.authorization import Authorizer
from bot.slack.api.client import SlackClient, get_error_code
from bot.slack.api.locales import UserLocales
from bot.slack.api.socket_mode import SocketModeConnection
from bot.slack.context import SlackContext
from bot.slack.listeners.answer_actions import AnswerActionListeners
from bot.slack.listeners.questions import QuestionListeners
from bot.slack.listeners.write_queue import WriteNotCommittedError, WriteQueue
from kb.app import Application
from kb.core.errors import InvalidInputError
from kb.core.limits import SlackLimits

log = logging.getLogger(__name__)

# Bolt finds SLACK_BOT_TOKEN in the environment, and warns that it uses the client's token instead.
logging.getLogger("slack_bolt.App").addFilter(
    lambda record: "will be unused" not in str(record.msg)
)


class _LocalizedApp(App):
    """Runs listeners in their user's locale. Bolt's middleware returns before a listener runs."""

    def __init__(self, locales: UserLocales, **options: Any) -> None:
        super().__init__(**options)
        self._locales = locales

    def dispatch(self, req: BoltRequest) -> BoltResponse:
        with self._locales.use_user_locale(req.context.user_id):
            return super().dispatch(req)


class SlackBot:
    def __init__(self, application: Application, limits: SlackLimits | None = None) -> None:
        """Sign in to Slack. `limits` defaults to those of `application`.

        Raises `InvalidInputError` if SLACK_BOT_TOKEN is missing or rejected.
        """
        settings = self._settings = application.settings
        limits = self._limits = limits or application.limits.slack
        if settings.slack_bot_token is None:
            raise InvalidInputError("SLACK_BOT_TOKEN is not set.")
        self.client = SlackClient(
            settings.slack_bot_token.get_secret_value(),
            settings.slack_api_url,
            limits.api_timeout_seconds,
        )
        try:
            # The wait for a locale and that for a write must together fit in Slack's 3 s.
            authorizer = Authorizer(settings, self.client, limits.ack_timeout_seconds / 5)
        except SlackApiError as error:
            raise InvalidInputError(
                f"Slack refused SLACK_BOT_TOKEN: {get_error_code(error)}."
            ) from error
        slack_context = SlackContext(application, self.client, authorizer, limits)
        self._write_queue = WriteQueue(self.client, limits)
        self._pool = AnswerWorkerPool(slack_context)
        self._app = self._create_bolt_app(authorizer.locales)
        QuestionListeners(slack_context, self._write_queue, self._pool).register(self._app)
        AnswerActionListeners(slack_context, self._write_queue, self._pool).register(self._app)
        self._helpdesk_router = helpdesk.register_listeners(self._app, slack_context)
        self._socket: SocketModeConnection | None = None

    def start(self) -> None:
        """Connect if Socket Mode is configured, and start answering queued questions."""
        if token := self._settings.slack_app_token:
            self._socket = SocketModeConnection(
                self._app, token.get_secret_value(), self._limits.ping_interval_seconds
            )
        self._pool.start()

    def stop(self, timeout_seconds: float) -> None:
        """Finish the answers in progress, and release those unfinished after `timeout_seconds`."""
        if self._socket:
            self._socket.close()
        deadline = time.monotonic() + timeout_seconds
        self._write_queue.close(timeout_seconds / 2)
        self._pool.stop(max(deadline - time.monotonic(), 0))
        self._helpdesk_router.close()

    def is_healthy(self) -> bool:
        return self._pool.is_running() and (self._socket is None or self._socket.is_alive())

    def dispatch(self, body: str, headers: Mapping[str, str]) -> BoltResponse:
        """Handle a signed HTTP request. Return when its write commits or the ack times out."""
        if self._settings.slack_signing_secret is None:
            return BoltResponse(status=401, body="SLACK_SIGNING_SECRET is not set.")
        try:
            request = BoltRequest(body=body, headers=dict(headers))
        except (ValueError, TypeError, AttributeError):  # Bolt parses before it verifies
            return BoltResponse(status=400, body="The body is not a valid Slack request.")
        return self._app.dispatch(request)

    def _create_bolt_app(self, locales: UserLocales) -> App:
        secret = self._settings.slack_signing_secret
        app = _LocalizedApp(
            locales,
            name="aem-kb",
            client=self.client,
            signing_secret=secret.get_secret_value() if secret else "",
            process_before_response=True,
            attaching_conversation_kwargs_enabled=False,
        )

        @app.use
        def set_context_client(context: BoltContext, next: Callable[[], None]) -> None:
            context["client"] = self.client
            next()

        @app.error
        def log_listener_error(error: Exception) -> None:
            if isinstance(error, WriteNotCommittedError):
                log.warning("an event was not stored in time; Slack will resend it")
            else:
                log.error("a listener failed", exc_info=error)

        return app
