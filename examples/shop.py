"""A film site's back end on gpucf. With `gpucf up` running:

gpucf load ratings.csv --items movies.csv --namespace film-app
uvicorn --app-dir examples film_app:app
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

from gpucf import AsyncClient, GpucfError, InvalidInput, NotFound, Ranking

client = AsyncClient(namespace="film-app", timeout=10)


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    async with client:
        yield


app = FastAPI(lifespan=lifespan)


@app.get("/users/{user}/home")
async def home(user: str) -> list[str]:
    """What to watch next. Someone new gets popular films."""
    return await titles(await client.recommend(user, n=5))


@app.get("/films/{film}/similar")
async def similar(film: str) -> list[str]:
    return await titles(await client.similar_items(film, n=5))


@app.put("/users/{user}/ratings/{film}", status_code=204)
async def rate(user: str, film: str, stars: float) -> None:
    """The user's next home page reflects it. A real site would check who is asking."""
    await client.rate(user, film, stars)


@app.exception_handler(GpucfError)
async def failed(_: Request, error: GpucfError) -> JSONResponse:
    if isinstance(error, NotFound | InvalidInput):
        return JSONResponse({"error": str(error)}, 404 if isinstance(error, NotFound) else 422)
    return JSONResponse({"error": "recommendations are unavailable"}, 503)


async def titles(films: Ranking) -> list[str]:
    return [film.title or film.id for film in await client.items(films.ids)]
