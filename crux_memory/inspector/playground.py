"""The playground: the prompt for a query, and why it is as it is."""

from crux_memory.inspector.visit import Values, Visit


def playground(visit: Visit) -> Values:
    prompt = visit.scope.render(visit.query, budget=visit.number("budget", visit.memory.config.budget))
    return {**visit.frame(), "prompt": prompt, "is_app": visit.memory.config.is_app}
