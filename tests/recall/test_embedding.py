import asyncio
import contextvars
import json
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import openai
import platformdirs
import pytest

from crux_memory import EmbeddingError, episodes, facts, local_embedder, openai_embedder

pytestmark = pytest.mark.every_store

SAME = {"puppy": "dog", "automobile": "car"}


class Model:
    """Sums a random vector for each word, and knows a few synonyms."""

    def __init__(self, seed=0, size=64):
        self.seed, self.size, self.texts = seed, size, []

    def __call__(self, input):
        self.texts += input
        return [sum(map(self.word, text.split())) for text in input]

    def word(self, word):
        return np.random.default_rng([self.seed, zlib.crc32(SAME.get(word, word).encode())]).normal(size=self.size)


NOTES = ["my dog", "old car", "green tea"]


def best(block, scope, query):
    return block.recall(scope, query)[0].entry.content


@pytest.fixture
def ann(compose):
    return compose(episodes()).scope(user="ann")


def test_vectors_find_what_words_miss(ann):
    log = episodes(embed=Model())
    with ann.transaction():
        log.record_many(ann, [*NOTES, "words " * 500 + "car " * 300])
        assert best(log, ann, "puppy") == "my dog"
    assert best(log, ann, "puppy") == "my dog" and "meaning" in log.recall(ann, "puppy")[0].reasons
    assert log.recall(ann, "automobile")[0].passage.split()[-1] == "car"
    assert [hit.score for hit in log.recall(ann, "")] == [0] * 4


def test_an_embedder_may_be_a_generator_or_have_encode(ann):
    class Transformer:
        encode = Model()

        def __call__(self, features):
            raise TypeError

    episodes(embed=lambda texts: (vector for vector in Model()(texts))).record_many(ann, NOTES)
    assert best(episodes(embed=Transformer()), ann, "puppy") == "my dog"


def test_an_async_embedder_runs_on_the_callers_loop_and_may_use_threads_or_us(ann):
    loops = set()

    async def embed(texts):
        loops.add(asyncio.get_running_loop())
        await episodes("other").acount(ann)
        return await asyncio.to_thread(Model(), texts)

    log = episodes(embed=embed)

    async def main():
        await asyncio.gather(*(log.arecord(ann, f"note {n}") for n in range(80)), log.arecord(ann, "my dog"))
        assert loops == {asyncio.get_running_loop()}
        return best(log, ann, "puppy")  # a synchronous call inside the loop

    assert asyncio.run(main()) == best(log, ann, "puppy") == "my dog"


def test_a_query_is_embedded_once_per_render(compose):
    model = Model()
    blocks = [episodes(embed=model), facts(embed=model)]
    ann = compose(*blocks).scope(user="ann")
    for block in blocks:
        block.record_many(ann, NOTES)
    model.texts.clear()
    ann.render("puppy")
    assert model.texts == ["puppy"]


@pytest.mark.parametrize("size", [64, 32])
def test_a_changed_model_is_noticed_until_reindex(compose, ann, size):
    old, new = episodes(embed=Model()), episodes(embed=Model(seed=1, size=size))
    old.record_many(ann, NOTES)
    assert best(episodes(embed=Model()), ann, "puppy") == "my dog"
    for refused in (lambda: new.recall(ann, "puppy"), lambda: new.record(ann, "more")):
        with pytest.raises(EmbeddingError, match=r"reindex\(\)"):
            refused()
    assert compose(new).reindex() == {"episodes": 3}
    assert best(new, ann, "puppy") == "my dog" and new.count(ann) == 3
    for refused in (lambda: old.recall(ann, "puppy"), lambda: old.record(ann, "more")):  # a worker not yet upgraded
        with pytest.raises(EmbeddingError, match="reindex"):
            refused()


def test_adding_an_embedder_backfills_once_and_prints_nothing(ann, capsys):
    entries = episodes().record_many(ann, [*(f"note {n}" for n in range(600)), "my dog"])
    model = Model()
    assert best(episodes(embed=model), ann, "puppy") == "my dog" and len(model.texts) == 602
    output = capsys.readouterr()
    assert not output.err and not output.out
    assert best(episodes(embed=model), ann, "puppy") == "my dog" and len(model.texts) == 604
    assert episodes().list(ann) == entries[::-1]


def test_a_backfill_cannot_bring_back_what_was_forgotten_meanwhile(ann):
    def embed(texts):
        if "my dog" in texts:
            contextvars.Context().run(ann.forget)
        return Model()(texts)

    episodes().record_many(ann, NOTES)
    assert episodes(embed=embed).recall(ann, "puppy") == [] and not ann.store.partitions("app", "ann")


@pytest.mark.parametrize(
    "result",
    [
        [[1.0]],
        [[1.0], [1.0, 2.0], [1.0]],
        [1.0, 2.0, 3.0],
        [[], [], []],
        [[1.0], [np.nan], [1.0]],
        None,
        "no",
        KeyError(),
    ],
)
def test_a_bad_embedder_writes_nothing(ann, result):
    def embed(texts):
        if isinstance(result, Exception):
            raise result
        return result

    with pytest.raises(EmbeddingError):
        episodes(embed=embed).record_many(ann, NOTES)
    assert episodes().count(ann) == 0


def test_a_zero_vector_is_harmless(ann):
    log = episodes(embed=lambda texts: np.zeros((len(texts), 4)))
    log.record_many(ann, NOTES)
    assert best(episodes(embed=log.embed), ann, "car") == "old car"


def test_the_local_embedder(ann):
    log = episodes(embed=local_embedder())
    try:
        log.record_many(ann, ["I adopted a beagle", "The invoice is overdue and must be paid by Friday", "It rained"])
    except EmbeddingError as error:
        pytest.skip(f"the model cannot be downloaded: {error}")
    assert best(log, ann, "What pet do I have?") == "I adopted a beagle"


def test_vectors_from_the_local_models_full_weights_stay_in_use(ann):
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    if all(known["model"] != "full/MiniLM" for known in TextEmbedding.list_supported_models()):
        source = ModelSource(hf="Xenova/all-MiniLM-L6-v2")
        TextEmbedding.add_custom_model("full/MiniLM", PoolingType.MEAN, True, source, 384, "onnx/model.onnx")
    try:
        full = TextEmbedding("full/MiniLM", platformdirs.user_cache_dir("crux-memory"))
    except ValueError as error:
        pytest.skip(f"the model cannot be downloaded: {error}")
    episodes(embed=full).record_many(ann, ["I adopted a beagle", "It rained", "Thank you, that's helpful!"])

    log = episodes(embed=local_embedder())
    log.record(ann, "The invoice is overdue")
    assert best(log, ann, "What pet do I have?") == "I adopted a beagle"
    assert best(log, ann, "Which bill is unpaid?") == "The invoice is overdue"


@pytest.mark.parametrize("client", [None, openai.AsyncOpenAI])
def test_the_openai_embedder_keeps_to_the_batch_limits(ann, client):
    batches = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
            batches.append((len(texts), sum(map(len, texts))))
            data = [
                {"index": n, "embedding": vector.tolist()}
                for n, vector in enumerate(Model(size=8)([t[:9] for t in texts]))
            ]
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"data": data[::-1]}).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        options = {"base_url": f"http://127.0.0.1:{server.server_port}", "api_key": "unused"}
        embed = openai_embedder(client=client(**options)) if client else openai_embedder(**options)
        episodes(embed=embed).record_many(ann, NOTES)
        assert best(episodes(embed=embed), ann, "puppy") == "my dog"
        assert len(embed(["a"] * 2100 + ["x" * 20_000] * 50)) == 2150
        server.shutdown()
    assert max(count for count, _ in batches) == 2048 and max(size for _, size in batches) <= 300_000
