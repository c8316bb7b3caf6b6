"""A PostgreSQL server of the tests' own, on loopback."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg

from leveret.stack.servers import POSTGRESQL
from tests.support.servers import eventually, need_programs

PASSWORD = "marker-database-password"
NOBODY = 65534


class PostgreSQL:
    def __init__(self, port):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"))
        self._bin = (debian[-1] if debian else need_programs(POSTGRESQL)["postgres"]).parent
        self._port = port
        self.url = f"postgresql://leveret:{PASSWORD}@127.0.0.1:{port}/postgres"
        self._folder = Path(tempfile.mkdtemp(prefix="leveret-postgresql-"))
        self._options = {"cwd": self._folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        (self._folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:  # as whom PostgreSQL refuses to run
            self._options |= {"user": NOBODY, "group": NOBODY, "extra_groups": []}
            for path in (self._folder, self._folder / "password"):
                os.chown(path, NOBODY, NOBODY)
        settings = ["--username=leveret", "--pwfile=password", "--auth=md5", "--encoding=UTF8", "--no-locale"]
        subprocess.run([self._bin / "initdb", "--no-sync", *settings, "data"], check=True, **self._options)
        self._process = None

    def start(self):
        if self._process is None:
            settings = ["-F", "-h", "127.0.0.1", "-p", str(self._port), "-k", ""]
            self._process = subprocess.Popen(
                [self._bin / "postgres", "-D", "data", *settings], **self._options
            )
            eventually(self._answers, "PostgreSQL")

    def stop(self):
        if self._process is not None:
            self._process.send_signal(signal.SIGINT)
            self._process.wait(60)
            self._process = None

    def empty(self):
        self.start()
        with psycopg.connect(self.url) as connection:
            connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")

    def close(self):
        self.stop()
        shutil.rmtree(self._folder)

    def _answers(self):
        assert self._process.poll() is None, "PostgreSQL did not start."
        try:
            psycopg.connect(self.url).close()
        except psycopg.OperationalError:
            return False
        return True
