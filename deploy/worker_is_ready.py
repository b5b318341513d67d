"""A container's probe: it succeeds once a worker on this host takes jobs."""

import socket
import sys

from gpucf import Client, GpucfError

try:
    with Client(retry=0) as client:
        workers = client.status().workers
except GpucfError as error:
    sys.exit(str(error))

# A worker's default name is host-process-suffix.
ready_hosts = {worker.name.rsplit("-", 2)[0] for worker in workers if worker.state != "starting"}
if socket.gethostname() not in ready_hosts:
    sys.exit("no worker on this host is ready")
