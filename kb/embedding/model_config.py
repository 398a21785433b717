"""Reads the configuration of a model in the sentence-transformers format."""

import hashlib
import mmap
import os
import posixpath
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import BaseModel, Field, PositiveInt, RootModel, ValidationError

from kb.embedding.model_files import InvalidModelError, ModelFiles

PoolingMode = Literal["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]
Activation = Literal["Identity", "Tanh", "ReLU", "Sigmoid"]
Schema = TypeVar("Schema", bound=BaseModel)

TOKENIZER_FILE = "tokenizer.json"
# Covers a chunk in any script. Time and memory grow quadratically with longer input.
MAX_SEQUENCE_TOKENS = 1024
DIGEST_LENGTH = 16

# In the order in which sentence-transformers concatenates their results.
_POOLING_MODES_BY_FLAG: dict[str, PoolingMode] = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
# The protobuf encoding of a tensor's `external_data` entry with the key "location". Matching it
# avoids a dependency on `onnx`, which would also load the whole graph.
_EXTERNAL_DATA_LOCATION = re.compile(rb"\x0a\x08location\x12([\x01-\x7f])")


@dataclass(frozen=True)
class DenseLayer:
    weights_path: Path
    activation: Activation
    has_residual: bool


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    """Everything that determines a model's vectors."""

    graph_path: Path
    tokenizer_path: Path
    max_tokens: int
    is_lowercased: bool = False
    query_prompt: str = ""
    document_prompt: str = ""
    pooling_modes: tuple[PoolingMode, ...] = ("mean",)
    is_prompt_pooled: bool = True
    layers: tuple[DenseLayer | Literal["normalize"], ...] = ()  # applied after pooling
    is_truncatable: bool = False  # a prefix of a vector is a valid vector (Matryoshka)
    digest: str = ""  # of all files that were read


class _Module(BaseModel):
    type: str
    path: str = ""


class _Modules(RootModel[list[_Module]]):
    root: list[_Module] = []


class _TransformerConfig(BaseModel):
    max_seq_length: PositiveInt | None = None
    do_lower_case: bool = False


class _TokenizerConfig(BaseModel):
    model_max_length: float = Field(MAX_SEQUENCE_TOKENS, gt=0)


class _ArchitectureConfig(BaseModel):
    max_position_embeddings: PositiveInt = MAX_SEQUENCE_TOKENS
    is_matryoshka: bool = False
    matryoshka_dimensions: list[int] | None = None


class _EncoderConfig(BaseModel):
    prompts: dict[str, str | None] = {}
    default_prompt_name: str | None = None
    truncate_dim: int | None = None

    def get_prompt(self, *names: str) -> str:
        prompts = (self.prompts.get(name or "") for name in (*names, self.default_prompt_name))
        return next(filter(None, prompts), "")


class _PoolingConfig(BaseModel, extra="allow"):
    pooling_mode: PoolingMode | tuple[PoolingMode, ...] | None = None
    include_prompt: bool = True

    @property
    def modes(self) -> tuple[PoolingMode, ...]:
        if self.pooling_mode:
            return (self.pooling_mode,) if isinstance(self.pooling_mode, str) else self.pooling_mode
        flags = self.model_extra or {}  # the format before sentence-transformers 5.4
        modes = tuple(mode for flag, mode in _POOLING_MODES_BY_FLAG.items() if flags.get(flag))
        return modes or ("mean",)


class _DenseConfig(BaseModel):
    activation_function: str = "Tanh"
    use_residual: bool = False


def read_model_config(files: ModelFiles) -> ModelConfig:
    """Read the configuration, and fetch the files that it needs. Raises `InvalidModelError`.

    As in sentence-transformers, a model without `modules.json` uses mean pooling.
    """
    graph_name = _select_graph(files)
    reader = _FileReader(files)
    pooling = _PoolingConfig()
    layers: list[DenseLayer | Literal["normalize"]] = []
    for module in reader.parse_optional("modules.json", _Modules).root:
        match module.type.rpartition(".")[2]:
            case "Transformer":
                pass
            case "Pooling":
                pooling = reader.parse(f"{module.path}/config.json", _PoolingConfig)
            case "Dense":
                layers.append(_read_dense_layer(reader, module.path))
            case "Normalize":
                layers.append("normalize")
            case _:
                raise InvalidModelError(f"Its module {module.type} is not supported.")
    transformer = reader.parse_optional("sentence_bert_config.json", _TransformerConfig)
    encoder = reader.parse_optional("config_sentence_transformers.json", _EncoderConfig)
    architecture = reader.parse_optional("config.json", _ArchitectureConfig)
    tokenizer = reader.parse_optional("tokenizer_config.json", _TokenizerConfig)
    max_tokens = transformer.max_seq_length or min(
        tokenizer.model_max_length, architecture.max_position_embeddings
    )
    tokenizer_path, graph_path = reader.get_path(TOKENIZER_FILE), reader.get_path(graph_name)
    for location in _list_external_data(graph_path):
        reader.get_path(posixpath.normpath(posixpath.join(posixpath.dirname(graph_name), location)))
    return ModelConfig(
        graph_path=graph_path,
        tokenizer_path=tokenizer_path,
        max_tokens=int(min(max_tokens, MAX_SEQUENCE_TOKENS)),
        is_lowercased=transformer.do_lower_case,
        query_prompt=encoder.get_prompt("query"),
        document_prompt=encoder.get_prompt("document", "passage", "corpus"),
        pooling_modes=pooling.modes,
        is_prompt_pooled=pooling.include_prompt,
        layers=tuple(layers),
        is_truncatable=bool(
            encoder.truncate_dim or architecture.is_matryoshka or architecture.matryoshka_dimensions
        ),
        digest=reader.compute_digest(),
    )


def compute_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class _FileReader:
    """Records the files that it opens, which the digest then covers."""

    def __init__(self, files: ModelFiles) -> None:
        self._files = files
        self._paths_by_name: dict[str, Path] = {}

    def get_path(self, name: str) -> Path:
        if name not in self._files.names:
            raise InvalidModelError(f"Its file {name} is missing.")
        path = self._paths_by_name[name] = self._files.get_path(name)
        if not os.access(path, os.R_OK):
            raise InvalidModelError(f"Its file {name} is not readable by this user.")
        if not path.stat().st_size:
            raise InvalidModelError(f"Its file {name} is empty.")
        return path

    def parse(self, name: str, schema: type[Schema]) -> Schema:
        content = self.get_path(name).read_bytes().removeprefix(b"\xef\xbb\xbf")
        try:
            return schema.model_validate_json(content)
        except ValidationError as error:
            detail = error.errors()[0]
            field_name = "".join(f"{part}: " for part in detail["loc"][:1])
            raise InvalidModelError(
                f"Its file {name} is invalid ({field_name}{detail['msg']})."
            ) from error

    def parse_optional(self, name: str, schema: type[Schema]) -> Schema:
        return self.parse(name, schema) if name in self._files.names else schema()

    def compute_digest(self) -> str:
        """Databases record this value, so a change to it makes their model unavailable."""
        lines = (
            f"{compute_checksum(path)}  {name}\n"
            for name, path in sorted(self._paths_by_name.items())
        )
        return hashlib.sha256("".join(lines).encode()).hexdigest()[:DIGEST_LENGTH]


def _select_graph(files: ModelFiles) -> str:
    """Prefer the unmodified graph, `model.onnx`, to quantized and optimized variants."""
    names = [name for name in files.names if re.fullmatch(r"(onnx/)?[^/.][^/]*\.onnx", name)]
    if not names:
        raise InvalidModelError(
            "It has no ONNX graph, such as onnx/model.onnx. Export one with "
            "`optimum-cli export onnx`, add it to a copy of the model, and name that directory."
        )
    return min(names, key=lambda name: (posixpath.basename(name) != "model.onnx", len(name), name))


def _read_dense_layer(reader: _FileReader, directory: str) -> DenseLayer:
    config = reader.parse(f"{directory}/config.json", _DenseConfig)
    match config.activation_function.rpartition(".")[2]:
        case "Identity" | "Tanh" | "ReLU" | "Sigmoid" as activation:
            weights_path = reader.get_path(f"{directory}/model.safetensors")
            return DenseLayer(weights_path, activation, config.use_residual)
    raise InvalidModelError(f"Its activation {config.activation_function} is not supported.")


def _list_external_data(graph_path: Path) -> set[str]:
    """Return the files, relative to the graph, that contain its weights."""
    with (
        graph_path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        return {
            data[match.end() : match.end() + ord(match[1])].decode(errors="replace")
            for match in _EXTERNAL_DATA_LOCATION.finditer(data)
        }
