"""Real vectors, computed once and kept in the user's cache folder."""

import hashlib
import pickle

import numpy as np
import platformdirs

from crux_memory import local_embedder

FILE = platformdirs.user_cache_path("crux-memory", ensure_exists=True) / "benchmark-vectors-8-bit.pickle"


class Cached:
    """`local_embedder()`, with each text embedded only once."""

    def __init__(self):
        self.known = pickle.loads(FILE.read_bytes()) if FILE.exists() else {}
        self.saved = len(self.known)

    def __call__(self, texts):
        keys = [hashlib.md5(text.encode()).digest() for text in texts]
        if new := {key: text for key, text in zip(keys, texts, strict=True) if key not in self.known}:
            self.known.update(zip(new, local_embedder()(list(new.values())), strict=True))
        return np.array([self.known[key] for key in keys], np.float32)

    def save(self):
        if len(self.known) > self.saved:
            FILE.write_bytes(pickle.dumps(self.known))


def with_full_weights():
    """MiniLM as Chroma ships it, but run by fastembed, which does not pad each text to 256 tokens as Chroma does."""
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    source = ModelSource(hf="Xenova/all-MiniLM-L6-v2")
    TextEmbedding.add_custom_model("full/MiniLM", PoolingType.MEAN, True, source, 384, "onnx/model.onnx")
    model = TextEmbedding("full/MiniLM", str(FILE.parent))
    return lambda texts: np.array(list(model.embed(texts, batch_size=32)))
