"""The commands `search` and `reindex`."""

from typing import TYPE_CHECKING, Annotated

import typer
from rich.text import Text

from bot.cli.context import JsonFlag, open_application
from bot.cli.output import print_json, print_text, stdout_console
from bot.cli.prompts import YesFlag, confirm_write_target, read_standard_input, show_progress
from kb.core.editions import EDITION_NAMES
from kb.core.text import strip_control_characters

if TYPE_CHECKING:
    from kb.search.types import Hit

commands = typer.Typer()

_MAX_EXCERPT_CHARACTERS = 320


@commands.command("search", context_settings={"ignore_unknown_options": True})
def search_guides(
    text: Annotated[
        list[str],
        typer.Argument(
            help="A query or a log, with options as for /aem. `-` reads standard input."
        ),
    ],
    as_json: JsonFlag = False,
) -> None:
    """Show the best passages with their scores."""
    from kb.aem.errors.input_parser import MAX_PASTE_CHARS, build_search_query

    search = open_application().search
    query, options = search.parse_query(" ".join(text))
    if query == "-":
        query = read_standard_input(MAX_PASTE_CHARS)
    results = search.search(build_search_query(query), options)
    notes = list(results.notes)
    if options.mode == "sql" and options.weight is not None:
        notes.append("mode:sql ignores the weight.")
    if as_json:
        print_json({"results": results.hits, "weight": results.weight, "notes": notes})
        return
    for rank, hit in enumerate(results.hits, start=1):
        _print_hit(rank, hit)
    if not results.hits:
        print_text("Nothing matches.")
    summary = f"mode:{options.mode} weight:{results.weight:g} fusion:{options.fusion}"
    if options.edition:
        summary += f" edition:{options.edition}"
    print_text("\n".join([*notes, summary]), "dim")


def _print_hit(rank: int, hit: "Hit") -> None:
    from rich.padding import Padding

    from kb.search.keyword.tokenizer import find_match_spans

    headings = dict.fromkeys(filter(None, [hit.title, *hit.heading_path, hit.page_label]))
    excerpt = Text(strip_control_characters(" ".join(hit.text[slice(*hit.match)].split())))
    for start, end in find_match_spans(excerpt.plain, hit.matched_terms):
        excerpt.stylize("bold yellow", start, end)
    excerpt.truncate(_MAX_EXCERPT_CHARACTERS, overflow="ellipsis")
    explanation = (
        f"score {hit.score:.4f}  keyword {hit.keyword_score:.2f}  semantic {hit.semantic_score:.2f}"
    )
    if hit.rerank_score is not None:
        explanation += f"  rerank {hit.rerank_score:.2f}"
    if hit.is_promoted:
        explanation += "  promoted"
    if hit.matched_terms:
        explanation += f"  {'exact, ' if hit.exact else ''}matched: {', '.join(hit.matched_terms)}"
    print_text(f"{rank}. {' > '.join(headings)}", "bold")
    print_text(f"   {hit.url or hit.source}", "dim")
    print_text(f"   {_format_labels(hit)}", "dim")
    print_text(f"   {explanation}", "cyan")
    stdout_console.print(Padding(excerpt, (0, 0, 1, 3), expand=False))


def _format_labels(hit: "Hit") -> str:
    labels: list[str] = [hit.authority]
    if hit.edition:
        labels.append(EDITION_NAMES[hit.edition])
    dates = {"updated": hit.modified_at, "verified": hit.verified_at}
    return ", ".join(labels + [f"{name} {date:%Y-%m-%d}" for name, date in dates.items() if date])


@commands.command("reindex")
def reindex_embeddings(
    model: Annotated[
        str | None,
        typer.Option(
            help="`local`, `multilingual`, a Voyage model, or a sentence-transformers ONNX model: "
            "OWNER/NAME on Hugging Face, or a directory. Default: Voyage's if its key is set."
        ),
    ] = None,
    allow_truncation: Annotated[
        bool,
        typer.Option("--truncate", help="Use the first 512 dimensions of a Matryoshka model."),
    ] = False,
    yes: YesFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Switch to another embedding model.

    Search stays available meanwhile. After an interruption, run the command again to resume.
    """
    app = open_application()
    model = app.embedders.resolve_model(model, allow_truncation=allow_truncation)
    confirm_write_target(app.database, app.embedders, assume_yes=yes, model=model)
    with show_progress("Embedding") as update_progress:
        result = app.reindexer.reindex_embeddings(model, update_progress)
    if as_json:
        print_json(result)
    elif result.previous_model is None:
        print_text("The knowledge base is empty, so there is nothing to re-embed.")
        if app.embedders.get_recorded_model() == model:
            print_text(f"New documents will use {model}.")
    elif result.previous_model == model:
        print_text(f"The knowledge base already uses {model}.")
    else:
        print_text(
            f"Moved {result.chunks:,} chunks and {result.error_guides:,} error guides "
            f"from {result.previous_model} to {model}."
        )
