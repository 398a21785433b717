"""Documents are re-indexed only when INDEX_VERSION increases, so it must track the output."""

import hashlib

from kb.documents.preprocessing import prepare_document, sanitize_document
from kb.search.index_version import INDEX_VERSION
from tests.search.factories import make_document

# Add an entry for each new version.
OUTPUT_DIGESTS = {3: "f94afe23e7d751f5", 4: "d4afdee195d6d725"}

TOKEN = "ghp_" + "aB3dE5gH7jK9mN1pQ3sT5vW7yZ9bC1dE3fG5"
PASSWORD = "Tr0ub4" + "dor3x"
CONTENT = "\n\n".join(
    [
        "# Publishing pages {#publishing}",
        "<!-- page 1 -->",
        "Open [!UICONTROL Manage Publication] &amp; read [the guide](https://example.com/a).",
        "`cq:lastModified` under /content/dam/site in 6.5 gives OakAccess0000. Größe, ページを公開",
        f"Password: <code>{PASSWORD}</code>, api\\_key: {PASSWORD}, \x1b[31m{TOKEN}\x1b[0m",
        f'{{"secret": "{PASSWORD}"}} https://u:{PASSWORD}@example.com/?access_token={PASSWORD}',
        f"Authorization: Bearer {PASSWORD * 3}\nPassword: 8-20 characters",
        "## Accounts",
        "| User | Password |\n|---|---|\n" + f"| author | {PASSWORD} |\n" * 70,
        "## Rules",
        "~~~apache\n" + "RewriteRule ^/[a-z](.*)$ /content/site/$1\n" * 40 + "~~~",
        "    <sly data-sly-test>indented</sly>",
        "<!-- page 2 -->",
        "> [!NOTE]\n> A quoted *note* with <b>tags</b> and ![an image](a.png).",
        "1. First step\n   - nested item\n2. Second step",
        "The replication queues were blocked. " * 60,
    ]
)


def test_output_matches_the_digest_recorded_for_index_version():
    result = prepare_document(
        sanitize_document(
            make_document("Publishing", CONTENT, description="How to", tags=("live",))
        )
    )
    output = [result.document.content, result.chunks, result.embedding_texts, result.postings]
    digest = hashlib.sha256(ascii(output).encode()).hexdigest()[:16]
    assert OUTPUT_DIGESTS.get(INDEX_VERSION) == digest, (
        "The output changed. Increment MASKING_VERSION or CHUNKING_VERSION and record the digest."
    )
