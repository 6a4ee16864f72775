import json

import pytest

from crux_memory import episodes, facts, memory


@pytest.fixture
def app(tmp_path):
    with memory("app", store=tmp_path / "m.db", namespace="user:{user}", blocks=[facts(), episodes()]) as composed:
        yield composed


@pytest.fixture
def ann(app):
    return app.scope(user="ann")


@pytest.fixture
def save(tmp_path):
    def write(content, name="file", encoding="utf-8"):
        text = content if isinstance(content, str) else "".join(json.dumps(line) + "\n" for line in content)
        file = tmp_path / "in" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text.encode(encoding))
        return file

    return write


@pytest.fixture
def said(ann):
    return lambda: [entry.content for entry in episodes().list(ann)][::-1]
