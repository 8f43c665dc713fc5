"""The built-in embedder: an ONNX model, run locally by fastembed. Its download is our only use of the network."""

import os
import threading
import time
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from mnemolog.domain.errors import Unavailable

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
_DEFAULT_FILE = "onnx/model_quantized.onnx"
_RETRY_SECONDS = 120


def model_cache() -> Path:
    if folder := os.environ.get("MNEMOLOG_MODELS"):
        return Path(folder)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mnemolog" / "models"


@cache
def local_embedder(name: str) -> "LocalEmbedder":
    """Return the process's one embedder for a model, however many stores it opens."""
    return LocalEmbedder(name)


class LocalEmbedder:
    """`name` is a model that fastembed lists, or a Hugging Face repository or folder with `onnx/model.onnx`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._lock = threading.Lock()
        self._model: Any = None

    def embed(self, texts: list[str]) -> Any:
        # One text a call: a quantised model's vector for a text depends on the rest of its batch.
        return list(self._loaded().embed(texts, batch_size=1))

    def _loaded(self) -> Any:
        with self._lock:
            if self._model is None:
                self._model = self._load_unless_it_just_failed()
            return self._model

    def _load_unless_it_just_failed(self) -> Any:
        # The failure is noted in a file, so that each run of a command doesn't wait for the dead network again.
        failure = model_cache() / f"{sha256(self.name.encode()).hexdigest()[:16]}.failed"
        advice = "Check the name and the network, or use embedder=None (--embedder none) for keywords only."
        if failure.exists() and 0 <= time.time() - failure.stat().st_mtime < _RETRY_SECONDS:
            raise Unavailable(f"The model {self.name!r} failed to load a moment ago ({failure.read_text()}). {advice}")
        failure.parent.mkdir(parents=True, exist_ok=True)
        try:
            return self._load()
        except Exception as error:
            failure.write_text(type(error).__name__)
            raise Unavailable(f"The model {self.name!r} can't be loaded ({type(error).__name__}). {advice}") from error

    def _load(self) -> Any:
        import onnxruntime
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType

        onnxruntime.disable_telemetry_events()
        listed = {model["model"].lower(): model for model in TextEmbedding.list_supported_models()}
        if model := listed.get(self.name.lower()):
            repository, files = model["sources"]["hf"], [model["model_file"], *model["additional_files"]]
        else:
            repository, files = self.name, [_DEFAULT_FILE if self.name == DEFAULT_MODEL else "onnx/model.onnx"]
            source = ModelSource(hf=repository)
            TextEmbedding.add_custom_model(self.name, PoolingType.MEAN, True, source, dim=0, model_file=files[0])
        # We fetch the files ourselves because fastembed sleeps and retries when it can't.
        folder = _fetch(repository, files) if repository else None
        return TextEmbedding(self.name, cache_dir=str(model_cache()), specific_model_path=folder)


def _fetch(repository: str, files: list[str]) -> str:
    """Return the folder that holds a model's files, and download them first if they are not on this machine."""
    if Path(repository, files[0]).is_file():
        return repository
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    wanted = [*files, "config.json", "tokenizer.json", "tokenizer_config.json"]
    cached = [try_to_load_from_cache(repository, name, cache_dir=model_cache()) for name in wanted]
    if all(isinstance(path, str) for path in cached):
        return str(Path(str(cached[-1])).parent)
    patterns = [*wanted, "special_tokens_map.json"]
    return str(snapshot_download(repository, allow_patterns=patterns, cache_dir=model_cache()))
