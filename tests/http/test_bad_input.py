import json
import socket
from http import HTTPStatus

import httpx
import pytest
from starlette.exceptions import HTTPException

from gpucf.http.failures import Error

JSON = {"Content-Type": "application/json"}
MANY_KEYS = json.dumps(dict.fromkeys(range(2000)))
WRITER = {"Authorization": "Bearer write-secret"}


def row(user='"u"', rating="4"):
    return f'[["a", "i", 1], {{"user": {user}, "item": "i", "rating": {rating}}}]'


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("ratings", "[{", 400, "not valid JSON"),
        ("ratings", b'["\xff"]', 400, "not valid JSON"),
        ("ratings", row(rating="NaN"), 400, "not valid JSON"),
        ("ratings", row(rating="-Infinity"), 400, "not valid JSON"),
        ("ratings", row(user='"\\ud800"'), 400, "not valid JSON"),
        ("ratings", row(user="9" * 9000), 400, "not valid JSON"),
        ("ratings", "[" * 100_000 + "]" * 100_000, 400, "recursion limit"),
        ("ratings", "[" * 150 + "]" * 150, 422, "expected (user, item)"),
        ("ratings", row(rating="1e999"), 422, "row 2: rating inf"),
        ("ratings", row(rating="9" * 400), 422, "row 2: rating"),
        ("ratings", row(rating="null"), 422, "row 2: rating None"),
        ("ratings", row(user="9" * 1000), 422, "longer than 512"),
        ("ratings", row(user="1.5"), 422, "text or an integer"),
        ("ratings", '{"user": "u", "item": "i"}', 422, "list"),
        ("replace-all", "", 422, "list"),
        ("rate", '{"user": "u", "item": "i", "stars": 4}', 422, "unknown key 'stars'"),
        ("rate", MANY_KEYS, 422, "not 2,000 keys"),
        ("configure", f'{{"predict": {MANY_KEYS}}}', 422, "8,192 bytes"),
        ("increment-many", '[{"user": "u"}, {}]', 422, "0.item is missing"),
        ("rate", "[]", 422, "JSON object"),
        ("rate?rating=4", '{"user": "u", "item": "i"}', 422, "not in the URL"),
        ("increment", '{"user": "u", "item": "i", "timestamp": "soon"}', 422, "timestamp"),
        ("record", '{"user": "u", "item": "i"}', 422, "event is missing"),
        ("record-many", '[{"user": "u", "item": "i", "event": 7}]', 422, "event must be a name"),
        ("recommend", '{"user": "u", "n": 1%s}' % ("0" * 400), 422, "n: "),
        ("recommend-many", '{"users": "42"}', 422, "list of ids"),
        ("recommend-for", '{"history": "42"}', 422, "history"),
        ("configure", '{"predict.kk": 1}', 422, "unknown key 'predict.kk'"),
        ("configure", '{"self": 1, "cls": 2}', 422, "unknown key"),
        ("configure", '{"scale": [0, 1%s]}' % ("0" * 400), 422, "scale"),
        ("schedule", '{"every": 1%s}' % ("0" * 400), 422, "every"),
        ("schedule", '{"cron": "never"}', 422, "cron"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_bad_body_names_its_cause_and_changes_nothing(web, client, path, body, status, cause):
    response = web.post(path, content=body, headers=JSON)
    assert response.status_code == status
    assert cause in response.json()["message"]
    assert client.status().version == 0


@pytest.mark.parametrize(
    ("path", "status", "error", "cause"),
    [
        ("recommend", 422, "InvalidInput", "user is missing"),
        ("recommend?user=", 422, "InvalidInput", "empty"),
        ("recommend?user=a&user=b", 422, "InvalidInput", "more than once"),
        ("recommend?user=a&n=0", 422, "InvalidInput", "n: "),
        ("recommend?user=a&count=3", 422, "InvalidInput", "unknown key 'count'"),
        ("recommend?user=Am%E9lie", 400, "BadRequest", "UTF-8"),
        ("similar-users?user=Zed", 404, "UnknownId", "Zed"),
        ("job?id=nothing", 404, "UnknownJob", "nothing"),
        ("../never-written/recommend?user=a", 404, "UnknownNamespace", "never-written"),
        ("../%FF/status", 400, "BadRequest", "UTF-8"),
        ("nowhere", 404, "NotFound", "Not Found"),
        ("rate", 405, "MethodNotAllowed", "Not Allowed"),
    ],
)
def test_a_bad_url(web, films, path, status, error, cause):
    response = web.get(path)
    assert (response.status_code, response.json()["error"]) == (status, error)
    assert cause in response.json()["message"]


@pytest.mark.parametrize(
    ("path", "content"),
    [
        *[(path, "user,item,rating\nu,i,4\n") for path in ("ratings", "rate-many", "replace-all")],
        ("increment-many", "user,item,rating\nu,i,4\n"),
        ("describe-items", "item,title\ni,Secret\n"),
        ("configure", '{"predict": {"k": 3}}'),
    ],
)
def test_text_is_never_a_path(web, client, tmp_path, path, content):
    (tmp_path / "file").write_text(content)
    assert web.post(path, json=str(tmp_path / "file")).status_code == 422
    assert client.status().version == 0


def test_a_body_as_windows_saves_it(web, client):
    body = json.dumps([{"user": "é", "item": "i"}], ensure_ascii=False).encode("utf-8-sig")
    web.post("ratings", content=body, headers={"Content-Type": "Application/JSON; charset=utf-8"})
    assert client.item_ratings("i").ids == ["é"]


@pytest.mark.parametrize(
    "unfinished",
    [
        b"Content-Length: 1048577\r\n\r\n",
        b"Transfer-Encoding: chunked\r\n\r\n100001\r\n" + b" " * 0x100001 + b"\r\n",
    ],
    ids=["declared", "chunked"],
)
def test_an_oversized_body_is_refused_before_it_ends(guarded, unfinished):
    url = httpx.URL(guarded.url)
    headers = "".join(f"{name}: {value}\r\n" for name, value in (JSON | WRITER).items())
    with socket.create_connection((url.host, url.port), timeout=20) as connection:
        connection.sendall(f"POST /v1/a/ratings HTTP/1.1\r\nHost: a\r\n{headers}".encode())
        connection.sendall(unfinished)
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_the_names_of_errors_are_not_pythons(monkeypatch):
    monkeypatch.setattr(HTTPStatus(413), "phrase", "Content Too Large")  # as from Python 3.13
    assert Error.of(HTTPException(413)).error == "RequestEntityTooLarge"


def test_a_body_at_the_limit_is_taken(guarded):
    body = b'[["u", "i"]]'.ljust(1 << 20)
    response = httpx.post(f"{guarded.url}/v1/full/ratings", content=body, headers=JSON | WRITER)
    assert response.json()["version"] == 1
