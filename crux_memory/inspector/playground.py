"""The playground: the prompt for a query or a conversation, and why it is as it is."""

import re

from crux_memory.chat.transcripts import Transcript
from crux_memory.composer import prompting
from crux_memory.inspector.visit import Values, Visit

_SPEAKER = re.compile(r"^[ \t]*(user|assistant|system)[ \t]*[:：]", re.IGNORECASE | re.MULTILINE)


def playground(visit: Visit) -> Values:
    """It goes round `render` and `prepare`, which note what they made and may call a model to fold a long chat."""
    workspace, config = visit.scope._workspace, visit.scope._config
    budget = visit.number("budget", config.budget)
    conversation = _messages(visit.params.get("conversation", ""))
    newest = [{"role": "user", "content": visit.query}] if visit.query else []
    transcript = Transcript([*conversation, *newest], workspace.thread)
    if conversation and transcript.exchanges:
        prompt = prompting.prompt_for_transcript(workspace, config, transcript, budget)
        searched = prompting.query_of(workspace, transcript)
    else:
        prompt, searched = prompting.prompt_for_query(workspace, config, visit.query, budget), visit.query
    wanted = visit.params.get("why_not", "").strip()
    return {
        **visit.frame(),
        "prompt": prompt,
        "searched": searched,
        "wanted": wanted,
        "answers": prompt.why_not(wanted),
        "is_app": config.is_app,
    }


def _messages(text: str) -> list[dict[str, str]]:
    """A message starts at each line that names a role. What comes before the first is the user's."""
    opening, *rest = _SPEAKER.split(text.replace("\r\n", "\n"))
    said = [("user", opening), *zip(rest[::2], rest[1::2], strict=True)]
    return [{"role": role.lower(), "content": content.strip()} for role, content in said if content.strip()]
