"""The OpenAPI document is valid, and the server does as it says."""

import json
import urllib.error
import urllib.request
from http.client import HTTPResponse
from urllib.parse import quote

from jsonschema import Draft202012Validator
from openapi_spec_validator import OpenAPIV31SpecValidator
from processes import Json, fetch
from shop import TOKEN, Shop

APPEND = {"expected_version": 0, "events": [{"id": "first", "value": {"amount": 5}}]}
QUERY = {"sql": "SELECT * FROM sales_by_store LIMIT $1", "parameters": [1]}
ARGUMENTS = {"where": "true", "after": "orders:0:0", "at_least": "0.0", "stale": "true", "fresh": "true"}
ARGUMENTS |= {"source": "orders", "view": "unit_prices", "snapshot": "false", "steps": "true", "resumable": "false"}


def closed(schema: Json) -> Json:
    """Makes a field that the document does not describe an error."""
    if not isinstance(schema, dict):
        return schema
    strictness = {"additionalProperties": False} if "properties" in schema else {}
    return strictness | {name: closed(part) for name, part in schema.items()}


class Contract:
    def __init__(self, shop: Shop) -> None:
        self.url, self.document = shop.url, fetch(f"{shop.url}/openapi.json")
        OpenAPIV31SpecValidator(self.document).validate()

    def validate(self, value: Json, schema: Json) -> None:
        Draft202012Validator(schema | {"components": closed(self.document["components"])}).validate(value)

    def send(self, url: str, body: Json, headers: dict[str, str]) -> HTTPResponse:
        request = urllib.request.Request(url, body and json.dumps(body).encode(), headers)
        try:
            return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60)
        except urllib.error.HTTPError as refusal:
            return refusal

    def first_event_id(self) -> str:
        url = f"{self.url}/v1/views/sales_by_store/changes?snapshot=false"
        with self.send(url, None, {"Authorization": f"Bearer {TOKEN}"}) as answer:
            return quote(next(line for line in answer if line.startswith(b"id:")).removeprefix(b"id:").strip())

    def call(self, path: str, query: str = "", body: Json = None, token: str = TOKEN, **parts: str) -> tuple[int, Json]:
        """Fails unless the status, media type, headers and body are all as described."""
        parts = {"name": "refunds" if "journals" in path else "sales_by_store", "key": "oslo"} | parts
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {token}"}
        with self.send(f"{self.url}{path.format(**parts)}?{query}", body, headers) as answer:
            described = self.document["paths"][path]["post" if body else "get"]["responses"][str(answer.status)]
            media_type = answer.headers.get_content_type()
            schema = described["content"][media_type]["schema"]
            for name, header in described.get("headers", {}).items():
                assert name in answer.headers or not header.get("required"), f"{path} has no {name}"
            if not media_type.endswith("json"):
                return answer.status, None
            self.validate(value := json.load(answer), schema)
            return answer.status, value


def check_openapi(shop: Shop) -> None:
    contract = Contract(shop)
    for path, methods in contract.document["paths"].items():
        for method, operation in sorted(methods.items(), reverse=True):
            body = None if method == "get" else QUERY if path == "/v1/sql" else APPEND
            if body:
                contract.validate(body, operation["requestBody"]["content"]["application/json"]["schema"])
            status, answer = contract.call(path, body=body)
            assert status < 300, (path, answer)
            assert (contract.call(path, body=body, token="wrong")[0] == 401) == ("security" in operation), path
            for parameter in operation["parameters"]:
                if parameter["in"] == "query":
                    check_parameter(contract, path, parameter["name"], parameter["schema"], body)

    entity = "/v1/journals/{name}/streams/{key}"
    assert contract.call(entity, body={"expected_version": 7, "events": [{"value": {}}]})[0] == 409
    assert contract.call(entity, body={"events": [{"value": {}}] * 1001})[0] == 413
    assert contract.call("/v1/views/{name}/rows/{key}", key="nowhere")[0] == 404
    assert contract.call("/v1/status", "after=orders:0:999999999&timeout=10ms")[0] == 504


def check_parameter(contract: Contract, path: str, name: str, schema: Json, body: Json) -> None:
    if name == "cursor" and path.endswith("/changes"):
        value = contract.first_event_id()
    elif name == "cursor":
        value = contract.call(path, "limit=1")[1]["next"]
    else:
        value = ARGUMENTS.get(name) or schema.get("maximum") or schema["default"]
    if name == "after" and "journals" in path:
        value = "refunds:0:0"
    status, answer = contract.call(path, f"{name}={value}", body)
    assert status == 200, (path, name, answer)
    if "maximum" in schema:
        assert contract.call(path, f"{name}={schema['maximum'] + 1}")[0] == 400, (path, name)
