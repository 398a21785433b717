"""Inference with one loaded model: tokenizer, ONNX graph, pooling and dense layers."""

import os
from collections.abc import Callable
from typing import Literal

import numpy as np

from kb.embedding.model_config import Activation, DenseLayer, ModelConfig, PoolingMode
from kb.embedding.model_files import InvalidModelError
from kb.storage.vector_codec import Vectors

VectorFunction = Callable[[Vectors], Vectors]

MAX_CHARACTERS_PER_TOKEN = 32  # limits the text that is tokenized only to be truncated
POOLED_OUTPUT = "sentence_embedding"  # a graph with this output includes all modules
TOKEN_OUTPUTS = ("last_hidden_state", "token_embeddings")

# Each builds an input of the graph from the token ids.
_INPUT_BUILDERS: dict[str, Callable[[list[int]], object]] = {
    "input_ids": lambda token_ids: token_ids,
    "attention_mask": lambda token_ids: [1] * len(token_ids),
    "token_type_ids": lambda token_ids: [0] * len(token_ids),
    "position_ids": lambda token_ids: range(len(token_ids)),
}
_INPUT_DTYPES = {"tensor(int64)": np.int64, "tensor(int32)": np.int32, "tensor(bool)": np.bool_}
_ACTIVATIONS: dict[Activation, VectorFunction] = {
    "Identity": lambda vector: vector,
    "Tanh": np.tanh,
    "ReLU": lambda vector: np.maximum(vector, 0),
    "Sigmoid": lambda vector: (1 + np.tanh(vector / 2)) / 2,
}


class OnnxModel:
    """Thread-safe. Each call uses one core. The constructor raises `InvalidModelError`."""

    def __init__(self, config: ModelConfig) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # onnxruntime reads it on import
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        self.config = config
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        try:
            self._session = onnxruntime.InferenceSession(
                str(config.graph_path), options, providers=["CPUExecutionProvider"]
            )
            tokenizer = Tokenizer.from_file(config.tokenizer_path)
            self._layers = [_load_layer(layer) for layer in config.layers]
        except Exception as error:  # these libraries' errors have no common base class
            raise InvalidModelError(
                f"Its files cannot be loaded. If they were cloned, run `git lfs pull`. ({error})"
            ) from error
        tokenizer.padding = None
        tokenizer.truncation = Truncation(config.max_tokens)
        self._tokenizer = tokenizer.compile()

        self._input_dtypes = {}
        for graph_input in self._session.get_inputs():
            if graph_input.name not in _INPUT_BUILDERS or graph_input.type not in _INPUT_DTYPES:
                raise InvalidModelError(
                    f"Its graph has the unsupported input {graph_input.name}, a {graph_input.type}."
                )
            self._input_dtypes[graph_input.name] = _INPUT_DTYPES[graph_input.type]
        output_names = [output.name for output in self._session.get_outputs()]
        known_names = (name for name in (POOLED_OUTPUT, *TOKEN_OUTPUTS) if name in output_names)
        self._output_name = next(known_names, output_names[0])
        if self._output_name == "logits":
            raise InvalidModelError("Its graph is a classifier or a language model.")

    def embed_query(self, text: str) -> Vectors:
        return self._embed_text(self.config.query_prompt, text)

    def embed_document(self, text: str) -> Vectors:
        return self._embed_text(self.config.document_prompt, text)

    def _embed_text(self, prompt: str, text: str) -> Vectors:
        """Return a vector of the model's own length, which need not be normalized."""
        token_ids = self._tokenize_text(prompt + text) or [0]
        inputs: dict[str, object] = {
            name: np.array([_INPUT_BUILDERS[name](token_ids)], dtype)
            for name, dtype in self._input_dtypes.items()
        }
        output: Vectors = self._session.run([self._output_name], inputs)[0][0].astype(np.float32)
        if output.ndim == 1:
            return output
        start = 0
        if prompt and not self.config.is_prompt_pooled:
            prefix = os.path.commonprefix([self._tokenize_text(prompt), token_ids])  # noqa: RUF071
            start = min(len(prefix), len(token_ids) - 1)
        vector = np.concatenate(
            [_pool_tokens(output, start, mode) for mode in self.config.pooling_modes]
        )
        for apply_layer in self._layers:
            vector = apply_layer(vector)
        return vector

    def _tokenize_text(self, text: str) -> list[int]:
        text = text[: self.config.max_tokens * MAX_CHARACTERS_PER_TOKEN]
        return list(self._tokenizer.encode(text.lower() if self.config.is_lowercased else text).ids)


def _pool_tokens(token_vectors: Vectors, start: int, mode: PoolingMode) -> Vectors:
    """Combine the vectors of the tokens from index `start` on."""
    rows = token_vectors[start:]
    match mode:
        case "cls":
            pooled = rows[0]
        case "lasttoken":
            pooled = rows[-1]
        case "max":
            pooled = rows.max(axis=0)
        case "mean":
            pooled = rows.mean(axis=0)
        case "mean_sqrt_len_tokens":
            pooled = rows.sum(axis=0) / np.sqrt(len(rows))
        case "weightedmean":
            pooled = np.average(rows, axis=0, weights=np.arange(start, len(token_vectors)) + 1)
    return np.asarray(pooled, np.float32)


def _load_layer(layer: DenseLayer | Literal["normalize"]) -> VectorFunction:
    if not isinstance(layer, DenseLayer):
        return lambda vector: vector / np.linalg.norm(vector)
    from safetensors.numpy import load_file

    tensors = load_file(layer.weights_path)
    weight, bias = tensors["linear.weight"], tensors.get("linear.bias", 0)
    projection = tensors.get("residual.weight")  # only if the layer changes the vector's length

    def apply_dense_layer(vector: Vectors) -> Vectors:
        output = _ACTIVATIONS[layer.activation](weight @ vector + bias)
        if layer.has_residual:
            return output + (vector if projection is None else projection @ vector)
        return output

    return apply_dense_layer
