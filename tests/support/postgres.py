"""A throwaway Postgres cluster on loopback. Run as a module, it runs a command against one."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from tests.support.server import free_port


class Cluster:
    def __enter__(self):
        self._folder, self._port = tempfile.mkdtemp(prefix="woodlot-postgres-"), free_port()
        self._user = "postgres" if os.geteuid() == 0 else None  # Postgres refuses to run as root.
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run(
            "initdb", "-U", "woodlot", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"
        )
        self.control("start")
        return self

    def __exit__(self, *_):
        self.control("stop", "-m", "immediate")
        shutil.rmtree(self._folder)

    def url(self, database):
        return f"postgresql://woodlot@127.0.0.1:{self._port}/{database}"

    def process(self):
        return psutil.Process(int(Path(self._folder, "postmaster.pid").read_text().split()[0]))

    @staticmethod
    def program(name):
        debians = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
        return debians[-1] if debians else name

    def control(self, *action):
        options = (
            f"-p {self._port} -k {self._folder} -c listen_addresses=127.0.0.1 -c "
            "max_connections=300"
        )
        self._run("pg_ctl", "-w", "-l", "log", "-o", options, *action)

    def _run(self, name, *arguments):
        command = [self.program(name), "-D", self._folder, *arguments]
        subprocess.run(
            command, user=self._user, cwd=self._folder, check=True, stdout=subprocess.DEVNULL
        )


if __name__ == "__main__":
    with Cluster() as cluster:
        environment = os.environ | {"TEST_POSTGRES_URL": cluster.url("postgres")}
        sys.exit(subprocess.run(sys.argv[1:], env=environment).returncode)
