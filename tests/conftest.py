import os
import subprocess
import sys
import textwrap
import uuid
from datetime import UTC, datetime, timedelta

import pytest
import servers
from hypothesis import HealthCheck, settings

from crux_memory import memory
from crux_memory.stores import ChromaStore, InMemoryStore, open_store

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


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="run the proofs at full size, as benchmarks/proof.py does")


@pytest.fixture
def sized(request):
    """Chooses between a proof's quick size and its full one."""
    return lambda quick, full: full if request.config.getoption("--long") else quick


@pytest.fixture(scope="session")
def postgres():
    with servers.Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def chroma_server():
    with servers.Chroma() as server:
        yield server


@pytest.fixture
def locate(request, tmp_path):
    """Gives the path or URL of a new store of some kind."""

    def make(kind):
        if kind == "postgres":
            return request.getfixturevalue("postgres").new_url()
        place = tmp_path / uuid.uuid4().hex
        if kind == "chroma":
            ChromaStore(place).close()
        return place

    return make


@pytest.fixture
def store(request, locate):
    opened = InMemoryStore() if request.param == "memory" else open_store(locate(request.param))
    yield opened
    opened.close()


def pytest_generate_tests(metafunc):
    """A test marked `every_store` runs on the two that need an extra as well."""
    if "store" in metafunc.fixturenames:
        others = ["postgres", "chroma"] if metafunc.definition.get_closest_marker("every_store") else []
        metafunc.parametrize("store", ["memory", "sqlite", *others], indirect=True)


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
