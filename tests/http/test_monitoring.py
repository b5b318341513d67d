from concurrent.futures import ThreadPoolExecutor

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.http.servers import serving
from tests.services import wait_until


def scrape(api):
    families = list(text_string_to_metric_families(httpx.get(f"{api.url}/metrics").text))
    assert len({family.name for family in families}) == len(families)
    return [sample for family in families for sample in family.samples]


def values(samples, name, **labels):
    return [s.value for s in samples if s.name == name and labels.items() <= s.labels.items()]


def test_metrics_of_the_server_the_service_and_the_workers(web, api, client, films):
    generation = client.recompute().result()
    before = scrape(api)
    for user in ("Bob", "Dan", "nobody"):
        web.get("recommend", params={"user": user, "include_seen": user == "nobody"})
    web.request("PURGE", "made-up-path")
    after = scrape(api)

    def rise(name, **labels):
        return sum(values(after, name, **labels)) - sum(values(before, name, **labels))

    assert rise("gpucf_cache_reads_total", result="hit") == 2
    assert rise("gpucf_cache_reads_total", result="miss") == 1
    requests = "gpucf_http_request_seconds_count"
    assert rise(requests, method="GET", route="/v1/{namespace}/recommend", status="200") == 3
    assert rise(requests, method="other", route="other", status="404") == 1
    ours = {"namespace": client.namespace}
    assert values(after, "gpucf_last_recompute_seconds", **ours) == [generation.seconds]
    assert values(after, "gpucf_lag_writes", **ours) == [0]
    assert len(values(after, "gpucf_queue_depth")) == 2
    assert len(values(after, "gpucf_device_memory_bytes")) == 2

    wait_until(lambda: sum(values(scrape(api), "gpucf_jobs_total", kind="query")) > 0)
    named = {s.labels["worker"] for s in scrape(api) if s.name == "gpucf_batch_size_count"}
    assert named
    assert named <= {worker.name for worker in client.status().workers}


def test_while_redis_is_down_and_once_it_is_back(server, lone):
    lone.rate("u", "i", 1)
    with serving(server.url) as api:
        samples = scrape(api)
        assert values(samples, "gpucf_lag_writes") == [1]
        assert values(samples, "gpucf_queue_depth", queue="gpucf-interactive") == [1]
        server.kill()
        with ThreadPoolExecutor() as threads:
            asking = threads.submit(httpx.get, f"{api.url}/v1/a/recommend?user=u", timeout=30)
            scraping = threads.submit(scrape, api)
            unready = httpx.get(f"{api.url}/readyz")
        assert unready.status_code == 503
        assert str(server.socket) not in unready.text
        assert httpx.get(f"{api.url}/healthz").status_code == 200
        response = asking.result()
        assert (response.status_code, response.json()["error"]) == (503, "ServerUnreachable")
        assert values(scraping.result(), "gpucf_redis_up") == [0]
        server.start()
        assert httpx.get(f"{api.url}/readyz").status_code == 200
