"""Copies a sentence-transformers model to a directory, and adds an ONNX graph of its weights.

Usage: python export_onnx.py REPOSITORY OUTPUT_DIRECTORY. It needs torch, onnxscript and
sentence-transformers, which the project does not install, and imports nothing from the project.
"""

import json
import shutil
import sys
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from sentence_transformers import SentenceTransformer

# The last is longer than the window of a model with local attention.
REFERENCE_TEXTS = ["Publish a page", "ページを公開する方法", "Die Seite ist gesperrt. " * 60]


class TokenEncoder(torch.nn.Module):
    def __init__(self, transformer: torch.nn.Module) -> None:
        super().__init__()
        self.transformer = transformer

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.transformer(input_ids=input_ids, attention_mask=attention_mask)[0]


def export_model(repository: str, output_directory: Path) -> None:
    """Also writes `reference.json`, with torch's vectors of `REFERENCE_TEXTS`."""
    snapshot = snapshot_download(
        repository, allow_patterns=["*.json", "*.safetensors"], max_workers=1
    )
    shutil.copytree(snapshot, output_directory, dirs_exist_ok=True)
    model = SentenceTransformer(snapshot, device="cpu", model_kwargs={"dtype": torch.float32})
    inputs = model.tokenizer(REFERENCE_TEXTS[-1:], return_tensors="pt", truncation=True)
    sequence_axis = {1: torch.export.Dim.DYNAMIC}
    (output_directory / "onnx").mkdir(exist_ok=True)
    torch.onnx.export(
        TokenEncoder(model[0].auto_model).eval(),
        (inputs["input_ids"], inputs["attention_mask"]),
        output_directory / "onnx/model.onnx",
        output_names=["last_hidden_state"],
        dynamic_shapes=(sequence_axis, sequence_axis),
    )
    vectors = model.encode_document(REFERENCE_TEXTS, normalize_embeddings=True).tolist()
    reference = dict(zip(REFERENCE_TEXTS, vectors, strict=True))
    (output_directory / "reference.json").write_text(json.dumps(reference))


if __name__ == "__main__":
    export_model(sys.argv[1], Path(sys.argv[2]))
