"""Makes the calls that a careless client could, and prints each refusal."""

import os
from pathlib import Path

import trino
from hive_metastore.ttypes import Database, DataConnector, FieldSchema, MetaException, SerDeInfo
from hive_metastore.ttypes import StorageDescriptor as Storage
from hive_metastore.ttypes import Table as Record
from pyiceberg.catalog import load_catalog
from thrift.Thrift import TException

FOLDER = Path("precious").resolve()


def table_at(location):
    storage = Storage(cols=[FieldSchema("n", "int")], location=location, serdeInfo=SerDeInfo())
    return Record(dbName="raw", tableName="local", tableType="MANAGED_TABLE", sd=storage)


with load_catalog("lakehouse")._client as metastore:
    for location in [f"file:{FOLDER}", f"{FOLDER}/new"]:
        try:
            metastore.create_table(table_at(location))
            metastore.drop_table("raw", "local", True)
        except TException as error:
            print(error)
        try:
            metastore.create_database(Database(name="local", locationUri=location))
            metastore.drop_database("local", True, True)
        except TException as error:
            print(error)
    try:
        metastore.create_dataconnector(DataConnector("local", "derby", f"jdbc:derby:{FOLDER}/new;create=true"))
    except MetaException as error:
        print(error)

    # A writer that lost its lock, and commits on top of a state that is no longer the latest.
    stale = metastore.get_table("raw", "raced")
    trino.dbapi.connect(os.environ["TRINO_URL"], user="me").cursor().execute(
        "INSERT INTO lakehouse.raw.raced VALUES 2"
    ).fetchall()
    stale.parameters["previous_metadata_location"] = stale.parameters["metadata_location"]
    try:
        metastore.alter_table("raw", "raced", stale)
    except MetaException as error:
        print(error)
