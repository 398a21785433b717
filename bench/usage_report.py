"""Latency of the report, App Home and erasure over a synthetic question log.

Usage: python -m bench.usage_report [QUESTION_COUNT]
"""

import itertools
import sys
import time

from sqlalchemy import text

from bench.statistics import format_percentiles, measure_seconds
from bot.slack.app import SlackBot
from kb.app import Application
from kb.helpdesk.gaps import BACKGROUND_CLUSTERING_BATCH_SIZE
from tests.fakes.slack import FakeSlack
from tests.support.environment import TestEnvironment

_PREFIXES = "How do I,Why can't I,Who may,Where do we,Is there a way to,What breaks if I"
_VERBS = "publish move delete translate lock tag schedule restore copy export approve rename"
_NOUNS = "page asset form fragment template workflow package launch sitemap video redirect report"
_LOCATIONS = "staging,the German site,the intranet,Cloud Service,the shop,the blog,a live copy"

# Over 89 days: a third private, one in seven unanswered, one in ten rated. A few texts are
# frequent. An unanswered text stays unanswered, so it never leaves the gaps.
_INSERT_QUESTIONS = """
    SELECT setseed(0.5);
    INSERT INTO questions (id, entry_point, user_id, channel_id, message_ts, private, text, answer,
                           outcome, cached, model_calls, cost, created_at, answered_at)
    SELECT gen_random_uuid(), 'mention', 'U' || n % 2000, 'C' || n % 50, n, n % 3 = 0,
           (:texts)[1 + text_index],
           jsonb_build_object('answer', repeat(md5(n::text), 25), 'mode', 'hybrid', 'weight', 0.7,
               'outcome', 'answered', 'sources', jsonb_build_array(jsonb_build_object(
                   'title', 'A guide', 'source', 'guide.md', 'guide_id', 1 + text_index % 30))),
           CASE WHEN text_index % 7 = 3 THEN 'no_answer' ELSE 'answered' END,
           n % 4 = 0, 1, 0.0004, asked_at, asked_at + random() * interval '4 s'
    FROM (
        SELECT n, floor(random() ^ 3 * :text_count)::int AS text_index,
               now() - (1 - n / CAST(:count AS float)) * interval '89 days' AS asked_at
        FROM generate_series(1, :count) AS n
    ) AS generated_rows;
    INSERT INTO ratings (question_id, user_id, helpful, rated_at)
    SELECT id, user_id, random() < 0.7, answered_at FROM questions WHERE random() < 0.1;
"""


def fill_question_log(app: Application, question_count: int) -> None:
    parts = _PREFIXES.split(","), _VERBS.split(), _NOUNS.split(), _LOCATIONS.split(",")
    texts = ["{} {} a {} on {}?".format(*words) for words in itertools.product(*parts)]
    with app.database.transaction() as connection:
        connection.execute(
            text(_INSERT_QUESTIONS),
            {"texts": texts, "text_count": len(texts), "count": question_count},
        )
    with app.database.connect() as connection:
        connection.execute(text("VACUUM ANALYZE"))


def measure_home_latency(app: Application, slack: FakeSlack) -> list[float]:
    slack.set_http_targets(SlackBot(app).dispatch)
    seconds = []
    for number in range(10):
        curator = slack.add_user(f"Curator {number}", is_admin=True)
        started_at = time.perf_counter()
        curator.open_home()
        assert "Write the guide" in slack.wait_until(lambda: curator.home).buttons  # noqa: B023
        seconds.append(time.perf_counter() - started_at)
    return seconds


def main(question_count: int) -> None:
    with TestEnvironment() as environment, FakeSlack() as slack:
        app = environment.create_application(**slack.http_settings)
        app.sample_data.load()
        fill_question_log(app, question_count)
        print(f"{question_count:,} questions")
        print(
            "report, 30 days, none clustered yet:",
            format_percentiles([measure_seconds(app.reports.build_report) for _ in range(3)]),
        )
        started_at = time.perf_counter()
        while app.gaps.cluster_new_questions(BACKGROUND_CLUSTERING_BATCH_SIZE):
            pass
        print(
            f"clustering the remainder, in the background: {time.perf_counter() - started_at:.1f} s"
        )
        for days in (30, 90):
            print(
                f"report, {days} days:",
                format_percentiles(
                    [measure_seconds(app.reports.build_report, days) for _ in range(10)]
                ),
            )
        print("a curator's App Home:", format_percentiles(measure_home_latency(app, slack)))
        command_seconds = [
            measure_seconds(lambda: environment.start_process(app, "report").wait())
            for _ in range(3)
        ]
        print("aem-kb report:", format_percentiles(command_seconds))
        deletion_seconds = [
            measure_seconds(app.retention.erase_message, "C1", str(1 + 50 * n)) for n in range(10)
        ]
        print("erasing a deleted message:", format_percentiles(deletion_seconds))
        print(
            "erasing a user:",
            format_percentiles(
                [measure_seconds(app.retention.erase_user, f"U{n}") for n in range(10)]
            ),
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
