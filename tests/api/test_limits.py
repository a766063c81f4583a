import gzip
import io
import socket

import polars as pl
import xlsxwriter

from service.ml.data.sample import EXAMPLE_ROW
from tests.support.data import as_csv, loans
from tests.support.server import refused


def test_each_limit_is_a_setting_that_its_refusal_names(start_server):
    server = start_server(
        "serve",
        "--demo",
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
