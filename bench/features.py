"""Latency of every feature through every entry point, on the sample and a large knowledge base.

No API keys are set, so answers are extractive and the times cover only aem-kb and the local model.
"""

import argparse
import itertools
import shutil
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from playwright.sync_api import Page, sync_playwright

from bench import usage_report
from bench.search import corpora, scale
from bench.statistics import measure_seconds
from bot.web.auth import build_sign_in_url
from kb.app import Application
from kb.helpdesk.gaps import BACKGROUND_CLUSTERING_BATCH_SIZE
from tests.fakes.slack import FakeSlack
from tests.support import wait_until
from tests.support.environment import (
    API_TOKEN,
    ApplicationProcess,
    TestEnvironment,
)

LOGGED_QUESTION_COUNT = 100_000
PAGE_PATH = "/content/site/en/home"
SAMPLE_LOG = "*ERROR* [qtp-1] org.apache.sling.Saver OakAccess0000: Access denied\n" * 200

Features = dict[str, Callable[[], object]]

_questions = (
    f"How do I {verb} a {noun}?"
    for noun, verb in itertools.product(
        ["page", "workflow", "package", "template", "asset", "form", "launch", "tag"],
        ["publish", "move", "delete", "copy", "lock", "restore", "translate", "debug", "rename"],
    )
)
# Each call returns another question, so that no answer comes from the cache.
get_next_question = partial(next, itertools.cycle(_questions))


def build_slack_features(slack: FakeSlack) -> Features:
    ana, channel = slack.add_user("Ana", is_admin=True), slack.add_channel("help")

    def send_command(text: str) -> Any:
        message_count = len(ana.list_visible_messages(channel))
        ana.run_command(channel, text)
        return slack.wait_until(
            lambda: [
                reply
                for reply in ana.list_visible_messages(channel)[message_count:]
                if reply.blocks
            ]
        )

    def send_mention(text: str) -> Any:
        question = ana.mention_bot(channel, text)
        return slack.wait_until(lambda: ana.list_visible_messages(channel, question))[0]

    def rerun_question() -> None:
        reply = send_mention(get_next_question())
        ana.click(reply, "mode_sql")
        slack.wait_until(lambda: "mode_hybrid" in reply.action_ids)

    def open_home() -> None:
        curator = slack.add_user("Curator", is_admin=True)
        curator.open_home()
        slack.wait_until(lambda: curator.home)

    return {
        "mention": lambda: send_mention(get_next_question()),
        "mention, cached": lambda: send_mention("How do I create a page?"),
        "mention with a 200-line log": lambda: send_mention(f"{get_next_question()}\n{SAMPLE_LOG}"),
        "mention and a mode button": rerun_question,
        "/aem": lambda: send_command(get_next_question()),
        "/aem search": lambda: send_command("search dispatcher cache"),
        "/aem owner": lambda: send_command(f"owner {PAGE_PATH}"),
        "/aem error": lambda: send_command("error 404"),
        "a curator's App Home": open_home,
    }


def build_http_features(server: ApplicationProcess) -> Features:
    routes = ["/documents", "/documents?text=cache", "/documents/1", "/categories", "/sources"]
    routes += [f"/owners?path={PAGE_PATH}", "/errors?code=404", "/jobs", "/report", "/healthz"]
    return {
        "/ask": lambda: server.call_api("/ask", {"question": get_next_question()}),
        "/retrieve": lambda: server.call_api("/retrieve", {"query": get_next_question()}),
        "/retrieve, a phrase": lambda: server.call_api("/retrieve", {"query": '"the page"'}),
        "/retrieve, typos": lambda: server.call_api("/retrieve", {"query": "dispacher cahce"}),
        **{route: partial(server.call_api, route) for route in routes},
    }


def build_page_features(page: Page, url: str) -> Features:
    def open_view(view: str, selector: str) -> None:
        page.goto("about:blank")
        page.goto(f"{url}/#/{view}")
        page.locator(selector).first.wait_for()

    def ask_question() -> None:
        open_view("ask", "textarea")
        page.locator("textarea").fill(get_next_question())
        page.keyboard.press("Enter")
        page.locator(".answer .badge.warn").wait_for()  # a quotation, or no answer
        page.get_by_text("Why these sources?").click()
        page.locator(".passage").first.wait_for()

    page.goto(build_sign_in_url(url, API_TOKEN))
    page.locator("textarea").wait_for()
    return {
        "open and ask": ask_question,
        "open Knowledge": partial(open_view, "knowledge", "a[href^='#/knowledge/']"),
        "open Insights": partial(open_view, "insights", ".chart"),
    }


def build_terminal_features(environment: TestEnvironment, app: Application) -> Features:
    def run_command(*arguments: str) -> None:
        process = environment.start_process(app, *arguments)
        assert process.wait() == 0, process.log_path.read_text()

    commands = [("owner", PAGE_PATH), ("error", "404"), ("list",), ("jobs",), ("report",)]
    return {
        "ask": lambda: run_command("ask", get_next_question()),
        "search": lambda: run_command("search", get_next_question()),
        **{arguments[0]: partial(run_command, *arguments) for arguments in commands},
    }


def measure_features(
    environment: TestEnvironment, data_directory: Path | None
) -> Iterator[tuple[str, float]]:
    with FakeSlack() as slack, sync_playwright() as playwright:
        app = environment.create_application(**slack.settings)
        app.sample_data.load()
        if data_directory:
            scale.index_copies(app, corpora.load_aem_corpus(data_directory).documents)
            usage_report.fill_question_log(app, LOGGED_QUESTION_COUNT)
            while app.gaps.cluster_new_questions(BACKGROUND_CLUSTERING_BATCH_SIZE):
                pass
        server = environment.start_server(app)
        wait_until(lambda: slack.sockets.connections)
        time.sleep(2)  # for the periodic tasks of a first start
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        features_by_entry_point = {
            "Slack": build_slack_features(slack),
            "HTTP": build_http_features(server),
            "Page": build_page_features(browser.new_page(), server.url),
            "Terminal": build_terminal_features(environment, app),
        }
        for entry_point, features in features_by_entry_point.items():
            for name, run_feature in features.items():
                run_count = 3 if entry_point == "Terminal" else 7
                yield (
                    f"{entry_point}: {name}",
                    statistics.median(measure_seconds(run_feature) for _ in range(run_count)),
                )
        server.stop()


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.features", description=__doc__)
    parser.add_argument(
        "data",
        type=Path,
        nargs="?",
        help="the directory that contains aem-docs; omit it to measure only the sample",
    )
    data_directory = parser.parse_args().data
    medians = defaultdict(list)
    with TestEnvironment() as environment:
        for directory in dict.fromkeys([None, data_directory]):
            for name, seconds in measure_features(environment, directory):
                medians[name].append(f"{seconds * 1000:10,.0f}")
    print(f"{'Median ms':48}{'sample':>10}{'large':>10}")
    for name, cells in medians.items():
        print(f"{name:48}{''.join(cells)}")


if __name__ == "__main__":
    main()
