import json
import socket

import pytest
from sqlalchemy import text

from kb.core.limits import HealthLimits, Limits
from kb.documents.types import Document
from tests.fakes.aem import FakeAem
from tests.fakes.claude import (
    CitedText,
    Close,
    DropConnection,
    Hang,
    HttpError,
    Reply,
    Thinking,
    ToolCall,
    quote_first_result,
)
from tests.fakes.voyage import compute_word_vectors


@pytest.fixture
def run_doctor(cli):
    """Run `aem-kb doctor --json`, and return the results of each check as lines of text."""

    def run_command(app, *arguments):
        command_result = cli(app, "doctor", "--json", *arguments)
        report = json.loads(command_result.stdout)
        checks = {}
        for result in report["findings"]:
            assert bool(result["cure"]) == (result["status"] != "ok")
            line = "{status}: {detail} {cure}\n".format(**result)
            checks[result["check"]] = checks.get(result["check"], "") + line
        has_problem = any(result["status"] == "problem" for result in report["findings"])
        assert (command_result.exit_code, report["ok"]) == (int(has_problem), not has_problem)
        return checks

    return run_command


@pytest.fixture
def closed_port():
    """A bound port that accepts no connection."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield bound_socket.getsockname()[1]


def has_status(result, status, *fragments):
    return result.startswith(f"{status}:") and all(fragment in result for fragment in fragments)


def list_failures(checks):
    lines = "".join(checks.values()).splitlines()
    return [line for line in lines if line.startswith(("warning", "problem"))]


def add_guide(app):
    guide = {"title": "Publishing", "content": "Click Quick Publish.", "category": "Authoring"}
    list(
        app.indexer.index_documents(
            [Document(source="wiki", path="a.md", origin="folder", **guide)]
        )
    )
    return app


def build_conforming_reply(request):
    if request.blocks[0]["type"] == "image":
        return "Red."
    if "/content/probe" not in request.text:
        return quote_first_result(request)
    if request.tool_results:
        return CitedText("The Heron team.", result_index=1)
    return Reply(Thinking(), ToolCall("get_page_owner", page_path="/content/probe"))


def test_installation_without_keys_is_healthy(sample_app, cli):
    command_result = cli(sample_app, "doctor")
    assert command_result.exit_code == 0
    assert "Set ANTHROPIC_API_KEY" in command_result.stdout
    assert "Problems: 0. Warnings: 0." in command_result.stdout


def test_full_installation_is_checked_without_model_call_or_post(
    make_app, run_doctor, claude, voyage, slack
):
    admins = slack.add_channel("admins")
    app = make_app(**claude.settings | voyage.settings | slack.settings, admin_channel=admins.id)
    checks = run_doctor(add_guide(app))
    assert list_failures(checks) == []
    assert {"Database", "Migrations", "Redis", "OCR", "Slack scopes", "Slack channels"} < {*checks}
    assert (claude.call_count, slack.list_calls("chat.postMessage")) == (0, [])


class TestStorage:
    def test_unavailable_servers_do_not_prevent_other_checks(
        self, make_app, run_doctor, closed_port
    ):
        app = make_app(
            database_url=f"postgres://kb:hunter2@127.0.0.1:{closed_port}/kb",
            redis_url=f"redis://:hunter2@127.0.0.1:{closed_port}",
        )
        checks = run_doctor(app, "--live")
        assert has_status(checks["Database"], "problem", "DATABASE_URL")
        assert has_status(checks["Redis"], "problem", "REDIS_URL")
        assert has_status(checks["Embeddings"], "ok")
        assert "hunter2" not in str(checks)

    def test_outdated_schema_is_problem(self, app, run_doctor):
        with app.database.transaction() as connection:
            connection.execute(text("UPDATE alembic_version SET version_num = '0001'"))
        assert has_status(run_doctor(app)["Migrations"], "problem", "aem-kb migrate")

    def test_outdated_pgvector_is_problem(self, make_app, run_doctor):
        app = make_app(limits=Limits(health=HealthLimits(min_pgvector_version=(99, 0))))
        assert has_status(run_doctor(app)["Database"], "problem", "ALTER EXTENSION")

    def test_read_only_database_is_problem(self, app, run_doctor):
        with app.database.transaction() as connection:
            name = app.database.engine.url.database
            connection.execute(
                text(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
            )
        assert has_status(run_doctor(app)["Database"], "problem", "primary")

    def test_full_redis_is_problem(self, app, run_doctor):
        original_config = app.redis_cache.client.config_get("maxmemory", "maxmemory-policy")
        app.redis_cache.client.config_set("maxmemory-policy", "noeviction", "maxmemory", 1)
        try:
            assert has_status(run_doctor(app)["Redis"], "problem", "eviction")
        finally:
            for name, value in original_config.items():
                app.redis_cache.client.config_set(name, value)

    def test_empty_or_mixed_in_sample_content_is_warning(self, app, sample_app, run_doctor):
        assert has_status(run_doctor(app)["Content"], "warning", "aem-kb ingest")
        assert has_status(run_doctor(add_guide(sample_app))["Content"], "warning", "--remove")


def test_invalid_setting_is_named(app, run_doctor, monkeypatch):
    monkeypatch.setenv("AEM_KB_WEIGHT", "7")
    assert has_status(run_doctor(app)["Settings"], "problem", "AEM_KB_WEIGHT")


def test_aem_check_reports_each_root_and_rejected_token(make_app, run_doctor):
    with FakeAem({"/content/site/en": {}}, token="right") as aem:
        app = make_app(**aem.settings, aem_roots=("/content/site", "/content/typo"))
        readable, invisible = run_doctor(app)["AEM"].splitlines()
        rejected = run_doctor(make_app(replica_of=app, aem_token="wrong"))["AEM"]
    assert has_status(readable, "ok", "/content/site")
    assert has_status(invisible, "warning", "/content/typo")
    assert has_status(rejected, "problem", "401", "AEM_KB_AEM_TOKEN")


class TestModels:
    @pytest.mark.parametrize(
        ("setting", "expected"),
        [
            ({"anthropic_api_key": "wrong"}, ("problem", "ANTHROPIC_API_KEY")),
            ({"anthropic_api_key": "“sk-ant”"}, ("problem", "ANTHROPIC_API_KEY")),
            ({"model": "claude-haiku-55"}, ("problem", "such as claude-haiku-5-5")),
            ({"model": "claude-opus-4-5"}, ("warning", "retires on 2027-01-22")),
        ],
    )
    def test_invalid_claude_setting_is_reported(
        self, make_app, run_doctor, claude, setting, expected
    ):
        assert has_status(run_doctor(make_app(**claude.settings | setting))["Claude"], *expected)
        claude.rejection_reasons.clear()

    def test_wrong_claude_base_url_is_problem(self, make_app, run_doctor, claude, closed_port):
        for base_url in (f"{claude.url}/v1", f"http://127.0.0.1:{closed_port}"):
            app = make_app(**claude.settings | {"anthropic_base_url": base_url})
            assert has_status(run_doctor(app)["Claude"], "problem", "ANTHROPIC_BASE_URL")
        claude.rejection_reasons.clear()

    def test_proxy_sign_in_page_is_problem(self, make_app, run_doctor, claude):
        claude.handle = lambda exchange: exchange.send(200, b"Sign in", "text/html")
        assert has_status(
            run_doctor(make_app(**claude.settings))["Claude"], "problem", "ANTHROPIC_BASE_URL"
        )

    def test_claude_check_has_total_timeout(self, make_app, run_doctor, claude):
        def send_with_delay(exchange):
            exchange.begin_stream()
            for _ in range(200):
                exchange.send_chunk(b" ")
                claude.pause(0.05)

        claude.handle = send_with_delay
        limits = Limits(health=HealthLimits(claude_timeout_seconds=0.4))
        assert has_status(
            run_doctor(make_app(limits=limits, **claude.settings))["Claude"], "problem", "in time"
        )

    def test_recorded_voyage_model_without_valid_key_is_problem(self, make_app, run_doctor, voyage):
        app = add_guide(make_app(**voyage.settings))
        for key in (None, "wrong"):
            checks = run_doctor(make_app(replica_of=app, voyage_api_key=key))
            assert has_status(checks["Embeddings"], "problem", "VOYAGE_API_KEY")

    def test_voyage_opt_out_is_listed_only_when_voyage_is_used(
        self, app, make_app, run_doctor, voyage
    ):
        assert has_status(
            run_doctor(make_app(**voyage.settings))["Voyage opt-out"], "off", "trains"
        )
        assert "Voyage opt-out" not in run_doctor(app)

    def test_reranker_is_probed_only_if_configured(self, app, make_app, run_doctor, voyage):
        def check_model(model):
            return run_doctor(make_app(replica_of=app, **voyage.settings, rerank_model=model))

        assert "Reranker" not in check_model(None)
        assert has_status(check_model("rerank-0")["Reranker"], "problem", "AEM_KB_RERANK_MODEL")
        voyage.rejection_reasons.clear()
        checks = check_model("rerank-3-lite")
        assert has_status(checks["Reranker"], "ok")
        assert has_status(checks["Voyage opt-out"], "off")
        voyage.rerank = lambda query, documents: [0.9, 0.1]
        assert has_status(check_model("rerank-3-lite")["Reranker"], "warning", "irrelevant")

    def test_unused_voyage_key_is_warning(self, make_app, run_doctor, voyage):
        checks = run_doctor(make_app(sample=True, **voyage.settings))
        assert has_status(checks["Embeddings"], "warning", "aem-kb reindex")

    @pytest.mark.parametrize(("languages", "status"), [("eng deu", "ok"), ("eng", "problem")])
    def test_ocr_check_requires_every_configured_language(
        self, app, run_doctor, tmp_path, monkeypatch, languages, status
    ):
        executable = tmp_path / "tesseract"
        executable.write_text(f"#!/bin/sh\necho {languages}\n")
        executable.chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.setenv("AEM_KB_OCR_LANGUAGES", "eng+deu")
        assert has_status(run_doctor(app)["OCR"], status)


class TestSlack:
    @pytest.mark.parametrize(
        ("field", "token"), [("slack_bot_token", "xoxb-wrong"), ("slack_app_token", "xapp-wrong")]
    )
    def test_wrong_token_is_problem(self, make_app, run_doctor, slack, field, token):
        checks = run_doctor(make_app(**slack.settings | {field: token}))
        assert f"problem: Slack refuses {field.upper()}" in checks["Slack"]

    def test_extra_scope_is_warning_and_missing_scope_is_problem(self, make_app, run_doctor, slack):
        app = make_app(**slack.http_settings)
        slack.scopes.add("files:write")
        assert has_status(run_doctor(app)["Slack scopes"], "warning", "files:write")
        slack.scopes.remove("users:read")
        assert has_status(run_doctor(app)["Slack scopes"], "problem", "users:read", "reinstall")

    def test_unusable_channels_are_problems(self, make_app, run_doctor, slack):
        app = make_app(
            **slack.settings,
            admin_channel="C404",
            help_channel=slack.add_channel("help", has_bot=False).id,
            digest_channel=slack.add_channel("digest", is_archived=True).id,
            auto_channels=[slack.add_channel("agency", is_shared=True).id],
        )
        invisible, uninvited, archived, shared = run_doctor(app)["Slack channels"].splitlines()
        assert has_status(invisible, "problem", "AEM_KB_ADMIN_CHANNEL", "channel_not_found")
        assert has_status(uninvited, "problem", "#help", "Invite")
        assert has_status(archived, "problem", "archived")
        assert has_status(shared, "problem", "AEM_KB_EXTERNAL_CHANNELS")


class TestLive:
    @pytest.fixture
    def live_app(self, make_app, claude, voyage):
        claude.respond = build_conforming_reply
        yield add_guide(make_app(**claude.settings | voyage.settings))
        claude.rejection_reasons.clear()  # some probes are invalid by design

    def test_every_assumption_holds_for_fakes(self, live_app, make_app, run_doctor, slack):
        app = make_app(replica_of=live_app, **slack.settings)
        checks = run_doctor(app, "--live", "--channel", slack.add_channel("tests").id)
        assert list_failures(checks) == []
        assert all(
            has_status(checks[f"{name}, live"], "ok") for name in ("Claude", "Voyage", "Slack")
        )
        assert has_status(checks["Question, live"], "ok", "answered from “Publishing”")
        assert slack.list_calls("chat.stopStream")
        assert slack.list_bot_messages() == []

    def test_live_question_bypasses_cache(self, live_app, run_doctor, claude):
        for _ in range(2):
            run_doctor(live_app, "--live")
        assert sum("our guide" in request.text for request in claude.requests) == 2

    def test_violated_claude_assumptions_are_warnings(
        self, live_app, run_doctor, claude, monkeypatch
    ):
        claude.enqueue_replies(
            build_conforming_reply, CitedText("The wrong result.", result_index=0), "Nine.", "Blue."
        )
        monkeypatch.setattr("tests.fakes.claude.rules._check_citations", lambda request: None)
        citations, marker, image, rejection = list_failures(run_doctor(live_app, "--live"))
        assert has_status(citations, "warning", "count search results")
        assert has_status(marker, "warning", "does not cover")
        assert has_status(image, "warning", "reads an image")
        assert has_status(rejection, "warning", "some results only", "has no effect")

    def test_account_without_credit_is_problem(self, live_app, run_doctor, claude):
        claude.respond = HttpError(400, "Your credit balance is too low.")
        checks = run_doctor(live_app, "--live")
        assert has_status(checks["Claude, live"], "problem", "credit balance")
        assert has_status(checks["Question, live"], "problem")

    @pytest.mark.parametrize("interruption", [DropConnection(), Close(), Hang()])
    def test_interrupted_reply_is_problem(self, make_app, run_doctor, claude, interruption):
        claude.respond = Reply("Half an", interruption)
        checks = run_doctor(make_app(answer_seconds=0.5, **claude.settings), "--live")
        assert has_status(checks["Claude, live"], "problem", "Anthropic")

    def test_vectors_out_of_order_are_warning(self, live_app, run_doctor, voyage):
        voyage.embed = lambda texts: compute_word_vectors(texts[::-1])
        assert "warning: Not confirmed: Vectors" in run_doctor(live_app, "--live")["Voyage, live"]

    def test_accepted_oversized_voyage_batch_is_warning(self, live_app, run_doctor, voyage):
        voyage.max_texts_per_call = 2000
        checks = run_doctor(live_app, "--live")
        assert "ok: It rejects an empty text" in checks["Voyage, live"]
        [failure] = list_failures(checks)
        assert has_status(failure, "warning", "1,000 texts", "has no effect")

    def test_workspace_without_streaming_is_warning(self, make_app, run_doctor, slack):
        app = make_app(sample=True, **slack.settings, admin_channel=slack.add_channel("admins").id)
        slack.fail("chat.startStream", "feature_not_enabled")
        [failure] = list_failures(run_doctor(app, "--live"))
        assert has_status(failure, "warning", "feature_not_enabled", "arrive whole")
        assert slack.list_bot_messages() == []
