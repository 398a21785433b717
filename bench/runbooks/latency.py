"""The time that the search for error guides adds to a question whose embedding is cached."""

import random
from functools import partial
from statistics import median, quantiles
from timeit import repeat, timeit

from sqlalchemy import text

from bench.runbooks.quality import CASES, build_runbook_rows
from kb.aem.errors.storage import EmbeddedErrorGuides, write_error_guides
from tests.support.environment import TestEnvironment

GUIDE_COUNTS = (50, 5000)
EDIT_GUIDE = text("UPDATE error_guides SET solution = solution || '.' WHERE reference = 'RB-0'")


def run_benchmark(environment: TestEnvironment) -> None:
    app = environment.create_application()
    service = app.error_guides
    templates, embedder = service.embed_error_guides(build_runbook_rows())
    questions = [question for runbook in CASES["runbooks"] for question in runbook["questions"]]
    questions += CASES["ordinary_questions"]
    generator = random.Random(0)
    for guide_count in GUIDE_COUNTS:
        # Copies share their terms, which makes every postings list long.
        rows = [
            templates[number % len(templates)]
            | {"reference": f"RB-{number}", "applies_to": generator.choice(["", "6.5", "Cloud"])}
            | {"id": number + 1_000_000}
            for number in range(guide_count)
        ]
        with app.database.transaction() as connection:
            write_error_guides(connection, EmbeddedErrorGuides(rows, embedder))
        search = partial(service.search_error_guides, questions[0])
        load_seconds = timeit(search, number=1)
        with app.database.transaction() as connection:
            connection.execute(EDIT_GUIDE)
        reload_seconds = timeit(search, number=1)
        # The fastest of several runs excludes the embedding, and other processes' time.
        milliseconds = [
            1000 * min(repeat(partial(service.search_error_guides, question), number=1, repeat=10))
            for question in questions
        ]
        print(
            f"{guide_count:5,} error guides: median {median(milliseconds):.2f} ms, "
            f"p95 {quantiles(milliseconds, n=20)[-1]:.2f} ms; "
            f"first search {load_seconds:.2f} s, and after an edit {reload_seconds:.2f} s"
        )
