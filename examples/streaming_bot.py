"""A streaming bot for many users. Needs fastapi, uvicorn, the `openai` extra and OPENAI_API_KEY.

Run it with `uvicorn streaming_bot:app`.
"""

from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import Body, FastAPI, Header
from fastapi.responses import JSONResponse, StreamingResponse
from openai import AsyncOpenAI

from crux_memory import InvalidInput, episodes, memory, recent_messages

client = AsyncOpenAI()
recent = recent_messages(limit=20)
bot = memory("bot", store="bot.db", namespace="user:{user}", blocks=[recent, episodes()], capture="deferred")


@asynccontextmanager
async def lifespan(app):
    async with bot:  # waits for deferred work at shutdown
        yield


app = FastAPI(lifespan=lifespan)
app.add_exception_handler(InvalidInput, lambda request, error: JSONResponse({"detail": str(error)}, 400))


async def llm(messages):
    return await client.chat.completions.create(model="gpt-5-mini", messages=messages, stream=True)


@app.post("/threads/{thread}")
async def say(thread: str, text: Annotated[str, Body(embed=True)], x_user: Annotated[str, Header()]):
    # The header must come from your own authenticating proxy: whoever chooses it chooses whose memory is read.
    scope = bot.scope(user=x_user, thread=thread)
    messages = [*await recent.amessages(scope), {"role": "user", "content": text}]
    stream = await scope.achat(llm, messages)

    async def relay():
        async with stream:  # the turn is captured when the stream ends, or when the client leaves
            async for chunk in stream:
                if chunk.choices and (part := chunk.choices[0].delta.content):
                    yield part

    return StreamingResponse(relay(), media_type="text/plain")
