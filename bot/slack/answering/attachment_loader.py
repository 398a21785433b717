"""Loading of a question's files, within size limits per question and per process."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from bot.slack.api import files
from bot.slack.api.client import SlackClient
from bot.slack.api.conversations import Payload
from kb.answer.types import Attachment, Image
from kb.core.errors import ApplicationError, InvalidInputError
from kb.core.i18n import N_, _
from kb.core.limits import SlackLimits
from kb.core.masking import mask
from kb.core.text import sanitize_text
from kb.parsers import ParseFailure, is_supported_file
from kb.parsers.encoding import decode_text
from kb.parsers.sandbox.pool import ParserPool

_CAPACITY_TIMEOUT_SECONDS = 180.0
_MAX_FILES = 5
_MAX_IMAGE_BYTES = 3_750_000  # Claude accepts 5 MB after base64 encoding
_PARSE_TIMEOUT_SECONDS = 20
_OVER_LIMIT_MESSAGE = N_("I read at most 10 MB of text for one question. Ask about it separately.")
_NO_CAPACITY_MESSAGE = N_("I am reading too many other files. Ask again in a few minutes.")
_RAW_TEXT_EXTENSIONS = (".log", ".txt")  # a parser would escape a log's *ERROR* as Markdown
# Detected from the content, because Claude rejects a request that declares the wrong media type.
_MEDIA_TYPES_BY_SIGNATURE: dict[
    bytes, Literal["image/png", "image/jpeg", "image/gif", "image/webp"]
] = {
    b"\x89PNG": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF8": "image/gif",
    b"RIFF": "image/webp",
}


@dataclass
class LoadedAttachments:
    attachments: list[Attachment] = field(default_factory=list)
    images: list[Image] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # one for each file that could not be read

    def add_error(self, file_name: str, reason: str) -> None:
        note = _("I could not read {file_name}. {reason}").format(
            file_name=file_name, reason=reason
        )
        self.notes.append(mask(sanitize_text(note)).text)


@dataclass
class _ByteSemaphore:
    """Limits the total size of the files that the answers in progress keep in memory."""

    max_bytes: int
    _byte_count: int = 0
    _condition: threading.Condition = field(default_factory=threading.Condition)

    @contextmanager
    def acquire_bytes(self, byte_count: int) -> Iterator[bool]:
        """Wait for capacity. Yield False if there is none after `_CAPACITY_TIMEOUT_SECONDS`."""
        byte_count = min(byte_count, self.max_bytes)  # a larger question runs alone
        with self._condition:
            has_capacity = self._condition.wait_for(
                lambda: self._byte_count + byte_count <= self.max_bytes, _CAPACITY_TIMEOUT_SECONDS
            )
            acquired_bytes = byte_count if has_capacity else 0
            self._byte_count += acquired_bytes
        try:
            yield has_capacity
        finally:
            with self._condition:
                self._byte_count -= acquired_bytes
                self._condition.notify_all()


class AttachmentLoader:
    """Downloads and parses files. All answers in progress share one loader and its memory limit."""

    def __init__(
        self,
        client: SlackClient,
        parser_pool: ParserPool,
        limits: SlackLimits,
        *,
        can_read_images: bool,
    ) -> None:
        self._client, self._parser_pool = client, parser_pool
        self._can_read_images = can_read_images
        self._max_text_bytes = limits.max_attachment_text_bytes
        self._semaphore = _ByteSemaphore(limits.max_attachment_bytes_in_progress)

    @contextmanager
    def load_files(self, candidates: Sequence[Payload]) -> Iterator[LoadedAttachments]:
        """Read the `candidates` that fit the limits, in order, and add a note for each other one.

        The files count against the memory limit until the block exits.
        """
        loaded = LoadedAttachments()
        selected = self._select_files(candidates, loaded)
        text_bytes = sum(self._get_size(file) for file in selected if not _is_image(file))
        image_bytes = sum(self._get_size(file) for file in selected if _is_image(file))
        byte_count = min(text_bytes, self._max_text_bytes) + image_bytes
        with self._semaphore.acquire_bytes(byte_count) as has_capacity:
            for file in selected:
                try:
                    if not has_capacity:
                        raise InvalidInputError(_(_NO_CAPACITY_MESSAGE))
                    self._read_file(file, loaded)
                except ApplicationError as error:
                    loaded.add_error(files.get_file_name(file), str(error))
            yield loaded

    def _select_files(
        self, candidates: Sequence[Payload], loaded: LoadedAttachments
    ) -> list[Payload]:
        """Resolve the files that fit the limits, and record an error for each of the others."""
        unique_files = list({file.get("id"): file for file in candidates}.values())
        selected, text_bytes = [], 0
        for file in unique_files[:_MAX_FILES]:
            try:
                file = files.resolve_file(self._client, file)
                self._check_readable(file)
                size = 0 if _is_image(file) else file.get("size", 0)
                if text_bytes + size > self._max_text_bytes:
                    raise InvalidInputError(_(_OVER_LIMIT_MESSAGE))
            except ApplicationError as error:
                loaded.add_error(files.get_file_name(file), str(error))
            else:
                selected.append(file)
                text_bytes += size
        if omitted_names := ", ".join(map(files.get_file_name, unique_files[_MAX_FILES:])):
            loaded.add_error(
                omitted_names, _("I read {count} files at most.").format(count=_MAX_FILES)
            )
        return selected

    def _check_readable(self, file: Payload) -> None:
        if file.get("mimetype", "").startswith(("audio/", "video/")):
            raise InvalidInputError(_("I read text, documents and screenshots."))
        if _is_image(file) and not self._can_read_images:
            raise InvalidInputError(_("Reading images is turned off here. Paste the text instead."))
        files.check_size(file.get("size", 0), self._get_max_bytes(file))

    def _read_file(self, file: Payload, loaded: LoadedAttachments) -> None:
        name = files.get_file_name(file)
        data = files.download_file(self._client, file, self._get_max_bytes(file))
        if _is_image(file):
            loaded.images.append(_parse_image(data))
        elif is_supported_file(name) and not name.lower().endswith(_RAW_TEXT_EXTENSIONS):
            documents = self._parser_pool.parse_in_sandbox(name, data, _PARSE_TIMEOUT_SECONDS)
            for index, document in enumerate(documents):
                if index == _MAX_FILES:
                    raise InvalidInputError(
                        _("I read only the first {count} files in it.").format(count=_MAX_FILES)
                    )
                if isinstance(document, ParseFailure):
                    loaded.add_error(document.path, document.reason)
                else:
                    self._add_text(Attachment(document.path, document.content), loaded)
        else:  # snippets, configuration, error.log.2026-01-04
            self._add_text(Attachment(name, decode_text(data)), loaded)

    def _add_text(self, attachment: Attachment, loaded: LoadedAttachments) -> None:
        """Check the limit again, because a compressed document expands beyond its file size."""
        texts = (part.text for part in (*loaded.attachments, attachment))
        if sum(map(len, texts)) > self._max_text_bytes:
            loaded.add_error(attachment.name, _(_OVER_LIMIT_MESSAGE))
        else:
            loaded.attachments.append(attachment)

    def _get_max_bytes(self, file: Payload) -> int:
        return _MAX_IMAGE_BYTES if _is_image(file) else self._max_text_bytes

    def _get_size(self, file: Payload) -> int:
        return int(file.get("size") or self._get_max_bytes(file))


def _is_image(file: Payload) -> bool:
    return bool(file.get("mimetype", "").startswith("image/"))


def _parse_image(data: bytes) -> Image:
    for signature, media_type in _MEDIA_TYPES_BY_SIGNATURE.items():
        if data.startswith(signature):
            return Image(media_type, data)
    raise InvalidInputError(_("Send it as PNG, JPEG, GIF or WebP."))
