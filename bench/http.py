"""HTTP overhead on a search, and upload latency: `python -m bench.http DATA_DIRECTORY`."""

import io
import json
import random
import sys
import zipfile
from collections import deque
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

from markdown_it import MarkdownIt

from bench.search import corpora
from bench.search.vector_cache import VectorCache
from bench.statistics import format_percentiles, measure_seconds
from kb import parsers
from kb.app import Application
from kb.documents.types import Document
from kb.search.options import Mode, Options
from tests.support.environment import API_TOKEN, ApplicationProcess, TestEnvironment

ROUND_COUNT = 5
MODES: tuple[Mode, ...] = ("hybrid", "semantic", "sql")


class ApiClient:
    """A persistent connection. It uses the standard library, since client time is measured too."""

    def __init__(self, server: ApplicationProcess) -> None:
        self._connection = HTTPConnection(urlsplit(server.url).netloc)

    def post(self, path: str, body: bytes, content_type: str, expected_status: int) -> bytes:
        headers = {"Authorization": f"Bearer {API_TOKEN}", "Content-Type": content_type}
        self._connection.request("POST", path, body, headers)
        response = self._connection.getresponse()
        response_body = response.read()
        assert response.status == expected_status, response_body
        return response_body

    def retrieve(self, query: str, mode: Mode) -> bytes:
        body = json.dumps({"query": query, "mode": mode, "include_context": True})
        return self.post("/retrieve", body.encode(), "application/json", 200)

    def upload(self, form: bytes) -> None:
        self.post("/documents", form, "multipart/form-data; boundary=end-of-the-file", 202)


def compare_retrieval(
    name: str, app: Application, server: ApplicationProcess, queries: list[str]
) -> None:
    """Time searches in process and over HTTP, on one database, with cached query vectors."""
    client = ApiClient(server)
    for mode in MODES:
        options = Options(mode=mode)
        for query in queries:
            http_hits = json.loads(client.retrieve(query, mode))["results"]
            texts = [hit.text for hit in app.search.search(query, options).hits]
            assert [hit["text"] for hit in http_hits] == texts, query
        in_process_seconds, http_seconds = [], []
        for _ in range(ROUND_COUNT):
            # In separate orders, or the second would find its pages warm from the first.
            for in_process_query, http_query in zip(
                queries, random.sample(queries, len(queries)), strict=True
            ):
                in_process_seconds.append(
                    measure_seconds(app.search.search, in_process_query, options)
                )
                http_seconds.append(measure_seconds(client.retrieve, http_query, mode))
        overhead_ratio = median(http_seconds) / median(in_process_seconds) - 1
        timings = " | ".join(map(format_percentiles, (in_process_seconds, http_seconds)))
        print(f"| {name}, {mode} | {timings} | {overhead_ratio:.0%} |")


def build_upload_files(documents: list[Document]) -> dict[str, bytes]:
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as zip_file:
        for document in documents:
            zip_file.writestr(document.path, document.content)
    manual = MarkdownIt().render("\n\n".join(document.content for document in documents[:500]))
    return {
        "guide.md": documents[0].content.encode(),
        "manual.html": manual.encode(),
        "all-guides.zip": archive.getvalue(),
        "largest-allowed.pdf": random.randbytes(parsers.MAX_FILE_BYTES),
    }


def build_multipart_form(file_name: str, data: bytes) -> bytes:
    part_headers = (
        f'--end-of-the-file\r\nContent-Disposition: form-data; name="file"; filename="{file_name}"'
    )
    return part_headers.encode() + b"\r\n\r\n" + data + b"\r\n--end-of-the-file--\r\n"


def compare_uploads(server: ApplicationProcess, files: dict[str, bytes]) -> None:
    """A 202 that waits only for the bytes takes as long for noise as for a real file."""
    for name, data in files.items():
        forms = (
            build_multipart_form(name, data),
            build_multipart_form(name, random.randbytes(len(data))),
        )
        real_milliseconds, random_milliseconds = (
            median(measure_seconds(ApiClient(server).upload, form) for _ in range(3)) * 1000
            for form in forms
        )
        parse_milliseconds = measure_seconds(deque, parsers.parse_documents(name, data), 0) * 1000
        megabytes = len(data) / 2**20
        timings = (real_milliseconds, random_milliseconds, parse_milliseconds)
        print(f"| {name} | {megabytes:.2f} |", *(f"{timing:,.0f} ms |" for timing in timings))


def main(data_directory: Path) -> None:
    random.seed(0)
    corpus = corpora.load_aem_corpus(data_directory)
    queries = [json.loads(line)["question"] for line in corpus.questions.splitlines()]
    with TestEnvironment() as environment:
        sample_app, corpus_app = environment.create_application(), environment.create_application()
        sample_app.sample_data.load()
        VectorCache(corpus_app)
        deque(corpus_app.indexer.index_documents(corpus.documents), 0)

        print("| Search | In process | POST /retrieve | Added at p50 |\n|---|---|---|---|")
        for name, app in {"sample": sample_app, "aem-docs": corpus_app}.items():
            server = environment.start_server(app, "--no-worker")
            compare_retrieval(name, app, server, queries)
            server.stop()

        print("\n| Upload | MB | 202 | 202 for noise of that size | Parsing alone |")
        print("|---|---|---|---|---|")
        compare_uploads(
            environment.start_server(sample_app, "--no-worker"),
            build_upload_files(corpus.documents),
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
