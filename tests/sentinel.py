"""A primary, its replica and Sentinels, on the loopback address, that really fail over."""

import subprocess
from contextlib import ExitStack, suppress
from urllib.parse import urlencode

import redis

from tests.services import Server, free_port, server_program, wait_until

HOST, NAME = "127.0.0.1", "ratings"


def make_certificate(folder):
    """A key, and a certificate for HOST that is its own authority."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", f"subjectAltName=IP:{HOST}", "-keyout", key, "-out", certificate]
    subprocess.run(["openssl", *request.split(), *names], check=True, capture_output=True)
    return key, certificate


class Node(Server):
    """A server that also has a port. `tls` is what `make_certificate` gives."""

    def __init__(self, *arguments, password=None, tls=None):
        self.port, self._password = free_port(), password
        own = ["--bind", HOST, "--tls-port" if tls else "--port", str(self.port)]
        if tls:
            own += ["--tls-key-file", tls[0], "--tls-cert-file", tls[1]]
            own += ["--tls-ca-cert-file", tls[1], "--tls-auth-clients", "no"]
            own += ["--tls-replication", "yes"]
        if password:
            own += ["--requirepass", password]
        super().__init__(*own, *arguments)

    def start(self):
        self.redis = redis.Redis.from_url(self.url, password=self._password, protocol=2)
        self._launch()

    def _launch(self):
        super().start()


class _Sentinel(Node):
    def _launch(self):
        (file := self.folder / "sentinel.conf").touch()
        place = ["--port", "0", "--unixsocket", self.socket, "--dir", self.folder]
        command = [server_program(), file, *place, *self._arguments, "--sentinel"]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        wait_until(self._answers)

    def ask(self, *words):
        return self.redis.execute_command("SENTINEL", *words)

    def named_port(self):
        return int(self.ask("GET-MASTER-ADDR-BY-NAME", NAME)[1])

    def could_promote(self, node):
        for flat in self.ask("REPLICAS", NAME):
            seen = dict(zip(flat[::2], flat[1::2], strict=True))
            if int(seen[b"port"]) == node.port:
                return (seen[b"flags"], seen[b"master-link-status"]) == (b"slave", b"ok")
        return False


class Replicated:
    """`url` leads to `primary` through `sentinels`. Arguments go to both data servers.

    A primary that is silent for `down_after_s` is replaced, and then `primary` is out of date.
    """

    def __init__(
        self,
        *arguments,
        sentinels=1,
        down_after_s=1.0,
        password=None,
        sentinel_password=None,
        tls=None,
    ):
        arguments = ["--repl-diskless-sync-delay", "0", *arguments]
        arguments += ["--masterauth", password] if password else []
        with ExitStack() as stack:
            self.primary, self.replica = (
                stack.enter_context(Node(*arguments, password=password, tls=tls)) for _ in range(2)
            )
            self.sentinels = [
                stack.enter_context(_Sentinel(password=sentinel_password, tls=tls))
                for _ in range(sentinels)
            ]
            self._attach_replica()
            for sentinel in self.sentinels:
                with suppress(redis.ResponseError):  # Redis 6.2 keeps its own pace
                    sentinel.ask("DEBUG", "INFO-PERIOD", 100)
                sentinel.ask("MONITOR", NAME, HOST, self.primary.port, sentinels // 2 + 1)
                sentinel.ask("SET", NAME, "down-after-milliseconds", int(down_after_s * 1000))
                sentinel.ask("SET", NAME, "failover-timeout", 3000)
                if password:
                    sentinel.ask("SET", NAME, "auth-pass", password)
            self._stack = stack.pop_all()
        hosts = ",".join(f"{HOST}:{sentinel.port}" for sentinel in self.sentinels)
        login = f":{password}@" if password else ""
        query = {"sentinel_password": sentinel_password, "ssl_ca_certs": tls and tls[1]}
        query = urlencode({key: value for key, value in query.items() if value})
        self.url = f"redis{'s' if tls else ''}+sentinel://{login}{hosts}/{NAME}?{query}".rstrip("?")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._stack.close()

    def fail_over(self, kill=False):
        """Replace the primary and bring it back as the replica. No acknowledged write is lost."""
        self.wait_until_able()
        self.hold_writes()
        self.promote(kill)
        self.rejoin()

    def wait_until_able(self):
        wait_until(lambda: all(sentinel.could_promote(self.replica) for sentinel in self.sentinels))

    def hold_writes(self):
        """The primary refuses writes until it rejoins, and the replica gets all earlier ones."""
        self.primary.redis.config_set("min-replicas-to-write", 99)

        def has_caught_up():
            ahead, behind = (
                node.redis.info("replication") for node in (self.primary, self.replica)
            )
            return all(ahead[key] == behind[key] for key in ("master_replid", "master_repl_offset"))

        wait_until(has_caught_up)

    def promote(self, kill=False):
        """By SENTINEL FAILOVER, after which the old primary still acts as one, or by killing it."""
        self.wait_until_able()
        if kill:  # an election needs the Sentinels to have met
            others = len(self.sentinels) - 1
            wait_until(lambda: all(len(s.ask("SENTINELS", NAME)) == others for s in self.sentinels))
            self.primary.kill()
        else:
            wait_until(self._starts_failover)
        wait_until(lambda: all(one.named_port() == self.replica.port for one in self.sentinels))
        self.primary, self.replica = self.replica, self.primary

    def rejoin(self):
        """Make the old primary a replica now. Sentinel would take eight seconds."""
        if self.replica.process.poll() is not None:
            self.replica.start()
        self._attach_replica()
        self.replica.redis.config_set("min-replicas-to-write", 0)

    def _starts_failover(self):
        with suppress(redis.ResponseError):  # the last one may not have ended
            return self.sentinels[0].ask("FAILOVER", NAME)
        return False

    def _attach_replica(self):
        self.replica.redis.replicaof(HOST, self.primary.port)
        wait_until(lambda: self.replica.redis.info("replication")["master_link_status"] == "up")
