"""The command `ask`."""

from typing import TYPE_CHECKING, Annotated

import typer
from rich.text import Text

from bot.cli.context import JsonFlag, open_application
from bot.cli.output import print_json, print_text, stdout_console
from bot.cli.prompts import read_standard_input
from kb.core.editions import EDITION_NAMES
from kb.core.text import strip_control_characters

if TYPE_CHECKING:
    from rich.markdown import Markdown

    from kb.answer.service import AnswerService
    from kb.answer.types import Answer

commands = typer.Typer()


@commands.command("ask", context_settings={"ignore_unknown_options": True})
def ask_question(
    text: Annotated[
        list[str],
        typer.Argument(help="A question, with options as for /aem. `-` reads standard input."),
    ],
    as_json: JsonFlag = False,
) -> None:
    """Answer a question, with sources."""
    from kb.answer.preparation import MAX_QUESTION_CHARACTERS

    # One character above the limit is enough for the service to reject the question.
    question = read_standard_input(MAX_QUESTION_CHARACTERS + 1) if text == ["-"] else " ".join(text)
    is_live = stdout_console.is_terminal and not as_json
    answer = answer_question(open_application().answers, question, is_live=is_live)
    if as_json:
        print_json(answer.serialize_public_fields())
    else:
        print_answer(answer)
    raise typer.Exit(int(answer.outcome == "failed"))


def answer_question(answers: "AnswerService", question: str, *, is_live: bool) -> "Answer":
    """Answer `question`. If `is_live` is true, the text is shown while it streams, then cleared."""
    from rich.live import Live

    from kb.answer.request import AnswerRequest
    from kb.answer.types import ProgressEvent, StatusEvent, TextDeltaEvent
    from kb.core.identity import ANONYMOUS

    request = AnswerRequest(question, entry_point="terminal")
    if not is_live:
        return answers.answer_question(request, ANONYMOUS)
    streamed_text = ""

    def show_event(event: ProgressEvent) -> None:
        nonlocal streamed_text
        streamed_text = streamed_text + event.text if isinstance(event, TextDeltaEvent) else ""
        status = Text(event.text if isinstance(event, StatusEvent) else "", "dim")
        display.update(Text(strip_control_characters(streamed_text)) if streamed_text else status)

    with Live(Text("Searching…", "dim"), console=stdout_console, transient=True) as display:
        return answers.answer_question(request, ANONYMOUS, show_event)


def print_answer(answer: "Answer") -> None:
    if stdout_console.is_terminal:
        stdout_console.print(_render_markdown(strip_control_characters(answer.answer)))
    else:
        print(strip_control_characters(answer.answer))
    if answer.sources:
        print_text("\nSources", "bold")
    for number, source in enumerate(answer.sources, 1):
        line = Text(f"[{number}] {strip_control_characters(source.title)}")
        if (location := source.url or source.source) not in source.title:
            line.append(f"  {strip_control_characters(location)}", "dim")
        stdout_console.print(line, soft_wrap=True)
    cache_status = "cached" if answer.cached else "not cached"
    footer = [f"mode {answer.mode} · weight {answer.weight:g} · {cache_status}"]
    if answer.edition:
        footer.append(f"For {EDITION_NAMES[answer.edition]}. {answer.edition_reason or ''}".strip())
    footer += answer.notes
    if answer.masked:
        footer.append(f"Masked before use: {', '.join(answer.masked)}.")
    print_text("\n" + "\n".join(footer), "dim")


def _render_markdown(text: str) -> "Markdown":
    from markdown_it import MarkdownIt
    from rich.markdown import Markdown

    # Rich's parser treats a placeholder such as <section> as HTML, and omits it.
    markdown = Markdown("", hyperlinks=False)
    markdown.parsed = MarkdownIt("js-default").parse(text)
    return markdown
