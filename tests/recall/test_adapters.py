"""Embedders that treat queries and documents differently."""

import zlib

import numpy as np
import pytest
from chromadb import EmbeddingFunction
from chromadb.utils.embedding_functions import ChromaLangchainEmbeddingFunction
from fastembed import TextEmbedding
from langchain_core.embeddings import Embeddings

from crux_memory import EmbeddingError, InvalidInput, episodes, facts, local_embedder
from crux_memory.recall.vectors import embedders

NOTES = ["dog", "car", "tea"]


class Model:
    """A random vector for each text, turned a little or a lot by the way in which it was asked for."""

    def __init__(self, turn=0.1, seed=0):
        self.turn, self.seed, self.seen = turn, seed, []

    def vectors(self, way, texts):
        assert isinstance(texts, list) and all(isinstance(text, str) for text in texts)
        self.seen += [(way, text) for text in texts]
        offset = self.turn * self.random("plain" if way == "plain" else "prompted")
        return [self.random(text.replace("puppy", "dog")) + offset for text in texts]

    def random(self, text):
        return np.random.default_rng([self.seed, zlib.crc32(text.encode())]).normal(size=64)


class Transformer(Model):
    def __call__(self, features):
        raise TypeError

    def encode(self, texts):
        return self.vectors("plain", texts)

    def encode_document(self, texts):
        return self.vectors("document", texts)

    def encode_query(self, texts):
        return self.vectors("query", texts)


class LangChain(Model, Embeddings):
    def embed_documents(self, texts):
        return self.vectors("document", texts)

    def embed_query(self, text):
        return self.vectors("query", [text])[0]


class Chroma(Model, EmbeddingFunction):
    def __call__(self, input):
        return self.vectors("document", input)

    def embed_query(self, input):
        return self.vectors("query", input)


class FastEmbed(Model):
    def embed(self, texts, batch_size):
        yield from self.vectors("document", texts)

    def passage_embed(self, texts):
        yield from self.vectors("document", texts)

    def query_embed(self, texts):
        yield from self.vectors("query", texts)


def in_text_embedding(model):
    outer = TextEmbedding.__new__(TextEmbedding)  # its own `__init__` would download a model
    outer.model = model
    return outer


@pytest.fixture
def ann(compose):
    return compose(episodes()).scope(user="ann")


def best(block, scope):
    return block.recall(scope, "puppy")[0].entry.content


@pytest.mark.parametrize(
    ("kind", "wrap"),
    [
        (Transformer, None),
        (LangChain, None),
        (Chroma, None),
        (LangChain, ChromaLangchainEmbeddingFunction),
        (FastEmbed, in_text_embedding),
        (FastEmbed, lambda model: local_embedder("patched in below")),
    ],
)
def test_queries_and_documents_each_go_their_own_way(compose, monkeypatch, kind, wrap):
    model = kind()
    monkeypatch.setattr(embedders, "_load", lambda name, threads: model)
    embed = wrap(model) if wrap else model
    log = episodes(embed=embed)
    ann = compose(log, facts(embed=embed)).scope(user="ann")
    log.record_many(ann, NOTES)
    assert "dog" in ann.render("puppy").text
    assert model.seen == [*(("document", text) for text in NOTES), ("query", "puppy")]
    assert best(episodes(embed=embed), ann) == "dog"  # as another process would, it checks the stored vectors


@pytest.mark.parametrize("embed", ["text-embedding-3-small", 5, object()], ids=type)
def test_what_cannot_embed_is_refused(embed):
    with pytest.raises(InvalidInput, match="embed must be a function"):
        episodes(embed=embed)


@pytest.mark.every_store
@pytest.mark.parametrize("turn", [0.1, 2], ids=["close enough to pass for one call", "far apart"])
def test_vectors_from_plain_encode_go_on_working_until_reindex(compose, ann, turn):
    model = Transformer(turn)
    episodes(embed=model.encode).record_many(ann, NOTES)  # as 0.1.0 called it
    log = episodes(embed=model)
    assert log.recall(ann, "puppy") == episodes(embed=model.encode).recall(ann, "puppy")

    model.seen.clear()
    log.record(ann, "bus")
    unembedded = [f"note {n}" for n in range(20)]
    episodes().record_many(ann, unembedded)
    log.record(ann, "tram")
    assert best(log, ann) == "dog"
    assert sorted(model.seen) == sorted(("plain", text) for text in ["bus", "tram", "puppy", *unembedded])

    ben = compose(log).scope(user="ben")
    model.seen.clear()
    log.record(ben, "dog")
    assert best(log, ben) == "dog" and model.seen == [("document", "dog"), ("query", "puppy")]

    compose(log).reindex()
    model.seen.clear()
    assert best(log, ann) == "dog" and model.seen == [("query", "puppy")]


def test_a_model_with_no_prompt_for_documents_needs_no_reindex(ann):
    model = Transformer(turn=0)
    episodes(embed=model.encode).record_many(ann, NOTES)
    model.seen.clear()
    assert best(episodes(embed=model), ann) == "dog"
    assert [way for way, _ in model.seen] == ["query", "document"]


def test_another_model_is_still_noticed(ann):
    episodes(embed=Transformer().encode).record_many(ann, NOTES)
    with pytest.raises(EmbeddingError, match="another model"):
        best(episodes(embed=Transformer(seed=1)), ann)
