"""Routing of clicks and form submissions to handlers, within Slack's acknowledgement deadline."""

import json
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from slack_bolt import Ack, App
from slack_sdk.errors import SlackApiError
from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_after_attempt

from bot.slack.api import ephemeral
from bot.slack.api.authorization import SlackUser
from bot.slack.api.client import SlackUnavailableError, get_error_code, ignore_slack_errors
from bot.slack.api.conversations import Payload
from bot.slack.api.ephemeral import ReplyTarget
from bot.slack.api.executor import AckTimer, BoundedExecutor, QueueFullError
from bot.slack.context import SlackContext
from bot.slack.helpdesk import form_status
from bot.slack.rendering.modals import FieldError, View, build_notice_modal, parse_view_state
from kb.core.errors import ApplicationError, ForbiddenError
from kb.core.i18n import _, bind_locale
from kb.helpdesk.audit_log import Curator

log = logging.getLogger(__name__)

_CLOSE_TIMEOUT_SECONDS = 2
_MAX_ATTEMPTS = 3


@dataclass(frozen=True)
class BlockAction:
    user_id: str
    value: str
    body: Payload

    @classmethod
    def from_payload(cls, body: Payload) -> "BlockAction":
        action = body.get("actions", [{}])[0]  # a shortcut has none
        return cls(body["user"]["id"], action.get("selected_option", action).get("value", ""), body)


@dataclass(frozen=True)
class ViewSubmission:
    user_id: str
    values: Payload
    private_metadata: Payload

    @property
    def opened_at(self) -> datetime:
        return datetime.fromtimestamp(self.private_metadata["opened"], UTC)

    def get_required_value(self, field: str) -> str:
        """Return the stripped value, or raise `FieldError`: Slack accepts whitespace as input."""
        if text := str(self.values[field]).strip():
            return text
        raise FieldError(field, _("This cannot be empty."))


class HelpdeskRouter:
    """Runs the help desk's handlers in the background. Each handler authorizes its user itself."""

    def __init__(self, bolt_app: App, context: SlackContext) -> None:
        self.bolt_app, self.application = bolt_app, context.application
        self.authorizer, self.client = context.authorizer, context.client
        self.closing_event = threading.Event()
        self.download_executor = BoundedExecutor("helpdesk-download", max_workers=1, max_tasks=16)
        self.task_executor = BoundedExecutor("helpdesk", max_workers=64, max_tasks=256)
        self._result_executor = BoundedExecutor("helpdesk-result", max_workers=8, max_tasks=512)
        self._ack_timer = AckTimer(context.limits.ack_timeout_seconds, max_overdue=4)
        self._ack_transit_seconds = context.limits.ack_transit_seconds
        bolt_app.view(form_status.PENDING_FORM)(form_status.reject_resubmission)

    def close(self) -> None:
        """End the tasks' waits, and give running tasks `_CLOSE_TIMEOUT_SECONDS` to finish."""
        self.closing_event.set()
        for executor in (self.download_executor, self.task_executor):
            executor.wait_until_idle(_CLOSE_TIMEOUT_SECONDS / 2)

    def is_curator(self, user: SlackUser) -> bool:
        curator_ids = {name.lower() for name in self.application.settings.curators}
        if not curator_ids:
            return user.is_admin
        return bool(curator_ids & {user.id.lower(), (user.email or "").lower()})

    def authorize_curator(self, user_id: str) -> Curator:
        """Check the user's current status with Slack. Raises `ForbiddenError`."""
        user = self.authorizer.authorize_user(user_id)
        if not self.is_curator(user):
            raise ForbiddenError(
                _("Only curators can change the knowledge base. Ask a workspace admin.")
            )
        return Curator(user.id, user.name)

    def call_with_retry(self, call: Callable[[], object]) -> None:
        """Retry an idempotent Slack call after a rate limit or a transient error."""
        Retrying(
            retry=retry_if_exception_type(SlackUnavailableError),
            wait=_get_retry_delay,
            stop=stop_after_attempt(_MAX_ATTEMPTS),
            sleep=self.closing_event.wait,  # type: ignore[arg-type]
            reraise=True,
        )(call)

    def show_modal(self, action: BlockAction, title: str, build_view: "ViewBuilder") -> None:
        """Open a placeholder modal before the trigger expires (3 s), then show `build_view`'s.

        `title` is not yet translated, because listeners are registered once for all users.
        """
        title = _(title)

        def fill_modal(view_id: str) -> None:
            try:
                view = build_view(self, action)
            except Exception as error:
                view = build_notice_modal(title, describe_error(error))
            self._update_view(view_id, view)

        placeholder = build_notice_modal(title, _("One moment…"))
        source_view = action.body.get("view") or {}
        if source_view.get("type") == "modal":
            response = self.client.views_update(view_id=source_view["id"], view=placeholder)
        else:
            response = self.client.views_open(
                trigger_id=action.body["trigger_id"], view=placeholder
            )
        view_id = response["view"]["id"]
        try:
            self.task_executor.submit(partial(fill_modal, view_id), action.body)
        except QueueFullError as error:
            self._update_view(view_id, build_notice_modal(title, str(error)))

    def create_listener(
        self, handler: Callable[[BlockAction], None]
    ) -> Callable[[Ack, Payload], None]:
        """Wrap `handler` in a Bolt listener that acknowledges in time and reports its errors."""

        def run_handler(action: BlockAction) -> None:
            try:
                handler(action)
            except Exception as error:
                self._notify_user(action, describe_error(error))

        def handle_action(ack: Ack, body: Payload) -> None:
            # If the queue is full this raises, and Slack shows the user that the click failed.
            future = self.task_executor.submit(
                partial(run_handler, BlockAction.from_payload(body)), body
            )
            self._ack_timer.wait_for_task(future)
            ack()

        return handle_action

    def register_action(self, action_id: str, title: str, build_view: "ViewBuilder") -> None:
        """Handle a button by showing the modal that `build_view` returns."""
        self.bolt_app.action(action_id)(
            self.create_listener(lambda action: self.show_modal(action, title, build_view))
        )

    def register_submission(
        self, callback_id: str, handler: "Callable[[HelpdeskRouter, ViewSubmission], View | None]"
    ) -> None:
        """Handle a form. It stays open until `handler` returns, so a failure loses no input.

        A result that is ready in time goes into the acknowledgement, a later one to `views.update`.
        """

        def handle_submission(ack: Ack, body: Payload, view: View) -> None:
            private_metadata = json.loads(view["private_metadata"])
            submission = ViewSubmission(
                body["user"]["id"], parse_view_state(view), private_metadata
            )
            try:
                future = self.task_executor.submit(partial(handler, self, submission), body)
                if not self._ack_timer.wait_for_task(future):
                    ack(response_action="update", view=form_status.build_pending_form(view))
                    self._show_result_when_done(submission.user_id, view, future)
                    return
                result_view = future.result()
            except FieldError as error:
                ack(response_action="errors", errors={error.field: str(error)})
            except Exception as error:
                notice = build_notice_modal(view["title"]["text"], describe_error(error))
                ack(response_action="push", view=notice)
            else:
                ack(response_action="update", view=result_view) if result_view else ack()

        self.bolt_app.view(callback_id)(handle_submission)

    def _show_result_when_done(self, user_id: str, form: View, future: Future[View | None]) -> None:
        # An update that overtook the acknowledgement would be overwritten by it.
        earliest_update = time.monotonic() + self._ack_transit_seconds

        @bind_locale
        def show_result() -> None:
            self.closing_event.wait(earliest_update - time.monotonic())
            title = form["title"]["text"]
            try:
                result = future.result()
            except Exception as error:
                message = describe_error(error)
                failed_form = form_status.build_failed_form(form, error, message)
                if not self._update_view(form["id"], failed_form):
                    notice = _("“{title}” failed. {reason}").format(title=title, reason=message)
                    ephemeral.notify_user(self.client, ReplyTarget(user_id, user_id), notice)
            else:
                self._update_view(form["id"], result or build_notice_modal(title, _("Saved.")))

        future.add_done_callback(
            lambda _future: self._result_executor.try_submit(show_result, form)
        )

    def _update_view(self, view_id: str, view: View) -> bool:
        """Return False if the user has closed the modal."""
        with ignore_slack_errors("not_found"):
            self.call_with_retry(lambda: self.client.views_update(view_id=view_id, view=view))
            return True
        return False

    def _notify_user(self, action: BlockAction, text: str) -> None:
        """Send an ephemeral message beside the clicked message, or else a direct message."""
        is_in_message = "container" in action.body and "channel" in action.body
        target = (
            ReplyTarget.from_block_action(action.body)
            if is_in_message
            else ReplyTarget(action.user_id, action.user_id)
        )
        ephemeral.notify_user(self.client, target, text)


ViewBuilder = Callable[[HelpdeskRouter, BlockAction], View]


def describe_error(error: Exception) -> str:
    """Return text that is safe to show to the user, and log an unexpected error."""
    if isinstance(error, ApplicationError):
        return str(error)
    log.error("a help desk action failed", exc_info=error)
    if isinstance(error, SlackApiError):
        return _("Slack refused that ({error_code}).").format(error_code=get_error_code(error))
    return _("Something went wrong on my side. Please try again.")


def _get_retry_delay(state: RetryCallState) -> float:
    error = state.outcome and state.outcome.exception()
    return error.retry_after_seconds if isinstance(error, SlackUnavailableError) else 0
