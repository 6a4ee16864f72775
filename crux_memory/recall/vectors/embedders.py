"""Two ready-made embedders. Any function from a list of texts to vectors will do as well."""

import contextlib
import functools
import os
import threading
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from crux_memory.errors import require
from crux_memory.recall.vectors.adapters import EmbedFunction
from crux_memory.support.async_bridge import resolve

DEFAULT_LOCAL_MODEL = "Xenova/all-MiniLM-L6-v2"
#: Its 8-bit weights run nearly twice as fast as the full ones, and their vectors can be searched together.
_DEFAULT_WEIGHTS = "onnx/model_quantized.onnx"
#: Up to so many characters, it is as quick on one thread. Further threads would go on spinning after the call, which
#: costs ten times the processor time of the call itself.
_FOR_ONE_THREAD = 500

# OpenAI takes 2,048 inputs and 300,000 tokens in a request, and 8,192 tokens in an input. A token is at least a byte.
_REQUEST_BYTES = 300_000
_INPUT_BYTES = 8_000

_loading = threading.Lock()


@functools.cache
def local_embedder(model: str = DEFAULT_LOCAL_MODEL) -> EmbedFunction:
    """A fastembed model that runs in this process. It is downloaded and loaded on first use."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # both are read when their library loads
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    require("fastembed", "local")
    return _Local(model)


class _Local:
    """It has the methods of Chroma's embedding functions."""

    def __init__(self, model: str) -> None:
        self._model = model

    def __call__(self, texts: list[str]) -> Any:
        order = np.argsort([len(text) for text in texts])  # a batch is padded to its longest text
        vectors = self._loaded_for(texts).embed([texts[at] for at in order], batch_size=32)
        return np.array(list(vectors))[order.argsort()]

    def embed_query(self, texts: list[str]) -> Any:
        return np.array(list(self._loaded_for(texts).query_embed(texts)))

    def _loaded_for(self, texts: list[str]) -> Any:
        """Each number of threads takes a copy of the model, so only the small default one gets two."""
        is_little_work = self._model == DEFAULT_LOCAL_MODEL and sum(map(len, texts)) <= _FOR_ONE_THREAD
        with _loading:
            return _load(self._model, 1 if is_little_work else None)


@functools.cache
def _load(model: str, threads: int | None) -> Any:
    import platformdirs

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "IProgress not found")  # tqdm, in a notebook, of bars that are never shown
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType

    if model == DEFAULT_LOCAL_MODEL and all(model != known["model"] for known in TextEmbedding.list_supported_models()):
        TextEmbedding.add_custom_model(model, PoolingType.MEAN, True, ModelSource(hf=model), 384, _DEFAULT_WEIGHTS)
    # fastembed's own default is a temporary folder, which others can write to and a restart empties.
    folder = os.environ.get("FASTEMBED_CACHE_PATH") or platformdirs.user_cache_dir("crux-memory")
    for known in TextEmbedding.list_supported_models():
        if known["model"].lower() == model.lower() and known["sources"]["hf"]:
            _download_quietly(known["sources"]["hf"], [known["model_file"], *known["additional_files"]], folder)
    return TextEmbedding(model, folder, threads)


def _download_quietly(repository: str, files: list[str], folder: str) -> None:
    """fastembed turns the download's progress bars on just before it starts one, so the files must be there first."""
    from fastembed import TextEmbedding
    from huggingface_hub import try_to_load_from_cache
    from huggingface_hub.utils.tqdm import are_progress_bars_disabled, disable_progress_bars, enable_progress_bars

    if all(isinstance(try_to_load_from_cache(repository, file, folder), str) for file in files):
        return
    had_bars = not are_progress_bars_disabled()
    disable_progress_bars()
    try:
        with contextlib.suppress(Exception):  # fastembed then tries for itself, and says what went wrong
            TextEmbedding.download_files_from_huggingface(repository, folder, files)
    finally:
        if had_bars:
            enable_progress_bars()


def openai_embedder(
    model: str = "text-embedding-3-small",
    *,
    client: Any = None,
    dimensions: int | None = None,
    batch_size: int = 2048,
    **client_options: Any,
) -> EmbedFunction:
    """Embeds through OpenAI or a compatible server.

    Give a `client`, sync or async, or the options to make one from, such as `base_url` and `api_key`.
    """
    require("openai", "openai")
    import openai

    client = client or openai.OpenAI(**client_options)
    options = {"model": model} | ({"dimensions": dimensions} if dimensions else {})

    def embed(texts: list[str]) -> Any:
        replies = (resolve(client.embeddings.create(input=batch, **options)) for batch in _batches(texts, batch_size))
        return [item.embedding for reply in replies for item in sorted(reply.data, key=lambda item: item.index or 0)]

    return embed


def _batches(texts: list[str], most: int) -> Iterator[list[str]]:
    batch: list[str] = []
    size = 0
    for text in texts:
        encoded = text.encode()[:_INPUT_BYTES] or b" "  # an empty input is an error
        if batch and (len(batch) >= most or size + len(encoded) > _REQUEST_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(encoded.decode(errors="ignore"))
        size += len(encoded)
    if batch:
        yield batch
