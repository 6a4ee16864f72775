"""A custom block: it keeps what the assistant promises, and always shows the latest promises."""

import re

from crux_memory import Block, Scope, Turn, memory
from crux_memory.stores import InMemoryStore
from crux_memory.testing import check_block


class Promises(Block):
    priority = 65
    title = "Promises made"
    render = "recent"

    def capture(self, scope: Scope, turn: Turn) -> None:
        for message in turn:
            if message.role == "assistant":
                for promise in re.findall(r"\bI(?:'ll| will) [^.!?]+[.!]", message.content):
                    self.record(scope, promise, sources=[message.id])  # deleting the message deletes this too


if __name__ == "__main__":
    check_block(Promises(), ["I'll descale the kettle.", "I will check the orchard.", "I'll book platform nine."])
    ann = memory("support", store=InMemoryStore(), namespace="ann", blocks=[Promises()]).scope()
    ann.capture([{"role": "assistant", "content": "Thanks. I'll send the invoice on Friday."}])
    print(ann.render())
