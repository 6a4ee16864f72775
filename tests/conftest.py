import os
import subprocess
import sys
import textwrap
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import HealthCheck, settings

from crux_memory import memory
from crux_memory.stores import InMemoryStore, SQLiteStore

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


class Clock:
    def __init__(self):
        self.now = datetime(2026, 3, 11, 12, tzinfo=UTC)  # a Wednesday

    def __call__(self):
        return self.now

    def advance(self, **span):
        self.now += timedelta(**span)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "memory.db"


@pytest.fixture(params=["memory", "sqlite"])
def store(request, path):
    opened = InMemoryStore() if request.param == "memory" else SQLiteStore(path)
    yield opened
    opened.close()


@pytest.fixture
def compose(store, clock):
    """Makes a memory of the given blocks, with one namespace per `user`."""

    def make(*blocks, id="app", **options):
        return memory(id, **{"store": store, "namespace": "{user}", "blocks": blocks, "clock": clock} | options)

    return make


@pytest.fixture(scope="session")
def real_tokens():
    tiktoken = pytest.importorskip("tiktoken")
    try:
        encoding = tiktoken.get_encoding("o200k_base")
    except Exception:
        pytest.skip("the o200k_base vocabulary cannot be downloaded; point TIKTOKEN_CACHE_DIR at a copy")
    return lambda text: len(encoding.encode_ordinary(text))


@pytest.fixture
def python(tmp_path):
    """Runs code in a new process and returns what it printed."""

    def run(code, *args, **env):
        command = [sys.executable, "-c", textwrap.dedent(code), *map(str, args)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120, cwd=tmp_path, env=os.environ | env)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
