"""Fills a store with made-up memories to look at: python sample_store.py && crux-memory inspect --store sample.db"""

from datetime import UTC, datetime, timedelta

from crux_memory import episodes, facts, memory, procedures, task_episodes, working_state

CHATS = {
    120: ["Do you deliver to the islands?", "We do, in about four days."],
    40: [
        "I run a small bakery and want to start selling sourdough online.",
        "Good idea. How many loaves can you bake in a day?",
        "About sixty, but the old oven heats unevenly at the back.",
        "Then rotate the trays halfway, and cap online orders at forty to leave some for the shop.",
    ],
    12: [
        "We finally replaced the oven with a three-deck one, so we can do 150 loaves a day now.",
        "Congratulations! Shall I raise the cap on online orders?",
        "Yes, to a hundred. Saturdays sell out by nine.",
    ],
    2: ["A customer asked whether the rye has sesame in it.", "It does not, but it shares trays with the seeded loaf."],
}
TASKS = [
    (
        "Fix orders vanishing at checkout",
        "success",
        [
            "logs: Read the error log",
            "!shell: Restart the shop",
            "!editor: Raise the session timeout",
            "!shell: Clear the cache",
            "editor: Store the cart in the database",
            "tests: Run the checkout tests",
        ],
    ),
    (
        "Fix duplicate confirmation emails",
        "success",
        ["logs: Read the mail log", "editor: Send once per order id", "tests: Run the checkout tests"],
    ),
    ("Import last year's orders", "failure", ["!shell: Load the spreadsheet", "!shell: Load it as CSV"]),
]


def fill(path):
    start, now = datetime.now(UTC), [datetime.now(UTC)]
    state, rules, profile = working_state("state"), procedures("rules"), facts("profile")
    tasks, history = task_episodes("tasks"), episodes("history", retention="30d")
    blocks = [state, rules, profile, tasks, history]
    app = memory("shop-assistant", store=path, namespace="user:{id}", blocks=blocks, clock=lambda: now[0])
    mara, said = app.scope(id="mara"), {}
    for days, lines in CHATS.items():
        now[0] = start - timedelta(days)
        said[days] = mara.capture(
            [{"role": ["user", "assistant"][n % 2], "content": line} for n, line in enumerate(lines)]
        )
        if days == 40:
            app.sweep()
            profile.record(mara, "Runs a small bakery", sources=[said[40][0].id])
            profile.record(mara, "Can bake about 60 loaves a day", subject="capacity", sources=[said[40][2].id])
        if days == 12:
            profile.record(mara, "Can bake 150 loaves a day", subject="capacity", sources=[said[12][0].id])
    for goal, outcome, steps in TASKS:
        with tasks.track(mara, goal, type="debugging") as task:
            for step in steps:
                now[0] += timedelta(minutes=7)
                tool, _, action = step.lstrip("!").partition(": ")
                task.log_step(action, tool=tool, outcome="failure" if step[0] == "!" else "success")
            task.complete(outcome, insights=["Carts kept in memory die with the worker"] * (len(steps) > 5))
    rules.record(mara, "Give prices in euros, with tax included")
    state.set(mara, {"goal": "plan the holiday menu"})
    profile.propose(mara, "Saturdays sell out by nine", confidence=0.8, sources=[said[12][2].id])
    profile.propose(mara, "Has a three-deck oven", subject="oven", confidence=0.95, sources=[said[12][0].id])
    typo = history.record(mara, "Sorry, wrong chat")
    profile.record(mara, "Uses several chats", sources=[typo.id])
    mara.delete(typo.id)
    history.record(app.scope(id="tomas"), "Is there a gluten-free loaf?", role="user")
    return app


if __name__ == "__main__":
    fill("sample.db").close()
