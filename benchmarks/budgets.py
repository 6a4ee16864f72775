"""Do prompts stay within their budgets on real conversations? Usage: python benchmarks/budgets.py DATA"""

import statistics
import sys
import tempfile

import data
import tiktoken

from crux_memory import episodes, memory
from crux_memory.renderers.estimate import estimate


def main(folder, scratch):
    log, encode = episodes(), tiktoken.get_encoding("o200k_base").encode_ordinary
    histories = [history for histories in data.load(folder).values() for history in histories]

    def open_memory(tokenizer=None):
        return memory("bench", store=f"{scratch}/m.db", namespace="{id}", blocks=[log], tokenizer=tokenizer)

    def prompt_sizes(app, budget):
        asked = [(history["id"], one["question"]) for history in histories for one in history["questions"]]
        return [len(encode(app.scope(id=id).render(question, budget=budget).text)) for id, question in asked]

    with open_memory() as app:
        turns = sum(len(log.record_many(app.scope(id=history["id"]), data.items(history))) for history in histories)
        unlimited = prompt_sizes(app, 10**7)
    print(f"{turns:,} turns\n\n| Counted by | Budget | Prompts | Over budget | Mean fill, if it could be full |")
    print("|---|---|---|---|---|")
    over = 0
    for name, tokenizer in (("o200k_base", "o200k_base"), ("estimate", estimate)):
        with open_memory(tokenizer) as app:
            for budget in (300, 2000):
                sizes = [tokens / budget for tokens in prompt_sizes(app, budget)]
                full = [size for size, most in zip(sizes, unlimited, strict=True) if most > budget]
                over += (broken := sum(size > 1 for size in sizes))
                print(f"| {name} | {budget:,} | {len(sizes):,} | {broken} | {statistics.mean(full):.0%} |")
    return bool(over)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(sys.argv[1], scratch))
