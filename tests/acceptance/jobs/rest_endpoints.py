"""Uses each endpoint that the catalog claims, and some that it does not."""

from urllib.parse import quote

from rest_http import SCHEMA, call, commit, setting

SPACE = "namespaces/{namespace}"
TABLE = SPACE + "/tables/{table}"
used = set()


def use(endpoint, body=None, *, table="one", query="", **expected):
    used.add(endpoint.replace(" ", " /v1/{prefix}/"))
    return call(endpoint.format(namespace="served", table=table) + query, body, **expected)


def named(name):
    return {"namespace": ["served"], "name": name}


config = call("GET config")
assert (config["defaults"], config["overrides"]) == ({}, {}), config

use("POST namespaces", {"namespace": ["served"], "properties": {"old": "1"}})
use("POST namespaces", {"namespace": ["served"]}, status=409)
use("POST namespaces", {"namespace": ["served", "nested"]}, status=400, says="multi part")
assert ["served"] in use("GET namespaces", query="?parent=")["namespaces"]
assert use("GET namespaces", query="?parent=served")["namespaces"] == []
use(f"HEAD {SPACE}", status=204)
use(f"POST {SPACE}/properties", {"updates": {"new": "2"}, "removals": ["old"]})
properties = use(f"GET {SPACE}")["properties"]
assert properties["new"] == "2" and "old" not in properties, properties

use(f"POST {SPACE}/tables", {"name": "one", "schema": SCHEMA})
use(f"POST {SPACE}/tables", {"name": "one", "schema": SCHEMA}, status=409)
use(f"HEAD {TABLE}", status=204)
use(f"POST {TABLE}", commit(setting(colour="red")))
stale = {"type": "assert-current-schema-id", "current-schema-id": 7}
use(f"POST {TABLE}", commit(setting(colour="blue"), requirements=[stale]), status=409)
loaded = use(f"GET {TABLE}")
assert loaded["metadata"]["properties"]["colour"] == "red"
assert not loaded.get("config") and not loaded.get("storage-credentials"), loaded
use(f"DELETE {SPACE}", status=409, says="not empty")
use(f"DELETE {TABLE}", status=204)
use(f"GET {TABLE}", status=404, says="NoSuchTableException")
use(f"POST {SPACE}/register", {"name": "two", "metadata-location": loaded["metadata-location"]})

ODD = "a b+c%d/e.f"
use("POST tables/rename", {"source": named("two"), "destination": named(ODD)}, status=204)
assert use(f"GET {SPACE}/tables")["identifiers"] == [named(ODD)]
use(f"GET {TABLE}", table=quote(ODD, safe="+"))
use(f"GET {TABLE}", table="a+b%2Bc%25d%2Fe.f", headers={"X-Client-Version": "Apache Iceberg 1.10.0"})

use("POST namespaces", {"namespace": [ODD]})
for parent in [ODD, quote(ODD, safe="")]:
    assert use("GET namespaces", params={"parent": parent})["namespaces"] == []
call(f"DELETE namespaces/{quote(ODD, safe='')}", status=204)

change = {"identifier": named(ODD), **commit(setting(colour="green"))}
for request, body in [
    ("POST transactions/commit", {"table-changes": [change]}),
    ("POST oauth/tokens", None),
    ("GET namespaces/served/views", None),
    ("POST namespaces/raw/tables/taxis_spark/plan", {}),
    ("PUT namespaces", None),
]:
    call(request, body, status=406, says="does not serve")
for text in ["", "{", "null", "{}", '{"name": 1}']:
    use(f"POST {SPACE}/tables", data=text, status=400)
use(f"POST {SPACE}/tables", {"name": "lost", "schema": SCHEMA, "location": "s3a://absent/lost"}, status=400)
use(f"GET {SPACE}/tables", query="?pageSize=many", status=400)

use(f"DELETE {TABLE}", table=quote(ODD, safe=""), query="?purgeRequested=true", status=204)
use(f"DELETE {SPACE}", status=204)
use(f"HEAD {SPACE}", status=404)
use(f"GET {SPACE}/tables", status=404, says="NoSuchNamespaceException")
assert used == set(config["endpoints"]), used ^ set(config["endpoints"])
