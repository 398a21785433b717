"""The first step of answering: the size limit and the masking of secrets."""

from dataclasses import dataclass

from kb.answer.evidence import Evidence
from kb.answer.types import Attachment, Message, Question
from kb.core.errors import InvalidInputError
from kb.core.i18n import _
from kb.core.masking import compute_cpu_deadline, mask
from kb.core.text import sanitize_text

MAX_QUESTION_CHARACTERS = 12_000_000  # a 10 MB log and the question about it


@dataclass(frozen=True)
class PreparedQuestion:
    question: Question  # masked; a large one has no texts, since `evidence` has their excerpts
    masked_kinds: tuple[str, ...]
    cache_key: str | None
    evidence: Evidence | None = None  # set only for a large question


def count_characters(question: Question) -> int:
    """Return the total length of the text, the attachments and the thread.

    Raises `InvalidInputError` if the text and the attachments exceed `MAX_QUESTION_CHARACTERS`.
    """
    character_count = len(question.text) + sum(len(file.text) for file in question.attachments)
    if character_count > MAX_QUESTION_CHARACTERS:
        raise InvalidInputError(
            _("That is more than 10 MB of text. Send the part around the error.")
        )
    return character_count + sum(len(message.text) for message in question.thread)


def mask_question(question: Question, timeout_seconds: float) -> tuple[Question, tuple[str, ...]]:
    """Return `question` with its texts masked, and the kinds of secret that were found.

    Raises `InvalidInputError` if it is empty, or if masking needs over `timeout_seconds` of CPU.
    """
    masked_kinds: dict[str, None] = {}
    cpu_deadline = compute_cpu_deadline(timeout_seconds)

    def mask_text(text: str) -> str:
        masked = mask(sanitize_text(text), cpu_deadline)
        masked_kinds.update(dict.fromkeys(masked.kinds))
        return masked.text.strip()

    question = Question(
        mask_text(question.text),
        question.options,
        thread=tuple(
            Message(mask_text(message.author), mask_text(message.text))
            for message in question.thread
        ),
        attachments=tuple(
            Attachment(mask_text(file.name), mask_text(file.text)) for file in question.attachments
        ),
        images=question.images,
        thread_state=question.thread_state,  # from the log, which is masked
    )
    if not (question.text or question.thread or question.attachments or question.images):
        raise InvalidInputError(_("There is no question. Try: How do I publish a page?"))
    return question, tuple(masked_kinds)
