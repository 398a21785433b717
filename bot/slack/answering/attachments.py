"""The context of a question: forwarded messages, files, and the preceding thread."""

from collections.abc import Iterable, Sequence
from typing import Self

from pydantic import BaseModel, Field

from bot.slack.api.conversations import Payload, ThreadMessage, extract_attachment_texts
from kb.answer.question_log import StoredQuestion
from kb.answer.types import Message
from kb.core.masking import mask
from kb.core.text import sanitize_text

_FILE_FIELDS = ("id", "name", "mimetype", "size", "url_private_download")


class QuestionAttachments(BaseModel, validate_by_name=True, serialize_by_alias=True):
    """Stored as JSON with the question, so that any process can answer it.

    The aliases are the keys in the stored JSON, and must not change.
    """

    forwarded: list[str] = []  # masked
    files: list[Payload] = []
    # The kinds of secret that were masked.
    secret_kinds: list[str] = Field(
        default=[], validation_alias="secrets", serialization_alias="secrets"
    )
    # The event's `is_ext_shared_channel` flag, if it had one.
    event_is_ext_shared: bool | None = Field(
        default=None, validation_alias="said_shared", serialization_alias="said_shared"
    )
    has_bot_id: bool = False  # posted by a bot, or by a user through an app

    @classmethod
    def from_question(cls, question: StoredQuestion) -> Self:
        return cls.model_validate(question.attachments or {})

    def mask_text(self, text: str) -> str:
        """Return `text` sanitized and masked, and record the kinds of secret that it contained.

        The listener cannot leave this to `AnswerService`, because it stores the question first.
        The service masks every request regardless, so that no caller can bypass masking.
        """
        text, kinds = mask(sanitize_text(text))
        self.add_secret_kinds(kinds)
        return text

    def add_secret_kinds(self, kinds: Iterable[str]) -> None:
        self.secret_kinds += [kind for kind in kinds if kind not in self.secret_kinds]

    def add_message(self, message: Payload) -> None:
        """Add the forwarded messages and the files of `message`."""
        self.forwarded += map(self.mask_text, extract_attachment_texts(message))
        forwarded_messages = message.get("attachments") or ()
        for source_message in (message, *forwarded_messages):
            self.files += map(_get_storable_fields, source_message.get("files") or ())


def _get_storable_fields(file: Payload) -> Payload:
    """Keep only the id if the name has a NUL or a secret, since the URL repeats the name."""
    fields = {name: file[name] for name in _FILE_FIELDS if file.get(name)}
    file_name, url = str(fields.get("name", "")), str(fields.get("url_private_download", ""))
    if mask(sanitize_text(file_name)).text != file_name or sanitize_text(url) != url:
        return {"id": file.get("id")}
    return fields


def build_conversation(
    thread: Sequence[ThreadMessage], user_id: str | None, bot_user_id: str
) -> tuple[Message, ...]:
    """Convert `thread`, labelling authors by role, because each name would cost an API call."""
    roles = {user_id: "the asker", bot_user_id: "assistant"}
    return tuple(
        Message(roles.get(message.user_id, "an app" if message.bot_id else "a colleague"), text)
        for message in thread
        if (text := message.text.replace(f"@{bot_user_id}", "").strip())
    )
