"""Plain requests to the REST catalog."""

import os

import requests

SCHEMA = {"type": "struct", "fields": [{"id": 1, "name": "word", "type": "string", "required": False}]}


def call(request, body=None, *, status=200, says="", **options):
    """`request` is a method and a path under /v1."""
    method, path = request.split(" ", 1)
    answer = requests.request(method, f"{os.environ['ICEBERG_REST_URI']}/v1/{path}", json=body, timeout=120, **options)
    assert answer.status_code == status and says in answer.text, (request, answer.status_code, answer.text)
    return answer.json() if answer.content else None


def commit(*updates, requirements=()):
    return {"requirements": list(requirements), "updates": list(updates)}


def setting(**properties):
    return {"action": "set-properties", "updates": properties}
