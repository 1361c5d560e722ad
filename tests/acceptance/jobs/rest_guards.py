"""Makes the requests by which a careless client could lose files, or reach this machine's."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pyarrow.parquet
from pyarrow.fs import FileSelector
from rest_clients import over_rest, row, words
from rest_http import SCHEMA, call, commit, setting

TABLES = "namespaces/guarded/tables"
REGISTER = "POST namespaces/guarded/register"
FOLDER = "s3a://lakehouse/guarded/earlier"

catalog = over_rest()
catalog.create_namespace("guarded")
own = catalog.create_table("guarded.own", row("").schema)
own.append(row("own"))
s3 = own.io.fs_by_scheme("s3", "lakehouse")


def files(location):
    entries = s3.get_file_info(FileSelector(location.split("://")[1], allow_not_found=True, recursive=True))
    return [entry.base_name for entry in entries if entry.is_file]


def move(location):
    return commit({"action": "set-location", "location": location})


pyarrow.parquet.write_table(row("earlier"), "lakehouse/guarded/earlier/rows.parquet", filesystem=s3)

# No table goes on top of other files.
over = {"name": "over", "schema": SCHEMA, "location": FOLDER}
call(f"POST {TABLES}", over, status=400, says="does not read the files")
call(f"POST {TABLES}", {**over, "stage-create": True}, status=400, says="does not read the files")
call(f"POST {TABLES}/own", move(FOLDER), status=400, says="does not read the files")
assert files(FOLDER) == ["rows.parquet"], files(FOLDER)

# A refused twin leaves the original whole.
twin = {"name": "twin", "metadata-location": own.metadata_location}
call(REGISTER, twin, status=400, says="is the folder of the table guarded.own")
assert words(catalog.load_table("guarded.own")) == ["own"]

# A purge keeps files that were taken in.
catalog.create_table("guarded.adopter", row("").schema).add_files([f"{FOLDER}/rows.parquet"])
call(f"DELETE {TABLES}/adopter?purgeRequested=true", status=400, says="took in files")
call(f"POST {TABLES}/adopter", commit(setting(**{"gc.enabled": "false"})))
catalog.purge_table("guarded.adopter")
assert files(FOLDER) == ["rows.parquet"], files(FOLDER)

# A table that takes the old name of another has a folder of its own, which a purge empties.
catalog.rename_table("guarded.own", "guarded.renamed")
heir = catalog.create_table("guarded.own", row("").schema)
heir.append(row("heir"))
catalog.purge_table("guarded.own")
assert files(heir.location()) == [], files(heir.location())
assert words(catalog.load_table("guarded.renamed")) == ["own"]


class Witness(BaseHTTPRequestHandler):
    def log_message(self, *_):
        visits.append(self.path)


# Nothing but S3 is reached.
visits, witness = [], HTTPServer(("127.0.0.1", 0), Witness)
threading.Thread(target=witness.serve_forever, daemon=True).start()
local = Path("rest-local").resolve()
local.mkdir()
(local / "v1.metadata.json").write_text(own.metadata.model_dump_json())
for place in [str(local), f"file:{local}", f"http://127.0.0.1:{witness.server_port}"]:
    for request, body in [
        (REGISTER, {"name": "outside", "metadata-location": f"{place}/v1.metadata.json"}),
        (f"POST {TABLES}", {**over, "location": place}),
        (f"POST {TABLES}", {**over, "location": place, "stage-create": True}),
        (f"POST {TABLES}/renamed", move(place)),
        (f"POST {TABLES}/renamed", commit(setting(**{"write.metadata.path": place}))),
        ("POST namespaces", {"namespace": ["outside"], "properties": {"location": place}}),
        ("POST namespaces/guarded/properties", {"updates": {"location": place}}),
    ]:
        call(request, body, status=400, says="no access to local files")
assert not visits and len(list(local.iterdir())) == 1, visits

# A table whose metadata is gone can still be dropped.
s3.delete_file(own.metadata_location.split("://")[1])
catalog.purge_table("guarded.renamed")
catalog.drop_namespace("guarded")
