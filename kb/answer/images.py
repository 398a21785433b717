"""Decides which screenshots may be sent to Claude. Only the parser process decodes them."""

import threading
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from kb.answer.evidence import Evidence
from kb.answer.types import Image
from kb.core.cancellation import POLL_INTERVAL_SECONDS, raise_if_cancelled
from kb.core.errors import ApplicationError, InvalidInputError
from kb.core.i18n import N_, _
from kb.core.limits import AnswerLimits
from kb.core.settings import Settings
from kb.llm.claude import CallContext

if TYPE_CHECKING:
    from kb.parsers.sandbox.pool import ParserPool

OCR_CONCURRENCY = 2  # each scan takes a parser process and a tesseract process
ENCODING_TIMEOUT_SECONDS = 3.0

_UNCHECKED_MESSAGE = N_("It could not be checked for secrets. Paste its text instead.")
_NO_OCR_MESSAGE = N_(
    "Checking it for secrets needs tesseract, which an admin can install. Paste its text."
)


class ImageRedactor:
    def __init__(self, parser_pool: "ParserPool", settings: Settings, limits: AnswerLimits) -> None:
        self._parser_pool = parser_pool
        self._can_send_unscanned = bool(settings.send_images)
        self._ocr_time_ratio = limits.ocr_time_ratio
        self._ocr_semaphore = threading.BoundedSemaphore(OCR_CONCURRENCY)

    def redact_images(
        self, images: Iterable[Image], evidence: Evidence, context: CallContext
    ) -> Iterator[Image]:
        """Yield the images that may be sent. Each redaction or omission adds a note."""
        now = time.monotonic()
        ocr_deadline = now + self._ocr_time_ratio * (context.deadline - now)
        for image in images:
            try:
                yield self._redact_image(image, evidence, ocr_deadline, context.cancel_event)
            except ApplicationError as error:
                evidence.add_note(_("I left out an image. {reason}").format(reason=error))

    def _redact_image(
        self,
        image: Image,
        evidence: Evidence,
        deadline: float,
        cancel_event: threading.Event | None,
    ) -> Image:
        """Raises an `ApplicationError` with the reason if `image` must not be sent."""
        from kb.answer.redaction import redact_image  # imports Pillow
        from kb.parsers.ocr import tesseract

        has_ocr = tesseract.find_tesseract() is not None
        if not (has_ocr or self._can_send_unscanned):
            raise InvalidInputError(_(_NO_OCR_MESSAGE))
        while True:
            raise_if_cancelled(cancel_event)
            if time.monotonic() > deadline:
                raise InvalidInputError(_(_UNCHECKED_MESSAGE))
            if self._ocr_semaphore.acquire(timeout=POLL_INTERVAL_SECONDS):
                break
        try:
            ocr_seconds = deadline - time.monotonic()
            timeout_seconds = round(ocr_seconds + ENCODING_TIMEOUT_SECONDS)
            result = self._parser_pool.run_in_sandbox(
                redact_image, image.data, has_ocr, ocr_seconds, timeout_seconds=timeout_seconds
            )
        finally:
            self._ocr_semaphore.release()
        if not (result.is_scanned or self._can_send_unscanned):
            raise InvalidInputError(_(_UNCHECKED_MESSAGE))
        if kinds := ", ".join(result.secret_kinds):
            evidence.add_note(
                _("I blacked out lines of an image that seem to show a secret: {kinds}.").format(
                    kinds=kinds
                )
            )
        return result.image
