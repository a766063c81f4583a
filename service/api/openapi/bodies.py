"""Describes, for OpenAPI, the bodies that routes read by hand."""

from typing import Any

from service.reading.options import FileOptions


def file_body(example: str, **fields: dict[str, Any]) -> dict[str, Any]:
    """The OpenAPI content of a body that `received_file` takes."""
    file = {
        "type": "string",
        "format": "binary",
        "description": "CSV, Excel, Parquet, JSON records, SAS, SPSS or Stata; plain, gzip or zip.",
    }
    form = {"type": "object", "required": ["file", *fields], "properties": {"file": file, **fields}}
    return {
        "multipart/form-data": {"schema": form},
        "text/csv": {"schema": {"type": "string"}, "example": example},
    }


def json_or_file_body(schema: str, example: Any, file_example: str) -> dict[str, Any]:
    """The `openapi_extra` of a route that takes JSON or a file, and parses it itself."""
    as_json = {"schema": {"$ref": f"#/components/schemas/{schema}"}, "example": example}
    return {
        "requestBody": {
            "required": True,
            "content": {"application/json": as_json, **file_body(file_example)},
        },
        "parameters": [
            {
                "name": name,
                "in": "query",
                "description": option_schema["description"],
                "schema": option_schema,
            }
            for name, option_schema in FileOptions.model_json_schema()["properties"].items()
        ],
    }


_BUNDLE = {"type": "string", "format": "binary", "description": "A model's bundle."}
BUNDLE_BODY = {
    "multipart/form-data": {
        "schema": {"type": "object", "required": ["file"], "properties": {"file": _BUNDLE}}
    },
    "application/octet-stream": {"schema": _BUNDLE},
}
