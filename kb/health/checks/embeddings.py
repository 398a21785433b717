"""Checks the embedding model, and that the stored vectors come from it."""

from collections.abc import Iterator

from kb.core.errors import ServiceUnavailableError
from kb.core.settings import Settings
from kb.embedding import EmbedderRegistry, PinnedModel
from kb.health.results import Check, CheckResult

EMBEDDINGS = Check("Embeddings")
VOYAGE_DATA_USE = Check("Voyage opt-out")

PROBE_QUERY = "How do I publish a page?"


def check_embeddings(
    embedders: EmbedderRegistry, settings: Settings, *, has_database: bool, is_live: bool
) -> Iterator[CheckResult]:
    configured_model = embedders.configured_model
    model_name = (has_database and embedders.get_recorded_model()) or configured_model
    try:
        embedder = embedders.get_embedder(model_name)
        embedder.embed_query(PROBE_QUERY)
    except ServiceUnavailableError as error:
        yield EMBEDDINGS.report_problem(
            f"{error} Search uses keywords only.",
            _get_remediation(settings, model_name, embedders.get_provider(model_name)),
        )
        return
    # A pinned model was chosen explicitly, and no setting can name it.
    if model_name != configured_model and not PinnedModel.parse(model_name):
        yield EMBEDDINGS.report_warning(
            f"The stored vectors are from {model_name}, so {configured_model} is not used.",
            f"To move to {configured_model}, run: aem-kb reindex",
        )
    else:
        yield EMBEDDINGS.report_ok(f"{model_name} works.")
    if embedder.provider == "voyage" or settings.rerank_model:
        yield VOYAGE_DATA_USE.report_off(
            "Voyage stores submitted text and trains on it until the account opts out. "
            "Its API does not report whether yours has.",
            "If you have not yet: add a payment method, then opt out in Voyage's dashboard.",
        )
    if is_live and embedder.provider == "voyage":
        from kb.health.checks.voyage_contract import probe_voyage  # the SDK is slow to import

        yield from probe_voyage(settings, embedder)


def _get_remediation(settings: Settings, model_name: str, provider: str | None) -> str:
    if (pinned_model := PinnedModel.parse(model_name)) and not pinned_model.commit:
        return (
            f"Put the original files in {pinned_model.location} or in AEM_KB_LOCAL_MODEL, or "
            "choose a model again with: aem-kb reindex --model NAME"
        )
    if provider == "local":
        return f"Let this machine reach huggingface.co, or put {model_name} in AEM_KB_LOCAL_MODEL."
    if not settings.voyage_api_key:
        return "Set VOYAGE_API_KEY, or move to the local model with: aem-kb reindex"
    return "Check VOYAGE_API_KEY, AEM_KB_VOYAGE_MODEL and the account's limits at voyageai.com."
