"""A hard bug ends in a breakthrough, and a similar task later starts with the fix in its prompt."""

from crux_memory import memory, task_episodes
from crux_memory.stores import InMemoryStore

tasks = task_episodes()
agent = memory("agent", store=InMemoryStore(), namespace="repo:shop", blocks=[tasks]).scope()

with tasks.track(agent, "Fix connection pool timeouts in the orders API", type="debugging") as task:
    for guess in ("Restart the server", "Raise the pool size", "Raise the timeout", "Upgrade the driver"):
        task.log_step(guess, outcome="failure", output="TimeoutError: QueuePool limit reached")
    task.log_step("Close the session in a finally block", outcome="success", tool="editor")
    task.complete("success", insights=["A pool that runs dry under errors is leaking connections"])

for change in tasks.get(agent, task.id).journey:
    print(f"{change.emotion} ({change.trigger})")

tasks.start(agent, "The billing API times out waiting for a connection", type="debugging")
print(f"\n{agent.render()}")
