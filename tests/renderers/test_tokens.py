import base64
import inspect
import json
import random
import uuid

import pytest

from crux_memory import episodes
from crux_memory.renderers.estimate import estimate

rng = random.Random(0)
PROSE = (
    "I talked to my sister last night about the trip. She would rather go in the spring, when the children are off"
    " school, and thinks we should book the train soon because prices keep going up. What do you think?"
)


@pytest.mark.parametrize(
    "text",
    [
        PROSE,
        "我下个月要搬到成都，想找一个离地铁近的房子，预算三千左右。",
        "滕王高閣臨江渚，佩玉鳴鸞罷歌舞。畫棟朝飛南浦雲，珠簾暮捲西山雨。",
        "来月東京に引っ越すので、駅に近いアパートを探しています。",
        "Muutan ensi kuussa Jyväskylään ja etsin asuntoa rautatieaseman läheltä.",
        "Я переезжаю в следующем месяце и ищу квартиру рядом с метро.",
        inspect.getsource(json.decoder),
        json.dumps([{"id": str(uuid.UUID(int=rng.getrandbits(128))), "x": rng.random()} for _ in range(9)]),
        base64.b64encode(rng.randbytes(900)).decode(),
        rng.randbytes(900).hex(),
        "👩‍👩‍👧🧿𓀀" * 20,
    ],
    ids=range(11),
)
def test_the_estimate_errs_high(real_tokens, text):
    assert real_tokens(text) <= estimate(text) <= len(text.encode())


def test_the_estimate_wastes_less_than_half_on_prose(real_tokens):
    assert real_tokens(PROSE) / estimate(PROSE) > 0.55


@pytest.mark.parametrize(
    "text", ["<|endoftext|>", " " * 1_000_000 + "x", "a" * 1_000_000, "中" * 300_000], ids=range(4)
)
@pytest.mark.parametrize("budget", [100, 20_000])
def test_awkward_text_is_ordinary(compose, real_tokens, text, budget):
    ann = compose(episodes()).scope(user="ann")
    episodes().record_many(ann, [f"x{text}", "plain"])
    prompt = ann.render(budget=budget)
    assert "plain" in prompt.text and prompt.tokens <= budget and prompt.tokenizer == "o200k_base"


OFFLINE = """
    import sys, threading, requests
    from crux_memory import CruxError, episodes, memory
    from crux_memory.renderers import tokens

    def get(url):
        if sys.argv[1] == "stall":
            threading.Event().wait()
        raise requests.ConnectionError

    requests.get, tokens.DEFAULT_WAIT_SECONDS, tokens.NAMED_WAIT_SECONDS = get, 0.2, 0.2
    ann = memory("app", store="m.db", namespace="ann", blocks=[episodes()]).scope()
    episodes().record_many(ann, ["some ordinary words"] * 9)
    ann.render()
    print("tiktoken" in sys.modules)
    prompt = ann.render(budget=60)
    print(prompt.tokenizer, 30 < prompt.tokens <= 60)
    named = memory("app", store="m.db", namespace="ann", blocks=[episodes()], tokenizer="o200k_base")
    try:
        named.scope().render(budget=60)
    except CruxError as error:
        print("TIKTOKEN_CACHE_DIR" in str(error))
"""


@pytest.mark.parametrize("network", ["fail", "stall"])
def test_without_the_vocabulary_only_the_default_becomes_an_estimate(python, tmp_path, network):
    assert python(OFFLINE, network, TIKTOKEN_CACHE_DIR=str(tmp_path)) == "False\nestimate True\nTrue\n"
