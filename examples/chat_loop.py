"""A terminal chat that remembers you from run to run. Needs the `openai` extra and OPENAI_API_KEY."""

from openai import OpenAI

from crux_memory import Policy, episodes, facts, memory, redact_secrets

client = OpenAI()
assistant = memory(
    "chat", store="chat.db", namespace="me", blocks=[facts(), episodes()], policy=Policy(redact=redact_secrets)
)
me = assistant.scope()
tools = me.tools()


def llm(messages):
    return (
        client.chat.completions.create(model="gpt-5-mini", messages=messages, tools=tools.openai()).choices[0].message
    )


transcript = []
while line := input("> "):  # an empty line ends the chat
    transcript.append({"role": "user", "content": line})
    while (reply := me.chat(llm, transcript)).tool_calls:
        transcript += [reply, *map(tools.run, reply.tool_calls)]
    transcript.append(reply)
    print(reply.content)

    for proposal in me.proposals.list():
        review = me.proposals.approve if input(f"Remember {proposal.content!r}? [y/n] ") == "y" else me.proposals.reject
        review(proposal.id)
