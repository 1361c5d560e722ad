"""Sends a commit during which the metastore is killed. Only a 500 keeps a client from deleting its new files."""

from rest_http import call, commit, setting

# Iceberg would ask the dead metastore for the outcome for several seconds more.
change = setting(**{"commit.status-check.num-retries": "0"})
call("POST namespaces/raw/tables/interrupted", commit(change), status=500, says="CommitStateUnknownException")
