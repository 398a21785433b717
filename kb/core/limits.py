"""Timeouts and limits that are not settings. `Application` passes each service its own."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class StorageLimits:
    """Timeouts that determine how quickly an unresponsive PostgreSQL server is detected."""

    connect_timeout_seconds: int = 5
    """The timeout for opening a connection. libpq's minimum is 2."""
    watchdog_tick_seconds: float = 0.2
    """The interval at which the watchdog checks the calls in progress."""
    probe_interval_seconds: float = 1.0
    """The interval between probes, and the age at which a call triggers the first probe."""
    probe_timeout_seconds: float = 5.0
    """The server counts as unresponsive if a probe takes longer than this."""
    ping_timeout_seconds: float = 7.0
    """The timeout for the pool's pre-ping. It exceeds a probe's, so that the pool does not
    reconnect to a frozen server."""


@dataclass(frozen=True, kw_only=True)
class HttpLimits:
    """Retry timing for calls to remote services."""

    backoff_seconds: float = 0.25
    """The delay before the first retry of a request. It doubles with each further retry."""
    circuit_reset_seconds: float = 10.0
    """The interval between trial calls while a circuit breaker is open."""


@dataclass(frozen=True, kw_only=True)
class AemLimits:
    """Limits of requests to a live AEM."""

    page_status_timeout_seconds: float = 4.0
    """Total time to read a page and its ancestors from AEM."""
    query_page_size: int = 1000
    """Hits that the first QueryBuilder request for a subtree asks for."""
    max_subtree_size: int = 80_000
    """Hits above which a subtree is split. AEM stops at 100,000 nodes, not always with an error."""


@dataclass(frozen=True, kw_only=True)
class ParserLimits:
    """Limits on the content of one file. docs/formats.md lists the defaults."""

    max_text_characters: int = 25_000_000
    """Length of the extracted text."""
    max_pages: int = 2_000
    """Pages of a PDF or TIFF, or slides of a presentation."""
    max_cells: int = 5_000_000
    """Cells of a workbook, a CSV file or one table."""
    max_expanded_bytes: int = 1024**3
    """Decompressed size of a ZIP archive or an Office file."""
    max_archive_files: int = 20_000
    """Members of a ZIP archive, including those of nested archives."""
    docx_paragraph_batch_size: int = 2000
    """Paragraphs of a Word file that are converted at a time, which bounds memory use."""


@dataclass(frozen=True, kw_only=True)
class IndexingLimits:
    """Batch sizes of the indexer. Each batch is written in one transaction."""

    max_batch_documents: int = 200
    """Documents in a batch of `Indexer.index_documents`."""
    max_upgrade_batch_documents: int = 50
    """Documents in a batch of `DocumentUpgrade`, which runs while users are being served."""


@dataclass(frozen=True, kw_only=True)
class SearchLimits:
    """Limits on the work of one search."""

    max_posting_rows: int = 4000
    """Rows of the keyword index that a hybrid search reads, rarest terms first.

    The remaining terms are read for the candidates only, which keeps latency nearly constant as
    the knowledge base grows.
    """
    max_context_tokens: int = 8000
    """Budget for the text of all hits. It limits adjacent chunks, never the matching ones."""
    max_team_scan_chunks: int = 300
    """Beside other authorities, a team with at most this many chunks is scanned exactly.

    A larger team's chunks are found by reading further in the HNSW index.
    """
    max_exact_scan_chunks: int = 10_000
    """A filter that matches at most this many chunks is scanned exactly, which is faster than
    traversing the HNSW index past all other chunks."""


@dataclass(frozen=True, kw_only=True)
class EmbeddingLimits:
    """Timeouts of the embedding models."""

    query_timeout_seconds: float = 2.0
    """Total time for a remote model to embed a query, including one retry."""
    rerank_timeout_seconds: float = 1.5
    """Time for a reranker to score the candidates. The search then keeps its own order."""
    batch_timeout_seconds: float = 30.0
    """Time for each attempt of a remote model to embed a batch of documents."""
    initial_backoff_seconds: float = 0.25
    """Delay before the first retry of a batch. It doubles with each further attempt."""
    model_download_timeout_seconds: float = 300.0
    """Time to download each file of the local model."""
    model_load_timeout_seconds: float = 20.0
    """Time that a query waits for the local model to be downloaded and loaded.

    The search then falls back to keywords, while the download continues.
    """


@dataclass(frozen=True, kw_only=True)
class AnswerLimits:
    """Limits of the answering path."""

    rewrite_timeout_seconds: float = 4.0
    """Time for the call that rewrites a question. After it, only the original is searched."""
    max_instructions_characters: int = 20_000
    """Length of AEM_KB_INSTRUCTIONS_FILE, which every call to Claude includes."""
    max_item_characters: int = 12_000
    """Length of the excerpt that Claude reads of one evidence item."""
    max_queued_characters: int = 100_000_000
    """Total length of the large questions that may wait for masking and analysis."""
    single_flight_lock_seconds: float = 5.0
    """TTL of the Redis lock, which is how long followers wait for a leader whose process died."""
    ocr_time_ratio: float = 0.6
    """Fraction of an answer's remaining time that OCR may use. Claude needs the remainder."""
    masking_timeout_seconds: float = 15.0
    """CPU time allowed for masking one question, including its thread and attachments."""


@dataclass(frozen=True, kw_only=True)
class ClaudeLimits:
    """Timeouts of calls to Claude."""

    start_timeout_seconds: float = 15.0
    """Time until `message_start`. After that event, thinking may produce no output for longer."""
    retry_delay_seconds: float = 0.5
    """Delay before retrying a transient error that has no Retry-After header."""


@dataclass(frozen=True, kw_only=True)
class JobLimits:
    """Limits of ingestion jobs, connectors and bulk maintenance."""

    poll_seconds: float = 1.0
    """How often a worker checks for new jobs. LISTEN does not work through PgBouncer."""
    shutdown_grace_seconds: float = 2.0
    """How long a stopping worker waits for a running job before it requeues the job."""
    backoff_seconds: tuple[float, ...] = (5.0, 30.0, 120.0, 600.0)
    """The delay before each retry of a job that failed with a transient error."""
    interactive_backoff_seconds: tuple[float, ...] = (1.0, 4.0)
    """The same delays for a job that a command is waiting for."""
    max_queued_uploads: int = 5000
    """The number of uploads that may wait for a worker."""
    max_queued_bytes: int = 2 * 2**30
    """The total size of the uploads that may wait for a worker."""
    listing_timeout_seconds: float = 3600
    """How long a connector may take to list a source."""
    max_empty_bucket_batches: int = 1000
    """Consecutive listing pages without a new key. A store may send one per run of deletions."""
    aem_request_timeout_seconds: float = 120
    """The deadline of each request that `sync-aem` sends, with its retries."""
    reindex_batch_size: int = 512
    """The number of chunks that `reindex` embeds and stages per transaction."""
    remask_batch_size: int = 200
    """The number of rows that the upgrade reads per query when it masks a table again."""


@dataclass(frozen=True, kw_only=True)
class HelpdeskLimits:
    """Limits of the help desk, and of export and restore."""

    escalation_claim_seconds: float = 120.0
    """How long a sender that never finishes, such as a killed process, blocks an escalation."""
    max_worksheet_rows: int = 1_048_575
    """The rows of one exported worksheet: Excel's limit, less the header row."""
    max_restored_guide_bytes: int = 100 * 2**20
    """The size of one guide's text in an export. It does not limit the manifest."""
    restore_owner_batch_size: int = 5000
    """The number of owners that a restore writes in one transaction."""


@dataclass(frozen=True, kw_only=True)
class HealthLimits:
    """Thresholds of alerts and of `aem-kb doctor`."""

    alert_threshold_seconds: float = 60.0
    """How long a service must keep failing before an alert is sent."""
    claude_timeout_seconds: float = 10.0
    """Timeout of each request that checks the API key and the model."""
    min_pgvector_version: tuple[int, ...] = (0, 8)
    """The oldest supported pgvector. Version 0.8 added iterative index scans."""


@dataclass(frozen=True, kw_only=True)
class SlackLimits:
    """Timeouts and limits of the Slack app."""

    api_timeout_seconds: int = 10
    """Timeout of a Web API call. Far below a lease, so a post cannot complete after a reclaim."""
    ack_timeout_seconds: float = 2.0
    """How long a listener waits for its task. Slack allows 3 s, which includes the network."""
    ack_transit_seconds: float = 1.0
    """Time allowed for an acknowledgement to reach Slack before its modal is updated."""
    delay_notice_seconds: float = 5.0
    """How long a request waits for the database before its user is notified of the delay."""
    late_event_seconds: float = 1.0
    """Age above which a message event may be outdated. No user edits or deletes sooner."""
    min_append_interval_seconds: float = 0.7
    """Interval between appends to one stream. A workspace may append 100 times a minute."""
    ping_interval_seconds: float = 2.0
    """Socket Mode ping interval. The SDK replaces a connection that misses four pings."""
    alert_poll_seconds: float = 15.0
    """Interval between checks for outages to report in the admin channel."""
    max_attachment_text_bytes: int = 10 * 2**20
    """Maximum size of one non-image file, and of all such files of a question."""
    max_attachment_bytes_in_progress: int = 16 * 2**20
    """Maximum size of the files of all answers in progress in a process.

    One emoji makes a decoded file take four bytes per character, and answering copies it.
    """


@dataclass(frozen=True, kw_only=True)
class ServerLimits:
    """Shutdown timeouts. Hosting platforms kill a process 30 s after SIGTERM."""

    shutdown_grace_seconds: int = 15
    """The time that work in progress has to complete before it is released to another replica."""
    exit_timeout_seconds: float = 20.0
    """The time after which the process exits, even if threads are still running."""


@dataclass(frozen=True, kw_only=True)
class WebLimits:
    """Timeouts and thread counts of the HTTP server."""

    queue_timeout_seconds: float = 120
    """The wait for a thread, or for memory for the body."""
    read_timeout_seconds: float = 30
    """The wait between two parts of a request body."""
    stall_check_seconds: float = 15
    """The interval between checks. A stalled connection is closed at the second one."""
    ask_thread_count: int = 64


@dataclass(frozen=True, kw_only=True)
class Limits:
    storage: StorageLimits = field(default_factory=StorageLimits)
    http: HttpLimits = field(default_factory=HttpLimits)
    aem: AemLimits = field(default_factory=AemLimits)
    parser: ParserLimits = field(default_factory=ParserLimits)
    indexing: IndexingLimits = field(default_factory=IndexingLimits)
    search: SearchLimits = field(default_factory=SearchLimits)
    embedding: EmbeddingLimits = field(default_factory=EmbeddingLimits)
    answer: AnswerLimits = field(default_factory=AnswerLimits)
    claude: ClaudeLimits = field(default_factory=ClaudeLimits)
    jobs: JobLimits = field(default_factory=JobLimits)
    helpdesk: HelpdeskLimits = field(default_factory=HelpdeskLimits)
    health: HealthLimits = field(default_factory=HealthLimits)
    slack: SlackLimits = field(default_factory=SlackLimits)
    server: ServerLimits = field(default_factory=ServerLimits)
    web: WebLimits = field(default_factory=WebLimits)
