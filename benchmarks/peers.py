"""crux_memory and its peers behind one interface. Each keeps its data on disk and gets its vectors from `embed`."""

import os
import sys


class Crux:
    def __init__(self, folder, embed):
        from crux_memory import episodes, memory

        self.block = episodes(embed=embed)
        self.app = memory("bench", store=f"{folder}/crux.db", namespace="{user}", blocks=[self.block])
        self.scope = self.app.scope(user="one")

    def load(self, items):
        self.block.record_many(self.scope, items)

    def write(self, item):
        self.block.record(self.scope, item["content"], role=item["role"], name=item["name"], metadata=item["metadata"])

    def recall(self, query, where=None):
        return self.block.recall(self.scope, query, where=where)

    def close(self):
        self.app.close()


class Chroma:
    """One collection for the user, which is faster than a filter, and asked only for what the others return."""

    def __init__(self, folder, embed):
        import chromadb

        self.embed = embed
        self.client = chromadb.PersistentClient(f"{folder}/chroma", chromadb.Settings(anonymized_telemetry=False))
        self.collection = self.client.get_or_create_collection(
            "bench", configuration={"hnsw": {"space": "cosine"}}, embedding_function=None
        )

    def load(self, items):
        for start in range(0, len(items), 5000):
            batch = items[start : start + 5000]
            texts = [item["content"] for item in batch]
            self.collection.add(
                [item["id"] for item in batch], self.embed(texts), [item["metadata"] for item in batch], texts
            )

    def write(self, item):
        self.load([item])

    def recall(self, query, where=None):
        return self.collection.query(self.embed([query]), n_results=10, where=where)

    def close(self):
        self.client.close()


class LangGraph:
    def __init__(self, folder, embed):
        import pysqlite3  # a build of SQLite that can load the vector extension
        from langgraph.store.sqlite import SqliteStore

        self.db = pysqlite3.connect(f"{folder}/langgraph.db", check_same_thread=False, isolation_level=None)
        self.db.execute("PRAGMA journal_mode = WAL")
        index = {"dims": 384, "embed": lambda texts: embed(texts).tolist(), "text_fields": ["content"]}
        self.store = SqliteStore(self.db, index=index)
        self.store.setup()

    def load(self, items):
        from langgraph.store.base import PutOp

        for start in range(0, len(items), 1000):
            batch = items[start : start + 1000]
            self.store.batch(
                [PutOp(("one",), item["id"], {"content": item["content"]} | item["metadata"]) for item in batch]
            )

    def write(self, item):
        self.load([item])

    def recall(self, query, where=None):
        return self.store.search(("one",), query=query, filter=where, limit=10)

    def close(self):
        self.db.close()


class Mem0:
    """With `infer=False`, and with its BM25 and spaCy stages on."""

    def __init__(self, folder, embed):
        os.environ.update(MEM0_TELEMETRY="False", MEM0_DIR=f"{folder}/mem0")
        import spacy
        from fastembed.sparse.bm25 import Bm25
        from mem0 import Memory
        from spacy.lang.en.stop_words import STOP_WORDS

        if not spacy.util.is_package("en_core_web_sm"):
            sys.exit("mem0 needs spaCy's en_core_web_sm to run at full strength; install it first")

        class Embedder:
            def embed(self, text, action=None):
                return embed([text])[0].tolist()

            def embed_batch(self, texts, action=None):
                return embed(texts).tolist()

        unused = {"provider": "openai", "config": {"api_key": "unused"}}
        store = {
            "provider": "qdrant",
            "config": {"path": f"{folder}/qdrant", "on_disk": True, "embedding_model_dims": 384},
        }
        self.memory = Memory.from_config(
            {"llm": unused, "embedder": unused, "vector_store": store, "history_db_path": f"{folder}/mem0.db"}
        )
        self.memory.embedding_model = Embedder()
        self.memory.vector_store._bm25_encoder = Bm25("Qdrant/bm25", specific_model_path=folder, stopwords=STOP_WORDS)

    def load(self, items):
        for item in items:
            self.write(item)

    def write(self, item):
        message = {"role": "user", "content": item["content"]}
        self.memory.add(
            [message], user_id="one", metadata={"position": item["id"], **item.get("metadata", {})}, infer=False
        )

    def recall(self, query, where=None):
        return self.memory.search(query, top_k=10, filters={"user_id": "one", **(where or {})}, threshold=0)

    def close(self):
        self.memory.vector_store.client.close()
