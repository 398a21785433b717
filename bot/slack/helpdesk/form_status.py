"""The status of a submitted form whose handler is still running at the acknowledgement.

The form keeps its input blocks throughout, since Slack then preserves their values.
"""

from slack_bolt import Ack

from bot.slack.rendering.modals import FieldError, View, build_plain_section
from kb.core.i18n import N_, _

PENDING_FORM = "desk_pending_form"
_STATUS_BLOCK_ID = "form_status"
_PENDING_MESSAGE = N_("Working on it. The result will appear here.")
_FORM_FIELDS = ("type", "title", "submit", "close", "callback_id", "private_metadata")


def build_pending_form(form: View) -> View:
    return _set_status(form, _(_PENDING_MESSAGE)) | {"callback_id": PENDING_FORM}


def build_failed_form(form: View, error: Exception, message: str) -> View:
    """Only an acknowledgement can attach an error to an input, so this names the input instead."""
    field = error.field if isinstance(error, FieldError) else None
    labels = [block["label"]["text"] for block in form["blocks"] if block["block_id"] == field]
    return _set_status(form, ": ".join([*labels, message]))


def reject_resubmission(ack: Ack, view: View) -> None:
    first_input = next(block for block in view["blocks"] if block["type"] == "input")
    ack(response_action="errors", errors={first_input["block_id"]: _(_PENDING_MESSAGE)})


def _set_status(form: View, status: str) -> View:
    blocks = [block for block in form["blocks"] if block["block_id"] != _STATUS_BLOCK_ID]
    fields = {name: form[name] for name in _FORM_FIELDS if form.get(name)}
    return fields | {
        "blocks": [build_plain_section(status) | {"block_id": _STATUS_BLOCK_ID}, *blocks]
    }
