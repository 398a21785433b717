"""The knowledge base of `aem-docs`, with fakes of Claude and Voyage."""

import functools
import json
from pathlib import Path
from typing import Any

import numpy as np
from sqlalchemy import text

from bench.answers import baseline
from bench.search import corpora
from bench.search.vector_cache import VectorCache
from kb.app import Application
from kb.embedding import LOCAL_MODEL
from tests.fakes.claude import CitedText, FakeClaude, Reply, ToolCall
from tests.fakes.voyage import FakeVoyage
from tests.support.environment import TestEnvironment

ANSWER = " ".join(["Open the console, choose the page and then confirm the dialog."] * 10)


class BenchmarkEnvironment:
    """`ANSWER` is about 150 tokens. The Voyage fake gives the local model's vectors."""

    def __init__(self, test_environment: TestEnvironment, data_directory: Path) -> None:
        self.test_environment = test_environment
        corpus = corpora.load_aem_corpus(data_directory)
        self.titles = {document.path: document.title for document in corpus.documents}
        rows = map(json.loads, corpus.questions.splitlines())
        self.relevant_paths = {row["question"]: row["relevant"] for row in rows}
        self.answerable_questions = [
            question for question, paths in self.relevant_paths.items() if paths
        ]
        self.current_question = ""  # as in the dataset, before any variation

        self._template_app = test_environment.create_application()
        VectorCache(self._template_app)
        list(self._template_app.indexer.index_documents(corpus.documents))
        with self._template_app.database.connect() as connection:
            connection.execute(text("UPDATE kb_state SET embedding_model = 'voyage-4-lite'"))
            connection.execute(text("VACUUM ANALYZE"))
        embedder = self._template_app.embedders.get_embedder(LOCAL_MODEL)
        self.embed_query = functools.cache(embedder.embed_query)

    def create_deployment(
        self, *, embedding_delay_seconds: float = 0, settings: Any = None, **claude_options: Any
    ) -> tuple[Application, FakeClaude, FakeVoyage]:
        """Copy the knowledge base with an empty cache and its own fakes."""
        claude = self.test_environment.enter_context(
            FakeClaude(self._build_reply, record=False, **claude_options)
        )
        voyage = self.test_environment.enter_context(
            FakeVoyage(self._embed_texts, delay_seconds=embedding_delay_seconds)
        )
        app = self.test_environment.create_application(
            self._template_app, **claude.settings, **voyage.settings, **settings or {}
        )
        app.redis_cache.try_command(lambda client: client.flushall())
        return app, claude, voyage

    def _embed_texts(self, texts: list[str]) -> Any:
        return np.array([self.embed_query(query) for query in texts])

    def _build_reply(self, request: Any) -> Reply:
        """While the evidence lacks a relevant document, search for that document's title."""
        if request.is_rewrite:
            return Reply(request.question)
        relevant_paths = self.relevant_paths.get(self.current_question, [])
        sources = [result["source"] for result in request.search_results]
        if request.can_call_tools and request.system == baseline.SYSTEM_PROMPT:
            return Reply(ToolCall("search_knowledge_base", query=request.text))
        is_evidence_missing = relevant_paths and not any(
            source.endswith(tuple(relevant_paths)) for source in sources
        )
        if request.can_call_tools and is_evidence_missing:
            return Reply(ToolCall("search_knowledge_base", query=self.titles[relevant_paths[0]]))
        return Reply(CitedText(ANSWER) if sources else "[NO_ANSWER] That is not covered.")
