"""Selection of the embedding model.

Vectors of different models are not comparable, so the model that the database records takes
precedence over the configured one. An empty knowledge base has no recorded model, unless
`reindex` chose a pinned one, which no setting names.
"""

import re
import threading
from contextlib import nullcontext
from pathlib import Path

from sqlalchemy import Connection, text

from kb.core.circuit_breaker import CircuitBreakerRegistry
from kb.core.errors import ServiceUnavailableError
from kb.core.limits import EmbeddingLimits
from kb.core.settings import Settings
from kb.embedding.base import Embedder, Provider
from kb.embedding.onnx import LOCAL_MODEL, LocalEmbedder, create_hub_client
from kb.embedding.pinned import PINNED_NAME_PATTERN, PinnedEmbedder, PinnedModel, pin_model
from kb.embedding.presets import PRESETS
from kb.storage.database import Database

_IS_MODEL_FIXED = f"""(
    EXISTS (SELECT FROM aem_guides) OR EXISTS (SELECT FROM error_guides)
    OR embedding_model ~ '{PINNED_NAME_PATTERN}'
)"""
_SELECT_MODEL = text("SELECT embedding_model FROM kb_state")
_SELECT_FIXED_MODEL = text(f"SELECT embedding_model FROM kb_state WHERE {_IS_MODEL_FIXED}")
_SET_MODEL_UNLESS_FIXED = text(f"""
UPDATE kb_state SET embedding_model = :name WHERE embedding_model IS NULL OR NOT {_IS_MODEL_FIXED}
""")
_REPLACE_MODEL = text("UPDATE kb_state SET embedding_model = :name, revision = gen_random_uuid()")
# Writers of vectors take this lock in shared mode; a change of model takes it in exclusive mode.
_LOCK_KEY = "hashtext('aem-kb embedding model')"
_ACQUIRE_SHARED_LOCK = text(f"SELECT pg_advisory_xact_lock_shared({_LOCK_KEY})")
_ACQUIRE_EXCLUSIVE_LOCK = text(f"SELECT pg_advisory_xact_lock({_LOCK_KEY})")


class ModelChangedError(ServiceUnavailableError):
    """The knowledge base switched to another model after the caller's vectors were computed."""


class EmbedderRegistry:
    """Creates one embedder per model name, on first use. Thread-safe.

    To add a provider, subclass `Embedder`, and extend `Provider`, `get_provider` and
    `_create_embedder`.
    """

    def __init__(
        self,
        database: Database,
        settings: Settings,
        breakers: CircuitBreakerRegistry,
        limits: EmbeddingLimits,
    ) -> None:
        self.configured_model = settings.voyage_model if settings.voyage_api_key else LOCAL_MODEL
        self._database = database
        self._settings = settings
        self._breakers = breakers
        self._limits = limits
        self._embedders: dict[str, Embedder] = {}
        self._lock = threading.Lock()

    def get_recorded_model(self, connection: Connection | None = None) -> str | None:
        """Return the model of the stored vectors, or None if the knowledge base has no model.

        A caller with an open transaction passes its `connection`, so as not to wait for another.
        """
        with nullcontext(connection) if connection else self._database.connect() as connection:
            return connection.execute(_SELECT_FIXED_MODEL).scalar()

    def get_current_embedder(self, connection: Connection | None = None) -> Embedder:
        """Return the embedder of the recorded model, or of the configured one if there is none."""
        return self.get_embedder(self.get_recorded_model(connection) or self.configured_model)

    def resolve_model(self, raw_name: str | None, *, allow_truncation: bool = False) -> str:
        """Return the name to record for a user's choice, by default the configured model.

        A preset, repository or directory is fetched and tried; see `pin_model` for the errors.
        """
        if not raw_name:
            return self.configured_model
        if raw_name == "local":
            return LOCAL_MODEL
        if raw_name in PRESETS:
            raw_name = PRESETS[raw_name].repository
        if self.get_provider(raw_name):
            return raw_name
        if "/" not in raw_name and not Path(raw_name).is_dir():
            raise _build_unknown_model_error(raw_name)
        hub = create_hub_client(self._breakers, self._limits)
        return pin_model(raw_name, hub, allow_truncation=allow_truncation).name

    def get_embedder(self, model_name: str) -> Embedder:
        """Raises `ServiceUnavailableError` for an unknown model or missing credentials."""
        with self._lock:
            if model_name not in self._embedders:
                self._embedders[model_name] = self._create_embedder(model_name)
            return self._embedders[model_name]

    def get_provider(self, model_name: str) -> Provider | None:
        """Return the provider that serves `model_name`, or None if the name is unknown."""
        if model_name == LOCAL_MODEL or PinnedModel.parse(model_name):
            return "local"
        if re.fullmatch("voyage[^/]*", model_name) or model_name == self._settings.voyage_model:
            return "voyage"
        return None

    def _create_embedder(self, model_name: str) -> Embedder:
        match self.get_provider(model_name):
            case "local":
                arguments = self._settings.local_model, self._breakers, self._limits
                if pinned_model := PinnedModel.parse(model_name):
                    return PinnedEmbedder(pinned_model, *arguments)
                return LocalEmbedder(model_name, *arguments)
            case "voyage":
                return self._create_voyage_embedder(model_name)
        raise _build_unknown_model_error(model_name)

    def _create_voyage_embedder(self, model_name: str) -> Embedder:
        if self._settings.voyage_api_key is None:
            raise ServiceUnavailableError(
                f"The embedding model {model_name} needs VOYAGE_API_KEY, which is not set."
            )
        from kb.embedding.voyage import VoyageEmbedder  # its SDK takes a second to import

        return VoyageEmbedder(
            model_name,
            api_key=self._settings.voyage_api_key.get_secret_value(),
            base_url=self._settings.voyage_base_url,
            breaker=self._breakers.get("voyage"),
            limits=self._limits,
        )

    def close(self) -> None:
        for embedder in self._embedders.values():
            embedder.close()


def _build_unknown_model_error(model_name: str) -> ServiceUnavailableError:
    return ServiceUnavailableError(
        f"The embedding model {model_name} belongs to no known provider. Name a Hugging Face model "
        "as OWNER/NAME. If it is a Voyage model, set AEM_KB_VOYAGE_MODEL to its name."
    )


def record_model(connection: Connection, embedder: Embedder) -> None:
    """Pin the model of `embedder` until the commit. Call it before writing any vector.

    A knowledge base without a model adopts it. Raises `ModelChangedError` if the stored vectors
    are from another model.
    """
    if connection.scalar(_SELECT_MODEL) == embedder.name:
        connection.execute(_ACQUIRE_SHARED_LOCK)
    else:
        connection.execute(_ACQUIRE_EXCLUSIVE_LOCK)
        connection.execute(_SET_MODEL_UNLESS_FIXED, {"name": embedder.name})
    if (recorded_model := connection.scalar(_SELECT_MODEL)) != embedder.name:
        raise ModelChangedError(
            f"The knowledge base now uses {recorded_model}, not {embedder.name}. Try again."
        )


def switch_model(connection: Connection, embedder: Embedder) -> None:
    """Wait for other writers, then record the model of `embedder`.

    Call it first in the transaction that replaces every vector.
    """
    connection.execute(_ACQUIRE_EXCLUSIVE_LOCK)
    connection.execute(_REPLACE_MODEL, {"name": embedder.name})
