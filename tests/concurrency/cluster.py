"""A PostgreSQL server with a synchronous replica, as a host runs it, and the ways that lead to it."""

from contextlib import ExitStack

from support.pooler import Pooler
from support.postgres import Postgres
from support.processes import wait_until
from support.proxy import Proxy

POOL_SIZE = 6


class Cluster(ExitStack):
    def __init__(self):
        super().__init__()
        self.primary = Postgres()
        self.callback(lambda: self.primary.close())
        self.primary.start()
        self._database = self.primary.create().rpartition("/")[2]
        self.primary.execute("ALTER SYSTEM SET synchronous_standby_names = '*'")
        self.primary.execute("SELECT pg_reload_conf()")
        self._replica = _replica_of(self.primary)
        self.callback(lambda: self._replica.close())
        self.pooler = self.enter_context(Pooler(self.url, "transaction", POOL_SIZE))
        self._direct = []

    @property
    def url(self):
        return self.primary.url(self._database)

    def way_in(self, *, pooled):
        """Returns a proxy that leads to the primary, whichever server that is."""
        proxy = self.enter_context(Proxy(self.pooler.url if pooled else self.url))
        if not pooled:
            self._direct.append(proxy)
        return proxy

    def crash(self):
        self.primary.stop()
        self.primary.start()

    def crash_pooler(self):
        self.pooler.kill()
        self.pooler.start()

    def fail_over(self, meanwhile):
        """Kills the primary, leads everybody to the replica, and promotes that once `meanwhile` has returned."""
        old, self.primary, self._replica = self.primary, self._replica, _replica_of(self._replica)
        old.close()
        self.pooler.lead_to(self.primary.port)
        for proxy in self._direct:
            proxy.server_port = self.primary.port
        meanwhile()
        self.primary.promote()


def _replica_of(server):
    (replica := Postgres(following=server)).start()
    wait_until(lambda: server.execute("SELECT 1 FROM pg_stat_replication WHERE state = 'streaming'"), every=0.05)
    return replica
