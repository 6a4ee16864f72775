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

    with open_memory() as app:
        turns = sum(len(log.record_many(app.scope(id=history["id"]), data.items(history))) for history in histories)
    print(f"{turns:,} turns\n\n| Counted by | Budget | Prompts | Over budget | Fill where entries were dropped |")
    print("|---|---|---|---|---|")
    over = 0
    for name, tokenizer in (("o200k_base", "o200k_base"), ("estimate", estimate)):
        with open_memory(tokenizer) as app:
            for budget in (300, 2000):
                prompts = [
                    app.scope(id=history["id"]).render(asked["question"], budget=budget)
                    for history in histories
                    for asked in history["questions"]
                ]
                sizes = [len(encode(prompt.text)) / budget for prompt in prompts]
                full = [size for size, prompt in zip(sizes, prompts, strict=True) if prompt.sections[0].dropped]
                over += (broken := sum(size > 1 for size in sizes))
                print(f"| {name} | {budget:,} | {len(sizes):,} | {broken} | {statistics.mean(full):.0%} |")
    return bool(over)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(sys.argv[1], scratch))
