"""The calls that Recommender, Client and AsyncClient share.

Each call builds a query or a write and hands it to the subclass. The type parameters say what
comes back: a result, an awaitable or a job.
"""

from gpucf.vocabulary.queries import ListQueries, Queries
from gpucf.vocabulary.writes import Writes

__all__ = ["ListQueries", "Queries", "Writes"]
