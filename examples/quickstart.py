"""Two users' memory survives a restart. Needs no key, model or network."""

import tempfile
from pathlib import Path

from crux_memory import episodes, facts, memory, working_state

state = working_state("state")
profile = facts("profile")
history = episodes("history", retention="90d")


def open_assistant(path):
    return memory("assistant", store=path, namespace="user:{user_id}", blocks=[state, profile, history])


with tempfile.TemporaryDirectory() as folder:
    path = Path(folder) / "memory.db"

    with open_assistant(path) as assistant:
        ann, ben = assistant.scope(user_id="ann"), assistant.scope(user_id="ben")
        profile.record(ann, "Works at Initech", subject="employer")
        profile.record(ann, "Works at Globex", subject="employer")  # replaces Initech
        history.record(ann, "We have twelve people. Is there a team plan?", role="user", at="2026-03-02T10:00Z")
        history.record(ann, "My printer is jammed again.", role="user", at="2026-03-09T16:30Z")
        state.patch(ann, {"goal": "pick a plan"})
        profile.record(ben, "Is a student")
        history.record(ben, "Is any plan free?", role="user", at="2026-03-05T09:00Z")

    with open_assistant(path) as assistant:  # as after a restart
        for user in ("ann", "ben"):
            print(f"--- {user} asks: Which plan should I take?")
            print(assistant.scope(user_id=user).render("Which plan should I take?", budget=500), end="\n\n")
