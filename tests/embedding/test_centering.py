from kb.embedding.base import normalize_vectors
from kb.embedding.centering import CenteredModel
from kb.embedding.model_config import read_model_config
from kb.embedding.model_files import DirectoryFiles
from kb.embedding.onnx_model import OnnxModel
from tests.embedding.tiny_models import build_model_files, write_files


def test_centering_separates_texts_that_share_a_dominant_direction(tmp_path):
    prompts = {"config_sentence_transformers.json": {"prompts": {"query": "page "}}}
    files = build_model_files(prompts, pooling={"pooling_mode": "max"})
    config = read_model_config(DirectoryFiles(write_files(tmp_path, files)))

    def compute_cosine(model):
        car, soup = (normalize_vectors(model.embed_query(text)) for text in ("car", "soup"))
        return car @ soup

    assert compute_cosine(OnnxModel(config)) > 0.66
    assert compute_cosine(CenteredModel(config)) < 0.5
