import pytest

from service.api.bodies.json_parsing import parse_json, parse_json_with_nan
from service.errors import Invalid
from tests.support.server import refused

MISTAKES = {
    '{"amount": 15,000}': "thousands marks",
    '{"é€": "ü", "amount": 15,500, "age": 3}': "thousands marks",
    '{"ratio": 0,31}': "decimal mark",
    '{"home": "rent, "age": 3}': "closing quote",
    '{"home": "rent,\n "age": 3}': "closing quote",
    '{"home": "rent}': "closing quote",
    '{"home": rent}': "lacks its double quotes",
    "{'home': 1}": "straight double quotes",
    '{"home": True}': "true, false or null",
    '{"zip": 01067}': "start with a zero",
    '{"age": 3,}': "comma after the last",
    '{"age": 3 "home": 1}': "comma or a colon",
    '{"rate": 12%}': "number plainly",
    '{"file": "C:\\data"}': "backslash",
    '{"age": 3': "ends too soon",
    "": "empty",
}


@pytest.mark.parametrize("parse", [parse_json, parse_json_with_nan])
@pytest.mark.parametrize("body", MISTAKES)
def test_the_real_mistake_is_named_and_no_value_is_repeated(parse, body):
    with pytest.raises(Invalid, match=MISTAKES[body]) as raised:
        parse(body.encode())
    assert not any(word in raised.value.detail for word in ("NaN", "rent", "01067", "15,"))


def test_nan_is_blamed_only_where_it_is_the_mistake():
    with pytest.raises(Invalid, match="no NaN"):
        parse_json(b'{"age": NaN}')
    with pytest.raises(Invalid, match=r"column 27. A number takes no thousands"):
        parse_json_with_nan(b'{"age": NaN, "amount": 15,000}')
    with pytest.raises(Invalid, match="not UTF-8"):
        parse_json('{"town": "Köln"}'.encode("cp1252"))


@pytest.mark.parametrize(
    "path",
    [
        "models/demo/predict_proba",
        "deployments/demo-loans/decisions",
        "deployments/demo-loans/outcomes",
    ],
)
def test_every_route_says_so(api, path):
    response = api.post(
        f"/v1/{path}", content='{"amount": 15,000}', headers={"content-type": "application/json"}
    )
    refused(response, 422, "invalid_json", "line 1, column 15", "thousands marks")
