"""A small shop's back end, as docs/shop.md builds it. With `gpucf up` running, in this folder:

gpucf load orders.csv --items products.csv --namespace shop
gpucf hide-items POST --namespace shop
gpucf recompute --namespace shop
uvicorn shop:app

It believes whoever says that they are a shopper. A real one takes that from a signed session.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import Body, FastAPI, Query, Request
from fastapi.responses import JSONResponse

from gpucf import AsyncClient, GpucfError, InvalidInput, NotFound, Ranking

Shelf = list[dict[str, str | None]]

client = AsyncClient(namespace="shop", timeout=10)


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    async with client:
        await client.configure(events={"view": 1, "purchase": 3})
        await client.schedule(every="1h")
        yield


app = FastAPI(lifespan=lifespan)


def shelf(ranking: Ranking) -> Shelf:
    return [{"id": entry.id, "title": entry.title} for entry in ranking]


@app.get("/home")
async def home(shopper: str) -> dict[str, Shelf]:
    """A visitor is a shopper too, under the id of their session."""
    return {
        "for you": shelf(await client.recommend(shopper, 4, max_per_tag=2, titles=True)),
        "buy again": shelf(await client.recommend_again(shopper, 4, titles=True)),
        "new in": shelf(await client.recommend(shopper, 4, tags="new", titles=True)),
    }


@app.get("/products/{product}")
async def product_page(product: str, shopper: str) -> Shelf:
    similar = await client.similar_items(product, 4, titles=True)
    await client.record(shopper, product, "view")
    return shelf(similar)


@app.get("/search")
async def search(text: str, shopper: str) -> Shelf:
    found = [item.id for item in await client.search_items(text, 50) if not item.hidden]
    return shelf(await client.rank_items(shopper, found, titles=True))


@app.get("/cart")
async def cart(products: Annotated[list[str], Query()]) -> Shelf:
    return shelf(await client.recommend_for(products, 3, boost={"sale": 2}, titles=True))


@app.post("/login", status_code=204)
async def login(visitor: str, customer: str) -> None:
    await client.merge_users(visitor, into=customer)


@app.put("/orders/{order}", status_code=204)
async def checkout(order: str, shopper: str, lines: Annotated[dict[str, int], Body()]) -> None:
    """An order that is sent twice counts once."""
    rows = [(shopper, product, "purchase", quantity) for product, quantity in lines.items()]
    await client.once(order).record_many(rows)


@app.put("/stock", status_code=204)
async def stock(levels: Annotated[dict[str, int], Body()]) -> None:
    await client.hide_items([product for product, left in levels.items() if not left])
    await client.show_items([product for product, left in levels.items() if left])


@app.get("/campaigns/{product}")
async def campaign(product: str) -> dict[str, Shelf]:
    """Whom to write to about a product, and what else to show each of them."""
    customers = (await client.recommend_users(product, 100)).ids
    others = await client.recommend_many(customers, 2, exclude=[product], titles=True)
    return dict(zip(customers, map(shelf, others), strict=True))


@app.exception_handler(GpucfError)
async def failed(_: Request, error: GpucfError) -> JSONResponse:
    if isinstance(error, NotFound | InvalidInput):
        return JSONResponse({"error": str(error)}, 404 if isinstance(error, NotFound) else 422)
    return JSONResponse({"error": "recommendations are unavailable"}, 503)
