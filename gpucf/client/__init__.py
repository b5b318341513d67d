"""The service as apps use it. Never loads torch."""

from gpucf.client.asynchronous import AsyncClient, AsyncJob
from gpucf.client.base import JobReceipt
from gpucf.client.blocking import Client, Job

__all__ = ["AsyncClient", "AsyncJob", "Client", "Job", "JobReceipt"]
