"""Access to the files of a local model, in a directory or on Hugging Face."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeVar

from kb.core.circuit_breaker import CircuitBreaker
from kb.core.concurrency import call_with_timeout
from kb.core.errors import InvalidInputError, ServiceUnavailableError

if TYPE_CHECKING:
    from huggingface_hub import ModelInfo

T = TypeVar("T")


class InvalidModelError(InvalidInputError):
    """A model's files are missing, damaged or unsupported."""


class ModelFiles(Protocol):
    @property
    def names(self) -> Collection[str]:
        """The paths of all files, relative to the model's root."""

    def get_path(self, name: str) -> Path:
        """Return the local path of one of `names`."""


@dataclass(frozen=True)
class DirectoryFiles:
    directory: Path

    @cached_property
    def names(self) -> Collection[str]:
        if not self.directory.is_dir():
            raise InvalidModelError(f"The directory {self.directory} does not exist.")
        # A limited depth, in case `directory` is not a model's but a large tree.
        paths = (path for pattern in ("*", "*/*") for path in self.directory.glob(pattern))
        return {path.relative_to(self.directory).as_posix() for path in paths if path.is_file()}

    def get_path(self, name: str) -> Path:
        return self.directory / name


@dataclass(frozen=True)
class HubClient:
    """Calls Hugging Face with a total deadline for each request."""

    breaker: CircuitBreaker
    timeout_seconds: float

    def resolve_revision(self, repository: str, revision: str | None) -> str:
        """Return the commit that `revision`, by default the main branch, refers to."""
        return str(self._fetch_metadata(repository, revision).sha)

    def list_files(self, repository: str, commit: str) -> set[str]:
        return {file.rfilename for file in self._fetch_metadata(repository, commit).siblings or ()}

    def download_file(self, repository: str, commit: str, name: str) -> Path:
        """Return the file's path in the download cache. A cached file needs no request."""
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        if isinstance(path := try_to_load_from_cache(repository, name, revision=commit), str):
            return Path(path)
        return Path(
            self._call(repository, lambda: hf_hub_download(repository, name, revision=commit))
        )

    def _fetch_metadata(self, repository: str, revision: str | None) -> "ModelInfo":
        from huggingface_hub import HfApi

        return self._call(repository, lambda: HfApi().model_info(repository, revision=revision))

    def _call(self, repository: str, request: Callable[[], T]) -> T:
        """Raises `InvalidModelError` for an unknown model, and else `ServiceUnavailableError`."""
        from huggingface_hub.errors import RepositoryNotFoundError, RevisionNotFoundError

        self.breaker.raise_if_open()
        try:
            result = call_with_timeout(request, self.timeout_seconds)
        except RepositoryNotFoundError as error:
            raise InvalidModelError(
                "Hugging Face has no such model. For a private or gated model, set HF_TOKEN."
            ) from error
        except RevisionNotFoundError as error:
            raise InvalidModelError("Its repository has no such revision.") from error
        except Exception as error:  # the hub's and its transports' errors have no common base class
            reason = (
                f"{repository} could not be downloaded from Hugging Face "
                f"({type(error).__name__}). To work offline, set AEM_KB_LOCAL_MODEL to a "
                "directory that contains a copy of the model."
            )
            self.breaker.record_failure(reason, is_timeout=True)
            raise ServiceUnavailableError(reason) from error
        self.breaker.record_success()
        return result


@dataclass(frozen=True)
class HubFiles:
    """The files of one commit. Each is downloaded on first use."""

    hub: HubClient
    repository: str
    commit: str

    @cached_property
    def names(self) -> Collection[str]:
        return self.hub.list_files(self.repository, self.commit)

    def get_path(self, name: str) -> Path:
        return self.hub.download_file(self.repository, self.commit, name)

    def find_cached_directory(self) -> Path | None:
        """Return the commit's directory in the download cache. It may be incomplete."""
        from huggingface_hub import try_to_load_from_cache

        path = try_to_load_from_cache(self.repository, "tokenizer.json", revision=self.commit)
        return Path(path).parent if isinstance(path, str) else None
