"""Any sentence-transformers model with an ONNX graph, pinned to the files that it had when chosen.

The database records such a model as `SOURCE#DIGEST`. The source is `owner/name@COMMIT` or an
absolute directory, and says where to get the files. The digest decides whether a copy is valid.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Self

import numpy as np

from kb.core.circuit_breaker import CircuitBreakerRegistry
from kb.core.errors import ServiceUnavailableError
from kb.core.limits import EmbeddingLimits
from kb.embedding.centering import CenteredModel
from kb.embedding.model_config import DIGEST_LENGTH, ModelConfig, read_model_config
from kb.embedding.model_files import (
    DirectoryFiles,
    HubClient,
    HubFiles,
    InvalidModelError,
    ModelFiles,
)
from kb.embedding.onnx import OnnxEmbedder
from kb.embedding.onnx_model import OnnxModel
from kb.embedding.presets import get_thresholds
from kb.storage.models.base import EMBEDDING_DIMENSIONS

# A pattern for both Python and PostgreSQL.
PINNED_NAME_PATTERN = f"#[0-9a-f]{{{DIGEST_LENGTH}}}$"

_HUB_NAME = re.compile(
    r"(?:https://huggingface\.co/)?(?P<repository>\w[\w.-]*/\w[\w.-]*)/?(?:@(?P<revision>\S+))?",
    re.ASCII,
)
_PROBE_TEXT = "How do I publish a page? "


@dataclass(frozen=True)
class PinnedModel:
    location: str  # a repository, or an absolute directory if `commit` is None
    commit: str | None
    digest: str

    @classmethod
    def parse(cls, name: str) -> Self | None:
        """Return None if `name` is not that of a pinned model."""
        if not re.search(PINNED_NAME_PATTERN, name):
            return None
        source, _, digest = name.rpartition("#")
        if match := _HUB_NAME.fullmatch(source):
            return cls(match["repository"], match["revision"] or "main", digest)
        return cls(source, None, digest)

    @property
    def name(self) -> str:
        return f"{self.location}{f'@{self.commit}' if self.commit else ''}#{self.digest}"


class PinnedEmbedder(OnnxEmbedder):
    model_class = CenteredModel

    def __init__(
        self,
        model: PinnedModel,
        model_directory: Path | None,
        breakers: CircuitBreakerRegistry,
        limits: EmbeddingLimits,
    ) -> None:
        super().__init__(model.name, model_directory, breakers, limits)
        self._pinned_model = model
        self.thresholds = get_thresholds(PurePath(model.location).name)

    def _read_config(self) -> ModelConfig:
        *copies, source = self._list_sources()
        for files in copies:
            with suppress(InvalidModelError):  # another model, or an incomplete download
                return self._read_verified_config(files)
        return self._read_verified_config(source)

    def _list_sources(self) -> Iterator[ModelFiles]:
        """Yield the local copies that may exist, then the recorded source."""
        model = self._pinned_model
        if self._model_directory:
            yield DirectoryFiles(self._model_directory)
        if model.commit is None:
            yield DirectoryFiles(Path(model.location))
            return
        hub_files = HubFiles(self._hub, model.location, model.commit)
        if cached_directory := hub_files.find_cached_directory():
            yield DirectoryFiles(cached_directory)
        yield hub_files

    def _read_verified_config(self, files: ModelFiles) -> ModelConfig:
        config = read_model_config(files)
        if config.digest != self._pinned_model.digest:
            raise InvalidModelError(
                f"Its files have the digest {config.digest}, so they changed or are damaged, and "
                "their vectors would not be comparable with the stored ones."
            )
        return config


def pin_model(raw_name: str, hub: HubClient, *, allow_truncation: bool) -> PinnedModel:
    """Fetch and try the model in a directory, or in a repository with an optional `@revision`.

    Raises `InvalidModelError` if it cannot be used, and `ServiceUnavailableError` if it cannot be
    downloaded. `allow_truncation` asserts that the model is a Matryoshka model.
    """
    directory = Path(raw_name).expanduser()
    files: ModelFiles
    try:
        if not directory.is_dir() and (match := _HUB_NAME.fullmatch(raw_name)):
            location = match["repository"]
            commit = hub.resolve_revision(location, match["revision"])
            files = HubFiles(hub, location, commit)
        else:
            # Unlike `Path.resolve`, this keeps symbolic links, whose targets differ among servers.
            location, commit = os.path.abspath(directory), None  # noqa: PTH100
            files = DirectoryFiles(directory)
        config = read_model_config(files)
        _check_sample_vector(config, allow_truncation)
    except InvalidModelError as error:
        raise InvalidModelError(f"The model {raw_name} cannot be used. {error}") from error
    except ServiceUnavailableError as error:
        raise ServiceUnavailableError(
            f"{raw_name} could not be downloaded from Hugging Face "
            f"({type(error.__cause__ or error).__name__}). To work offline, pass a directory that "
            "contains a copy of the model to --model."
        ) from error
    return PinnedModel(location, commit, config.digest)


def _check_sample_vector(config: ModelConfig, allow_truncation: bool) -> None:
    """Embed a text of `config.max_tokens`, so that a wrong limit fails before any document."""
    model = OnnxModel(config)
    try:
        vector = model.embed_document(_PROBE_TEXT * config.max_tokens)
        [dimension_count] = vector.shape
    except Exception as error:  # ONNX Runtime's errors have no common base class
        raise InvalidModelError(
            f"It failed to embed a sample text of {config.max_tokens} tokens. If its limit is "
            f"lower, set max_seq_length in sentence_bert_config.json. ({error})"
        ) from error
    if not np.isfinite(vector).all():
        raise InvalidModelError("Its vectors contain NaN or infinity. Use a float32 graph.")
    if dimension_count > EMBEDDING_DIMENSIONS and not (config.is_truncatable or allow_truncation):
        raise InvalidModelError(
            f"Its vectors have {dimension_count} dimensions, and at most {EMBEDDING_DIMENSIONS} "
            "can be stored. If its model card says that it supports Matryoshka truncation, pass "
            "--truncate. Otherwise choose a smaller model."
        )
