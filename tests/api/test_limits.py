import gzip
import io
import json
import socket
import zlib

import polars as pl
import pytest
import xlsxwriter

from service.workflows.demo_data import EXAMPLE_ROW
from tests.support.data import as_csv, loans
from tests.support.server import ok, refused

JSON = {"content-type": "application/json"}


def test_each_limit_is_a_setting_that_its_refusal_names(start_server):
    server = start_server(
        "serve",
        "--demo",
        "--no-worker",
        stall_seconds=2,
        keep_alive_seconds=1,
        max_upload_bytes=50_000,
        max_expanded_bytes=200_000,
        max_columns=20,
        max_classes=4,
        max_json_bytes=5_000,
        max_json_depth=5,
        max_score_rows=3,
    )
    api, large = server.api, as_csv(loans(1000))

    def upload(content):
        return api.post("/v1/datasets", content=content)

    refused(upload(large), 413, "body_too_large", "WOODLOT_MAX_UPLOAD_BYTES")
    refused(upload(iter([large[:40_000], large[40_000:]])), 413, "body_too_large")
    refused(api.post("/v1/datasets", files={"file": ("f", large)}), 413, "body_too_large")
    refused(upload(b",".join([b"1"] * 21)), 413, "too_many_columns", "WOODLOT_MAX_COLUMNS")
    refused(api.ask("demo", "purpose"), 422, "too_many_classes", "WOODLOT_MAX_CLASSES")

    many_rows, long_cells, sparse = io.BytesIO(), io.BytesIO(), io.BytesIO()
    pl.DataFrame({"x": [1] * 200_000}).write_parquet(many_rows)
    pl.DataFrame({"x": ["long" * 1000] * 100}).write_parquet(long_cells)
    with xlsxwriter.Workbook(sparse) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "x")
        sheet.write("XFD1048576", 1)
    for bomb in (io.BytesIO(gzip.compress(b"1,2\n" * 10**6)), many_rows, long_cells, sparse):
        refused(upload(bomb.getvalue()), 413, "expanded_too_large", "WOODLOT_MAX_EXPANDED_BYTES")

    refused(api.offer("demo", [EXAMPLE_ROW] * 4), 413, "too_many_rows", "/v1/batches")
    refused(api.offer("demo", as_csv(loans(4))), 413, "too_many_rows", "WOODLOT_MAX_SCORE_ROWS")
    refused(api.offer("demo", [{"x": "y" * 5000}]), 413, "body_too_large", "WOODLOT_MAX_JSON_BYTES")
    refused(api.ask("demo", ignore=["y" * 5000]), 413, "body_too_large")
    refused(api.offer("demo", [EXAMPLE_ROW | {"x": [[[1]]]}]), 422, "json_too_deep")
    assert api.score("demo", [EXAMPLE_ROW | {"x": [['\\"[[[[{{\\']]}] * 3)

    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as raw:
        raw.sendall(
            b"POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999999999\r\n\r\n"
        )
        assert raw.recv(100).startswith(b"HTTP/1.1 413"), "refused before the body is sent"

    for start in (
        b"POST /v1/models HTTP/1.1\r\nHost: local",
        b"POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\na,b",
        b"POST /invocations HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{",
    ):
        with socket.create_connection(("127.0.0.1", server.port), timeout=60) as raw:
            raw.sendall(start)
            answer = raw.recv(1000)
            assert answer.startswith(b"HTTP/1.1 408"), answer
            assert b"WOODLOT_STALL_SECONDS" in answer
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as silent:
        assert silent.recv(1000) == b""
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as idle:
        idle.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert idle.makefile("rb").read().endswith(b'{"status":"ok"}'), "closed, with no 408"
    queued = api.ask("demo", wait=4)
    assert queued.status_code == 202, "a client that waits for its answer has not stalled"
    assert '"level":"error"' not in server.log


def test_what_no_user_needs_is_refused_under_the_defaults(api):
    assert api.get("/healthz", headers={"x-note": "a" * 16_000}).is_success
    assert api.get("/healthz", headers={"x-note": "a" * 17_000}).status_code == 400

    empty_rows = b'{"rows":[' + b"{}," * 1_000_000 + b"{}]}"
    for route in ("predict_proba", "explain", "invocations"):
        response = api.post(f"/v1/models/demo/{route}", content=empty_rows, headers=JSON)
        assert (response.status_code, "MAX_SCORE_ROWS" in response.text) == (413, True)

    ok(api.decide("demo-loans", EXAMPLE_ROW | {"note": "x" * 250_000}), 201)
    large = api.decide("demo-loans", EXAMPLE_ROW | {"note": "x" * 270_000})
    refused(large, 413, "body_too_large", "WOODLOT_MAX_APPLICANT_BYTES")
    refused(api.ask("demo", ignore=["x" * 2**21]), 413, "body_too_large", "MAX_REQUEST_BYTES")

    tensors = [
        {"name": name, "datatype": "BYTES", "shape": [1], "data": [str(value)]}
        for name, value in EXAMPLE_ROW.items()
    ]
    for repeats, status in ((1, 200), (2, 400)):
        request = {"inputs": tensors, "outputs": [{"name": "labels"}] * repeats}
        assert api.post("/v2/models/demo/infer", json=request).status_code == status

    table = as_csv(loans(20))
    blank = api.post("/v1/datasets", content=gzip.compress(table + b"\n" * 19_000_000))
    refused(blank, 413, "too_many_empty_lines")
    assert api.upload(table + b"\n" * (2**20 - 21))["rows"] == 20, "as a spreadsheet can save it"


@pytest.mark.parametrize("encoding", ["gzip", "deflate"])
def test_compressed_json_is_read_within_the_same_limits(api, encoding):
    def post(path, content, cut=None):
        compress = gzip.compress if encoding == "gzip" else zlib.compress
        headers = JSON | {"content-encoding": encoding}
        return api.post(path, content=compress(json.dumps(content).encode())[:cut], headers=headers)

    scoring, deciding = "/v1/models/demo/predict_proba", "/v1/deployments/demo-loans/decisions"
    expected = api.score("demo", [EXAMPLE_ROW])
    assert ok(post(scoring, {"rows": [EXAMPLE_ROW]}))["probabilities"] == expected
    assert ok(post("/invocations", {"instances": [EXAMPLE_ROW]}))["predictions"] == expected
    assert ok(post(deciding, {"applicant": EXAMPLE_ROW}), 201)["probability"] == expected[0][0]
    refused(post(scoring, {"rows": [EXAMPLE_ROW]}, cut=-6), 422, "invalid_json", "unpacked")
    refused(post(deciding, {"applicant": {"x": "x" * 10**6}}), 413, "body_too_large")
