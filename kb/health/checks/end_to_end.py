"""A live check that asks one question through `AnswerService`."""

from collections.abc import Iterator

from kb.answer.cache import AnswerCache
from kb.answer.request import AnswerRequest
from kb.answer.service import AnswerService
from kb.core.identity import ANONYMOUS
from kb.documents import catalog
from kb.health.results import Check, CheckResult
from kb.storage.database import Database

QUESTION = Check("Question, live")


def check_end_to_end(
    database: Database, answers: AnswerService, answer_cache: AnswerCache
) -> Iterator[CheckResult]:
    """Ask about a stored guide, so that any knowledge base contains the answer."""
    with database.connect() as connection:
        title = catalog.find_first_title(connection)
    if title is None:
        yield QUESTION.report_off("There is no guide to ask about.", "Add one, and run this again.")
        return

    request = AnswerRequest(f"What does our guide say about {title}?", parse_options=False)
    answer = answers.answer_question(request, ANONYMOUS)
    if answer.cached:
        answer_cache.invalidate_answer(answer)
        answer = answers.answer_question(request, ANONYMOUS)

    question, notes = f"“{request.text}”", " ".join(answer.notes)
    expected = "answered" if answers.agent else "quoted"
    # The fallback's outcome is also "no_answer" if it finds nothing to quote.
    has_claude_failed = answers.agent and not answer.usage.output_tokens
    if answer.outcome == expected and answer.sources:
        cost = "an unknown cost" if answer.usage.cost is None else f"${answer.usage.cost:.4f}"
        yield QUESTION.report_ok(
            f"{question} was {expected} from “{answer.sources[0].title}” "
            f"in {answer.seconds:.1f} s for {cost}."
        )
    elif answer.outcome in ("quoted", "failed") or has_claude_failed:
        remediation = "Fix the problems above, or check AEM_KB_CALLS_PER_DAY, and run this again."
        yield QUESTION.report_problem(
            f"{question} got no answer from Claude. {notes or answer.answer}", remediation
        )
    else:
        remediation = "See what is found for it with `aem-kb search`."
        yield QUESTION.report_warning(
            f"{question} got no answer with a source. {notes}".strip(), remediation
        )
