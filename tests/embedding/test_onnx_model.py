"""A model's own configuration determines its vectors."""

import numpy as np
import pytest
from onnx import TensorProto

from kb.embedding.model_config import read_model_config
from kb.embedding.model_files import DirectoryFiles, InvalidModelError
from kb.embedding.onnx_model import OnnxModel
from tests.embedding.tiny_models import (
    VOCABULARY,
    build_dense_files,
    build_model_files,
    list_modules,
    write_files,
)

PROMPTS = {
    "config_sentence_transformers.json": {"prompts": {"query": "query ", "passage": "passage "}}
}


@pytest.fixture
def load_model(tmp_path):
    def load_generated_model(*arguments, **options):
        directory = write_files(tmp_path, build_model_files(*arguments, **options))
        return OnnxModel(read_model_config(DirectoryFiles(directory)))

    return load_generated_model


def get_token_weights(vector):
    return {token: float(value) for token, value in zip(VOCABULARY, vector, strict=True) if value}


@pytest.mark.parametrize(
    ("pooling", "expected"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, {"[CLS]": 1}),
        ({"pooling_mode": "lasttoken"}, {"car": 1}),
        ({"pooling_mode": "max"}, {"[CLS]": 1, "page": 1, "car": 1}),
        ({"pooling_mode_mean_tokens": True}, {"[CLS]": 0.25, "page": 0.5, "car": 0.25}),
        ({"pooling_mode": "mean_sqrt_len_tokens"}, {"[CLS]": 0.5, "page": 1, "car": 0.5}),
        ({"pooling_mode": "weightedmean"}, {"[CLS]": 0.1, "page": 0.5, "car": 0.4}),
    ],
)
def test_tokens_are_pooled_in_configured_mode(load_model, pooling, expected):
    vector = load_model(pooling=pooling).embed_document("page page car")
    assert get_token_weights(vector) == pytest.approx(expected)


def test_several_pooling_modes_are_concatenated(load_model):
    vector = load_model(pooling={"pooling_mode": ["lasttoken", "cls"]}).embed_document("car")
    assert list(map(get_token_weights, np.split(vector, 2))) == [{"car": 1}, {"[CLS]": 1}]


def test_queries_and_documents_get_their_own_prompts(load_model):
    model = load_model(PROMPTS)
    assert get_token_weights(model.embed_query("car")).keys() == {"[CLS]", "query", "car"}
    assert get_token_weights(model.embed_document("car")).keys() == {"[CLS]", "passage", "car"}


def test_prompt_is_not_pooled_if_include_prompt_is_false(load_model):
    model = load_model(PROMPTS, pooling={"pooling_mode": "mean", "include_prompt": False})
    assert get_token_weights(model.embed_query("car soup")) == {"soup": 0.5, "car": 0.5}
    assert model.embed_query(" ").any()


@pytest.mark.parametrize(
    ("files", "expected_tokens"),
    [
        ({"sentence_bert_config.json": {"max_seq_length": 3, "do_lower_case": True}}, "page soup"),
        ({"tokenizer_config.json": {"model_max_length": 2}}, "page"),
        (
            {
                "tokenizer_config.json": {"model_max_length": 10**30},
                "config.json": b'\xef\xbb\xbf{\r\n"max_position_embeddings": 3}',
            },
            "page [UNK]",
        ),
    ],
)
def test_configured_length_and_case_apply(load_model, files, expected_tokens):
    vector = load_model(files).embed_document("page SOUP car")
    assert get_token_weights(vector).keys() == {"[CLS]", *expected_tokens.split()}


def test_modules_after_pooling_apply_in_order(load_model):
    weight = np.arange(14).reshape(2, 7) / 10
    files = build_dense_files(weight, [0, -1], activation_function="torch.nn.modules.Tanh")
    model = load_model(files | {"modules.json": list_modules("Pooling", "Normalize", "Dense")})
    expected = np.tanh((weight[:, 1] + weight[:, 6]) / np.sqrt(2) + [0, -1])
    assert model.embed_document("car") == pytest.approx(expected)


def test_graph_gets_exactly_the_inputs_that_it_declares(load_model):
    inputs = ("input_ids", "token_type_ids", "position_ids")
    model = load_model(inputs=inputs, input_type=TensorProto.INT32)
    assert get_token_weights(model.embed_document("car")) == {"[CLS]": 0.5, "car": 0.5}


def test_unmodified_graph_is_preferred_to_variants(load_model):
    model = load_model({"onnx/model_O4.onnx": b"other", "q.onnx": b"other"})
    assert model.config.graph_path.name == "model.onnx"


def test_digest_is_stable_and_covers_only_files_that_are_read(tmp_path):
    def compute_digest(**files):
        write_files(tmp_path, files)
        return read_model_config(DirectoryFiles(tmp_path)).digest

    digest = compute_digest(**{"model.onnx": b"graph", "tokenizer.json": b"{}"})
    assert digest == "f9ec01a69736c7a4", "Databases record this value."
    assert compute_digest(**{"README.md": b"text"}) == digest
    assert compute_digest(**{"sentence_bert_config.json": b"{}"}) != digest


@pytest.mark.parametrize(
    ("files", "options", "expected_message"),
    [
        ({"onnx/model.onnx": None}, {}, "no ONNX graph"),
        ({"onnx/model.onnx": b""}, {}, "model.onnx is empty"),
        ({"onnx/model.onnx": b"version https://git-lfs"}, {}, "git lfs pull"),
        ({"tokenizer.json": None}, {}, "tokenizer.json is missing"),
        ({"onnx/weights.bin": None}, {"has_external_data": True}, "weights.bin is missing"),
        ({"modules.json": b"[{"}, {}, "modules.json is invalid"),
        ({"modules.json": list_modules("LSTM")}, {}, "LSTM is not supported"),
        ({}, {"pooling": {"pooling_mode": "median"}}, "invalid .pooling_mode"),
        ({}, {"inputs": ("input_ids", "pixel_values")}, "unsupported input pixel_values"),
    ],
)
def test_unusable_model_raises_error_that_names_cause(load_model, files, options, expected_message):
    with pytest.raises(InvalidModelError, match=expected_message):
        load_model(files, **options)
