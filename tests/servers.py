"""Real servers on loopback, each in a folder of its own."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import chromadb
import psycopg
import pytest


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Server(contextlib.AbstractContextManager):
    def __init__(self):
        self.folder, self.port = Path(tempfile.mkdtemp()), free_port()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()
        shutil.rmtree(self.folder)

    @contextlib.contextmanager
    def down(self):
        self.stop()
        try:
            yield
        finally:
            self.start()


class Postgres(Server):
    PASSWORD = "open-sesame"

    def __init__(self):
        found = shutil.which("pg_ctl") or max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None)
        if not found:
            pytest.skip("PostgreSQL's server is not installed: pg_ctl is not on the PATH or in /usr/lib/postgresql")
        super().__init__()
        self.program, self.user = found, "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        (self.folder / "password").write_text(self.PASSWORD)
        if self.user:
            shutil.chown(self.folder, self.user)
        self.control("init", "-o", "-U test -A scram-sha-256 --pwfile password -E UTF8 --no-locale --no-sync")
        self.url = f"postgresql://test:{self.PASSWORD}@127.0.0.1:{self.port}/postgres"

    def control(self, *args):
        command = [self.program, "-D", "data", *args]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        self.control("start", "-l", "log", "-o", f"-h 127.0.0.1 -p {self.port} -k '' -N 300")

    def stop(self):
        self.control("stop", "-m", "fast")

    def tool(self, name, *args, script=None):
        """Runs a client program, such as pg_dump, and returns what it printed."""
        command = [Path(self.program).resolve().with_name(name), *args]
        return subprocess.run(command, input=script, check=True, stdout=subprocess.PIPE).stdout

    def new_database(self):
        name = f"d{uuid.uuid4().hex}"
        with psycopg.connect(self.url, autocommit=True) as db:
            db.execute(f"CREATE DATABASE {name}")
        return self.url.removesuffix("postgres") + name

    def copy_files(self, name):
        """Keeps a copy of the running server's files, as a backup or a new replica would."""
        self.tool("pg_basebackup", "-d", self.url, "-D", self.folder / name, "--checkpoint=fast", "--no-sync")
        if self.user:
            for path in (self.folder / name, *(self.folder / name).rglob("*")):
                shutil.chown(path, self.user)

    def start_from(self, name, *, as_replica=False):
        """Replaces the server with one that runs on a copy, at the same address."""
        with self.down():
            shutil.rmtree(self.folder / "data")
            (self.folder / name).rename(self.folder / "data")
            if as_replica:
                (self.folder / "data" / "standby.signal").touch()

    def new_url(self):
        schema = f"s{uuid.uuid4().hex}"
        with psycopg.connect(self.url) as db:
            db.execute(f"CREATE SCHEMA {schema}")
        return f"{self.url}?options=-csearch_path%3D{schema}"


class Program(Server):
    """A server that runs as a child of the tests."""

    def launch(self, command, **options):
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL, **options)
        for _ in range(600):
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return
            time.sleep(0.05)
        raise TimeoutError(f"{command[0]} did not start")

    def stop(self):
        self.process.kill()
        self.process.wait()


class PgBouncer(Program):
    """Transaction mode, with two server connections that it hands out in turn, so a client seldom keeps its own."""

    def __init__(self, postgres):
        self.program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
        if not self.program:
            pytest.skip("PgBouncer is not installed: pgbouncer is not on the PATH or in /usr/sbin")
        super().__init__()
        self.postgres = postgres
        (self.folder / "users").write_text(f'"test" "{postgres.PASSWORD}"\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\n"
            "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
        )
        if postgres.user:
            shutil.chown(self.folder, postgres.user)

    def start(self):
        self.launch([self.program, "--quiet", "pgbouncer.ini"], cwd=self.folder, user=self.postgres.user)

    def through(self, url):
        return url.replace(f":{self.postgres.port}/", f":{self.port}/")


class Chroma(Program):
    def start(self):
        command = [Path(sys.executable).with_name("chroma"), "run", "--host", "127.0.0.1", "--port", str(self.port)]
        self.launch([*command, "--path", self.folder])

    def client(self):
        return chromadb.HttpClient("127.0.0.1", self.port, settings=chromadb.Settings(anonymized_telemetry=False))
