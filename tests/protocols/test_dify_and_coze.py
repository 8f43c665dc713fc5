import httpx2
import jsonschema
import pytest
import schemathesis


@pytest.fixture
def http(url, token):
    with httpx2.Client(base_url=url, headers=bearer(token)) as client:
        yield client


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def asking(query, top_k=10, threshold=0.0, **more):
    setting = {"top_k": top_k, "score_threshold": threshold}
    return {"knowledge_id": "memory", "query": query, "retrieval_setting": setting, "metadata_condition": None} | more


def conditions(*rows, logic="and"):
    listed = [dict(zip(("name", "comparison_operator", "value"), row, strict=False)) for row in rows]
    return {"logical_operator": logic, "conditions": listed}


def retrieved(http, *arguments, **options):
    response = http.post("/retrieval", json=asking(*arguments, **options))
    assert response.status_code == 200, response.text
    return response.json()["records"]


def test_both_give_only_the_live_record_and_only_to_its_tenant(store, http, token, stranger, live):
    (record,) = retrieved(http, "Ada lives")
    assert (record["content"], record["title"], record["metadata"]["mnemolog_id"]) == (live.text, "record", live.id)
    assert 0 < record["score"] <= 1
    query = {"query": "Ada lives"}
    assert [hit["id"] for hit in http.post("/coze/search", json=query).json()["hits"]] == [live.id]
    assert http.post("/retrieval", json=asking("Ada"), headers=bearer(stranger)).json() == {"records": []}
    assert http.post("/coze/search", json=query, headers=bearer(stranger)).json()["hits"] == []
    assert http.post("/coze/forget", json={"id": live.id}, headers=bearer(stranger)).status_code == 404
    assert http.post("/coze/search", json=query, headers={"Authorization": ""}).status_code == 401
    store.revoke(token)
    assert http.post("/coze/search", json=query).status_code == 401


def test_dify_settings_and_errors(store, mem, http, token):
    mem.remember("Refunds take five days", key="refunds")
    mem.session("s").append("user", "I asked about refunds and shipping")
    best, other = retrieved(http, "refunds five days")
    assert retrieved(http, "refunds five days", top_k=1) == [best]
    assert retrieved(http, "refunds five days", threshold=(best["score"] + other["score"]) / 2) == [best]
    assert [record["title"] for record in retrieved(http, "refunds", knowledge_id="messages")] == ["s"]

    def failure(body, **options):
        response = http.post("/retrieval", json=body, **options)
        return response.status_code, response.json().get("error_code")

    assert failure(asking("x", knowledge_id="nothing")) == (404, 2001)
    assert failure(asking("x"), headers={"Authorization": token}) == (401, 1001)
    assert failure(None) == failure(asking("x", top_k=0)) == (400, None)
    for bad in (("n", "like", "x"), ("n", ">", "many"), ("n", "before", "soon"), ("n", "contains"), ("n", "in")):
        assert failure(asking("x", metadata_condition=conditions(bad))) == (400, None)
    store.revoke(token)
    assert failure(None) == failure(asking("x")) == (403, 1002)


def test_dify_conditions(mem, http):
    mem.remember("note a", key="a", metadata={"topic": "billing", "n": 1, "day": "2026-01-05", "tags": ["x"]})
    mem.remember("note b", key="b", metadata={"topic": "shipping", "n": 2.5, "day": 1_780_000_000, "tags": []})
    mem.remember("note c", key="c")

    def keys(*rows, top_k=10, **options):
        found = retrieved(http, "note", top_k, metadata_condition=conditions(*rows, **options))
        return "".join(sorted(record["title"] for record in found))

    for *row, wanted in [
        ("topic", "is", "billing", "a"), ("topic", "is not", "billing", "bc"), ("topic", "contains", "ill", "a"),
        ("tags", "contains", "x", "a"), ("topic", "not contains", "ill", "bc"), ("topic", "start with", "sh", "b"),
        ("topic", "end with", "ing", "ab"), ("topic", "in", ["billing"], "a"), ("topic", "in", "x, shipping", "b"),
        ("topic", "not in", ["billing"], "bc"), ("tags", "empty", "bc"), ("tags", "not empty", "a"),
        ("tags", "null", "c"), ("tags", "not null", "ab"), ("n", "=", "1", "a"), ("n", "≠", 1, "bc"),
        ("n", ">", 1, "b"), ("n", "<", 2.5, "a"), ("n", "≥", 1, "ab"), ("n", "≤", 1, "a"),
        ("day", "before", "2026-02-01T00:00Z", "a"), ("day", "after", 1_770_000_000, "b"),
        (["nothing", "topic"], "is", "shipping", "b"),
    ]:  # fmt: skip
        assert keys(row) == wanted, row
    assert keys() == "abc"
    assert keys(("n", ">", 2), ("n", ">", 0)) == keys(("n", ">", 0), ("topic", "contains", "pp"), top_k=1) == "b"
    assert keys(("n", ">", 2), ("topic", "empty"), logic="or") == "bc"


def every_schema(schema):
    yield schema
    for inner in [*schema.get("properties", {}).values(), *filter(None, [schema.get("items")])]:
        yield from every_schema(inner)


def test_the_coze_document_keeps_to_cozes_rules_and_its_operations_match_it(url, mem, http):
    document = http.get("/coze/openapi.json", headers={"Authorization": ""}).json()
    schemathesis.openapi.from_dict(document).validate()
    assert document["openapi"].startswith("3.0.")
    assert document["info"]["description"]
    assert document["servers"] == [{"url": url}]
    unused = {item["post"]["operationId"]: (path, item["post"]) for path, item in document["paths"].items()}

    def call(name, **body):
        path, operation = unused.pop(name)
        assert operation["summary"]
        assert list(operation["responses"]) == ["200"]
        response = http.post(path, json=body)
        assert response.status_code == 200, response.text
        for part, value in ((operation["requestBody"], body), (operation["responses"]["200"], response.json())):
            schema = part["content"]["application/json"]["schema"]
            assert schema["type"] == "object"
            assert all(isinstance(inner["type"], str) for inner in every_schema(schema))
            assert value.keys() <= schema["properties"].keys()
            jsonschema.Draft4Validator(schema).validate(value)
        return response.json()

    mem.session("s").append("user", "Is there any coffee?")
    id = call("remember", text="Ada drinks tea", key="drink", metadata={"topic": "food"})["id"]
    assert call("revise", id=id, text="Ada drinks coffee")["version"] == 2
    assert {hit["kind"] for hit in call("search", query="coffee")["hits"]} == {"record", "message"}
    assert "Ada drinks coffee" in call("context", query="Ada drinks", budget=500)["text"]
    assert call("forget", id=id)["change"] == "forgotten"
    assert unused == {}
    repeats = [http.post("/coze/remember", json={"text": "once"}, headers={"Idempotency-Key": "k"}) for _ in range(2)]
    assert {response.json()["id"] for response in repeats} == {record.id for record in mem.records()}


def test_a_dify_condition_finds_a_match_below_a_thousand_better_hits(mem, http):
    mem.session("s").extend({"role": "user", "content": "refunds", "metadata": {"topic": "x"}} for _ in range(1100))
    mem.session("t").append("user", "refunds and " + "other things " * 80, metadata={"topic": "billing"})
    either = conditions(("topic", "is", "billing"), ("topic", "empty"), logic="or")
    for given in (conditions(("topic", "start with", "bill")), either):
        assert [record["title"] for record in retrieved(http, "refunds", metadata_condition=given)] == ["t"]
