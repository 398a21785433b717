"""Latency as a function of the size of a paste and of the page tree."""

import random
import statistics
from contextlib import suppress

from bench.aem import log_samples
from bench.statistics import measure_seconds
from kb.aem.errors.input_parser import parse_input
from kb.core.errors import InvalidInputError
from kb.core.masking import mask
from kb.import_export.tables import import_owners
from tests.fakes.aem import FakeAem
from tests.support.environment import TestEnvironment

MB = 1_000_000
# Inputs that would cause catastrophic backtracking in an unbounded pattern.
PATHOLOGICAL_INPUTS = [
    *["a", "a.", "A", "0", " ", "\n", "[", "/", "at a.", "Caused by: ", "a.b.AException: "],
    *["*ERROR* [", "*ERROR* [a] b\n", '"GET /', "/content/", "<https://a", "404 ", "words\n"],
    *['password="', "password=", "token: a ", "://a:", " -u ", "eyJ", "cookie: a=", "Bearer "],
    *["token|", "password:", "auth=", "echo ", "_a", " ghp_", "login -a ", "secret-a:"],
]


def measure_large_pastes(excerpts: list[str]) -> None:
    rng = random.Random(0)
    errors = [log_samples.randomize_excerpt(rng.choice(excerpts), rng) for _ in range(12_000)]
    lines = log_samples.generate_log_lines(70_000, rng, warning_ratio=0.05)
    mixed_lines = rng.sample(lines + errors[:1000], len(lines) + 1000)
    print(f"\n{'Seconds':28}{'mask 10 MB':>12}{'mask, summarize 1 MB':>22}{'10 MB':>8}")
    for label, log in (("a busy error.log", mixed_lines), ("nothing but errors", errors)):
        print(_measure_row(label, "\n".join(log) + "\n"))
    rows = sorted(
        (_measure_row(f"{unit!r} repeated", unit) for unit in PATHOLOGICAL_INPUTS),
        key=lambda row: row[-8:],
    )
    print(
        *rows[-3:],
        f"  (the slowest three of {len(PATHOLOGICAL_INPUTS)} pathological inputs)",
        sep="\n",
    )


def _parse_or_reject(text: str) -> None:
    """A text that exceeds the masking deadline counts with the time until its rejection."""
    with suppress(InvalidInputError):
        parse_input(text)


def _measure_row(label: str, repeated_text: str) -> str:
    small_text, large_text = (
        (repeated_text * (size // len(repeated_text) + 1))[:size] for size in (MB, 10 * MB)
    )
    durations = [
        measure_seconds(function, text)
        for function, text in (
            (mask, large_text),
            (_parse_or_reject, small_text),
            (_parse_or_reject, large_text),
        )
    ]
    return "  {:26}{:12.2f}{:22.2f}{:8.2f}".format(label, *durations)


def measure_owner_lookups(environment: TestEnvironment) -> None:
    apps_by_size = {}
    print()
    for size in (200, 200_000):
        with FakeAem(_build_site(size)) as aem:
            app = apps_by_size[size] = environment.create_application(
                **aem.settings, aem_owner_property="owner"
            )
            first_seconds, second_seconds = (measure_seconds(app.aem_sync.run) for _ in range(2))
            print(
                f"Sync of {size:,} pages from the fake AEM: {first_seconds:.1f} s, "
                f"then {second_seconds:.1f} s unchanged; {len(aem.requests) // 2} requests each"
            )
        sheet = _build_pattern_sheet(size)
        seconds = measure_seconds(import_owners, app.database, app.settings, "owners.csv", sheet)
        print(f"Import of {size:,} rows with wildcards: {seconds:.1f} s")
    print(f"\n{'Owner lookup, median ms':28}{'200':>8}{'200,000':>10}{'ratio':>8}")
    for label, build_url in {
        "own owner": lambda page: f"https://author.example.com/editor.html{page}.html",
        "inherited, page unknown": lambda page: f"{page}/new-page",
        "mistyped site": lambda page: page.replace("site", "stie"),
        "vanity path": lambda page: f"/go-{page.rpartition('-')[2]}",
        "wildcard": lambda page: page.replace("/site/", "/shop/de/") + "/specs",
        "title": lambda page: f"who owns the Page {page.rpartition('-')[2]} page?",
        "name in a sheet": lambda page: f"Offer {page.rpartition('-')[2]}",
    }.items():
        durations: dict[int, list[float]] = {size: [] for size in apps_by_size}
        for seed in range(300):
            for size, app in apps_by_size.items():
                page = _build_page_path(random.Random(seed).randrange(size))
                durations[size].append(
                    measure_seconds(app.owners.find_owner, build_url(page)) * 1000
                )
        small_ms, large_ms = map(statistics.median, durations.values())
        print(f"  {label:26}{small_ms:8.2f}{large_ms:10.2f}{large_ms / small_ms:8.2f}")


def _build_site(page_count: int) -> dict[str, dict[str, str]]:
    return {
        _build_page_path(index): {
            "jcr:title": f"Page {index}",
            "owner": f"Person {index % 500}",
            "sling:vanityPath": f"/go-{index}",
        }
        for index in range(page_count)
    }


def _build_pattern_sheet(row_count: int) -> bytes:
    """Every row has a wildcard, and all share their first and last segments."""
    rows = (
        f"{_build_page_path(index).replace('/site/', '/shop/*/')}/specs,"
        f"Person {index % 500},Offer {index},Person {index % 499}"
        for index in range(row_count)
    )
    return "\n".join(["Path,Owner,Section,Backup", *rows]).encode()


def _build_page_path(page_index: int) -> str:
    return (
        f"/content/site/market-{page_index % 20}/section-{page_index // 20 % 50}/page-{page_index}"
    )
