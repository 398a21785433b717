"""Generates the files of tiny sentence-transformers models, whose vectors are easy to predict."""

import json

import numpy as np
import safetensors.numpy
from onnx import TensorProto, helper, numpy_helper

VOCABULARY = ["[UNK]", "[CLS]", "query", "passage", "page", "soup", "car"]
TOKENIZER = {
    "version": "1.0",
    "added_tokens": [],
    "pre_tokenizer": {"type": "Whitespace"},
    "post_processor": {
        "type": "TemplateProcessing",
        "single": [
            {"SpecialToken": {"id": "[CLS]", "type_id": 0}},
            {"Sequence": {"id": "A", "type_id": 0}},
        ],
        "pair": [{"Sequence": {"id": "A", "type_id": 0}}, {"Sequence": {"id": "B", "type_id": 1}}],
        "special_tokens": {"[CLS]": {"id": "[CLS]", "ids": [1], "tokens": ["[CLS]"]}},
    },
    "model": {
        "type": "WordLevel",
        "vocab": {token: index for index, token in enumerate(VOCABULARY)},
        "unk_token": "[UNK]",
    },
}


def build_model_files(
    overrides=(),
    *,
    pooling=None,
    dimension_count=None,
    inputs=("input_ids", "attention_mask"),
    input_type=TensorProto.INT64,
    has_external_data=False,
    scale=1,
):
    """Return file contents by name. A token's vector is one-hot, in the order of `VOCABULARY`.

    `overrides` maps a name to bytes, to a JSON value, or to None to omit the file.
    """
    dimension_count = dimension_count or len(VOCABULARY)
    table = np.eye(len(VOCABULARY), dimension_count, dtype=np.float32) * scale
    initializer = numpy_helper.from_array(table, "table")
    if has_external_data:
        initializer.ClearField("raw_data")
        initializer.data_location = TensorProto.EXTERNAL
        initializer.external_data.add(key="location", value="weights.bin")
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["last_hidden_state"])],
        "tiny",
        [helper.make_tensor_value_info(name, input_type, [1, None]) for name in inputs],
        [helper.make_tensor_value_info("last_hidden_state", TensorProto.FLOAT, None)],
        [initializer],
    )
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])
    files = {
        "onnx/model.onnx": model.SerializeToString(),
        "onnx/weights.bin": table.tobytes() if has_external_data else None,
        "tokenizer.json": TOKENIZER,
        "modules.json": list_modules("Pooling"),
        "Pooling/config.json": pooling or {"pooling_mode_mean_tokens": True},
    } | dict(overrides)
    return {
        name: content if isinstance(content, bytes) else json.dumps(content).encode()
        for name, content in files.items()
        if content is not None
    }


def list_modules(*class_names):
    """Return the value of `modules.json`. Each module's directory is named after its class."""
    return [
        {"type": f"sentence_transformers.models.{name}", "path": name}
        for name in ("Transformer", *class_names)
    ]


def build_dense_files(weight, bias, **config):
    tensors = {"linear.weight": np.float32(weight), "linear.bias": np.float32(bias)}
    return {"Dense/config.json": config, "Dense/model.safetensors": safetensors.numpy.save(tensors)}


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)
    return directory
