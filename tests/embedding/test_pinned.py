"""`reindex` with a sentence-transformers model, from a directory or the hub."""

import json
import shutil

import pytest
from huggingface_hub import constants

from kb.core.errors import ServiceUnavailableError
from kb.embedding import LOCAL_MODEL, PinnedModel
from kb.embedding.presets import PRESETS
from kb.health.checks.embeddings import check_embeddings
from tests.embedding.tiny_models import build_model_files, write_files
from tests.fakes.hub import FakeHub
from tests.search.factories import index_all, make_document, search_titles

GUIDES = [make_document("Cars", "car car car"), make_document("Soup", "soup soup soup")]
CLS_POOLING = {"pooling_mode": "cls"}


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with FakeHub() as fake:
        url_template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, fake.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url_template)
        monkeypatch.setattr(constants, "ENDPOINT", fake.url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", constants.DEFAULT_ETAG_TIMEOUT)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        yield fake


def embed_on_replica(make_app, app, **settings):
    embedder = make_app(replica_of=app, **settings).embedders.get_current_embedder()
    return embedder.embed_query("car").tolist()


def test_reindex_moves_to_directory_model_and_back(app, cli, tmp_path):
    index_all(app, *GUIDES)
    directory = write_files(tmp_path / "tiny", build_model_files())
    result = json.loads(cli(app, "reindex", "--model", directory / "onnx/..", "--json").stdout)
    assert (result["previous_model"], result["chunks"]) == (LOCAL_MODEL, 2)
    assert PinnedModel.parse(result["model"]).location == str(directory)
    assert search_titles(app, "soup", mode="semantic")[0] == "Soup"
    [check] = check_embeddings(app.embedders, app.settings, has_database=True, is_live=False)
    assert check.status == "ok"
    assert "already uses" in cli(app, "reindex", "--model", directory).stdout
    assert f"to {LOCAL_MODEL}" in cli(app, "reindex", "--model", "local").stdout


def test_empty_knowledge_base_keeps_chosen_preset_despite_voyage_key(make_app, cli, hub, voyage):
    app, preset = make_app(**voyage.settings), PRESETS["multilingual"]
    commit = hub.commit_files(preset.repository, build_model_files())
    assert "New documents will use" in cli(app, "reindex", "--model", "multilingual").stdout
    index_all(app, *GUIDES)
    embedder = app.embedders.get_current_embedder()
    assert embedder.name.startswith(f"{preset.repository}@{commit}#")
    assert (embedder.thresholds, voyage.call_count) == (preset.thresholds, 0)


def test_replica_uses_pinned_commit_after_main_branch_changes(app, make_app, cli, hub, tmp_path):
    files = build_model_files({"model.safetensors": b"unused"}, has_external_data=True)
    hub.commit_files("acme/tiny", files)
    assert cli(app, "reindex", "--model", "acme/tiny").exit_code == 0
    assert not any("safetensors" in route for route in hub.routes)
    hub.commit_files("acme/tiny", build_model_files(pooling=CLS_POOLING))
    hub.routes.clear()
    expected = embed_on_replica(make_app, app)
    assert not hub.routes  # the download cache suffices

    next((tmp_path / "cache").rglob("weights.bin")).unlink()
    assert embed_on_replica(make_app, app) == expected
    shutil.rmtree(tmp_path / "cache")
    hub.routes.clear()
    copy = write_files(tmp_path / "copy", files)
    assert embed_on_replica(make_app, app, local_model=copy) == expected
    assert not hub.routes


def test_changed_directory_is_rejected_until_a_valid_copy_is_set(app, make_app, cli, tmp_path):
    directory = write_files(tmp_path / "tiny", build_model_files())
    cli(app, "reindex", "--model", directory)
    expected = embed_on_replica(make_app, app)
    copy = shutil.copytree(directory, tmp_path / "copy")
    write_files(directory, build_model_files(pooling=CLS_POOLING))
    with pytest.raises(ServiceUnavailableError, match="changed or are damaged"):
        embed_on_replica(make_app, app)
    assert embed_on_replica(make_app, app, local_model=copy) == expected


def test_unusable_choice_names_cause_and_changes_nothing(app, cli, hub, tmp_path):
    hub.commit_files("acme/torch-only", build_model_files({"onnx/model.onnx": None}))
    hub.commit_files("acme/wide", build_model_files(dimension_count=768))
    hub.commit_files("acme/overflowing", build_model_files(scale=float("nan")))
    for name, expected_message in {
        "acme/unknown": "no such model",
        "acme/wide@v2": "no such revision",
        "acme/torch-only": "no ONNX graph",
        "acme/wide": "768 dimensions",
        "acme/overflowing": "NaN",
        tmp_path / "absent": "does not exist",
        "granit": "OWNER/NAME",
    }.items():
        result = cli(app, "reindex", "--model", name)
        assert result.exit_code
        assert expected_message in " ".join(result.stderr.split())
    hub.stop()
    assert "To work offline" in " ".join(cli(app, "reindex", "--model", "acme/wide").stderr.split())
    assert app.embedders.get_recorded_model() is None


@pytest.mark.parametrize(
    ("files", "arguments"), [({"config.json": {"is_matryoshka": True}}, []), ({}, ["--truncate"])]
)
def test_matryoshka_model_is_truncated_to_stored_dimensions(app, cli, tmp_path, files, arguments):
    write_files(tmp_path, build_model_files(files, dimension_count=768))
    assert cli(app, "reindex", "--model", tmp_path, *arguments).exit_code == 0
    vector = app.embedders.get_current_embedder().embed_query("car")
    assert (vector.shape, vector @ vector) == ((512,), pytest.approx(1))
