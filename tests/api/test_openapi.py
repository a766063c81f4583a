import re

import pytest

from service.ml.algorithms import ALGORITHMS
from tests.support.server import ok


@pytest.fixture(scope="module")
def document(api):
    return ok(api.get("/openapi.json"))


def operations(document):
    paths = document["paths"].items()
    return [(path, method, op) for path, methods in paths for method, op in methods.items()]


def test_everything_is_described(document):
    bare = [
        f"{name}.{field}"
        for name, schema in document["components"]["schemas"].items()
        for field, shape in schema.get("properties", {}).items()
        if not shape.get("description")
    ]
    for path, _, operation in operations(document):
        bare += [path] * (not operation.get("description"))
        for parameter in operation.get("parameters", []):
            says_default = "default" in parameter["schema"] or "Default" in parameter["description"]
            bare += [f"{path} {parameter['name']}"] * (
                not parameter.get("required") and not says_default
            )
    assert bare == []


def test_every_reference_resolves_and_errors_are_problems(document):
    named = set(re.findall(r"#/components/schemas/([\w-]+)", str(document)))
    assert named == document["components"]["schemas"].keys()
    for _, _, operation in operations(document):
        kind = (
            "application/json" if operation["tags"] == ["Protocols"] else "application/problem+json"
        )
        for status, response in operation["responses"].items():
            assert status < "400" or list(response["content"]) == [kind]


def test_every_example_body_runs_unedited_against_the_demo(api, document):
    ran = set()
    for path, method, operation in operations(document):
        values = {
            parameter["name"]: example["value"]
            for parameter in operation.get("parameters", [])
            for example in parameter.get("examples", {}).values()
        }
        if not set(re.findall(r"{(\w+)}", path)) <= values.keys():
            continue
        url = path.format(**values)
        query = {name: value for name, value in values.items() if f"{{{name}}}" not in path}
        content = operation.get("requestBody", {}).get("content", {})
        requests = {} if content else {"": {}}
        for kind, shape in content.items():
            named = shape.get(
                "examples", {kind: {"value": shape["example"]}} if "example" in shape else {}
            )
            for name, example in named.items():
                body = "json" if kind == "application/json" else "content"
                requests[name] = {body: example["value"], "headers": {"content-type": kind}}
        for name, request in requests.items():
            response = api.request(method, url, params=query, **request)
            assert response.is_success, (url, name, response.text)
            assert '"status":"failed"' not in response.text or method == "get"
            ran.add(name)
    assert ran >= {*ALGORITHMS, "text/csv", "application/json"}


def test_the_docs_need_no_other_site(api):
    page = api.get("/docs").text
    addresses = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert len(addresses) == 3
    assert all(address[0] == "/" and api.get(address).is_success for address in addresses)


def test_the_demo_says_that_it_is_generated(api):
    assert "generated" in ok(api.get("/v1/datasets/demo"))["warnings"][0]["message"]
