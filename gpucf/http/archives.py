"""A namespace's backup as a download, and its restore as an upload. No caller names a path."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.responses import Response

from gpucf.client import AsyncClient, backups
from gpucf.errors import Overloaded
from gpucf.http.endpoints import Endpoint
from gpucf.http.inputs import Nothing, Restoring
from gpucf.http.replies import Download, Reported, Restored
from gpucf.store.keys import Namespace


class Archives:
    """One at a time and no larger than a body may be, since each takes several times its size."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._is_busy = False

    def endpoints(self) -> Iterator[Endpoint]:
        # A backup holds everyone's history, so the read-only token does not get it.
        summary = "Download the whole namespace; needs the token that may write"
        yield Endpoint(
            "GET", "backup", "Management", summary, Nothing, Download, self._backup, True
        )
        summary = "Make the namespace what an uploaded backup holds"
        call = self._restore
        yield Endpoint(
            "POST", "restore", "Management", summary, Restoring, Restored, call, True, uploads=True
        )

    async def _backup(self, client: AsyncClient, _: Nothing) -> Response:
        file = io.BytesIO()
        with self._alone():
            saving = backups.save(Namespace(client.namespace), file, self._most_bytes)
            await client._run(saving, is_long=True)
        return Download(
            file.getvalue(), headers={"Content-Disposition": 'attachment; filename="backup.gpucf"'}
        )

    async def _restore(self, client: AsyncClient, given: tuple[Restoring, bytearray]) -> object:
        with self._alone():
            receipt = await client.restore(io.BytesIO(given[1]), replace=given[0].replace)
        return Reported(receipt)

    @contextmanager
    def _alone(self) -> Iterator[None]:
        if self._is_busy:
            raise Overloaded("this server is busy with another backup or restore; try again")
        self._is_busy = True
        try:
            yield
        finally:
            self._is_busy = False
