//! A seed's table as it is now.

use anyhow::Result;
use serde_json::Value;

use crate::clients::s3::{Object, S3};
use crate::clients::sql::{QUERY_ID_KEY, SqlClient, identifier};

pub struct Present {
    pub snapshot: String,
    /// The Trino query that made the snapshot, if one did.
    pub query: Option<String>,
    /// The address of the current metadata file.
    metadata: String,
}

pub async fn present(client: &SqlClient, schema: &str, table: &str) -> Result<Option<Present>> {
    let of = |suffix: &str| format!("lakehouse.{}.{}", identifier(schema), identifier(&format!("{table}${suffix}")));
    let [log, snapshots, refs] = ["metadata_log_entries", "snapshots", "refs"].map(of);
    let sql = format!(
        "SELECT snapshot_id, element_at(summary, '{QUERY_ID_KEY}'), (SELECT max_by(file, timestamp) FROM {log})
        FROM {snapshots} JOIN {refs} USING (snapshot_id) WHERE name = 'main'"
    );
    match client.first_rows(&sql, usize::MAX).await {
        Err(error) if crate::clients::sql::is_not_found(&error) => Ok(None),
        result => Ok(result?.rows.first().map(|row| Present {
            snapshot: row[0].text().unwrap_or_default().into_owned(),
            query: row[1].text().map(String::from),
            metadata: row[2].text().unwrap_or_default().into_owned(),
        })),
    }
}

impl Present {
    /// Since the snapshot was written. Dropping, adding or renaming a column makes no new one.
    pub async fn has_altered_columns(&self, s3: &S3) -> Result<bool> {
        // A file that is elsewhere, or compressed, is not as a seed leaves it either.
        let place = self.metadata.split_once("://").and_then(|(_, path)| path.split_once('/'));
        let Some((bucket, key)) = place else { return Ok(true) };
        let json = s3.read(&Object::new(bucket, key.to_owned())).await?.unwrap_or_default();
        let Ok(metadata) = serde_json::from_slice::<Value>(&json) else { return Ok(true) };

        let find = |list: &str, key: &str, id: &Value| metadata[list].as_array()?.iter().find(|item| item[key] == *id);
        // By id, since a column that is dropped and added again has lost its values. Comments do not count.
        let columns = |schema_id: &Value| {
            let fields = find("schemas", "schema-id", schema_id)?["fields"].as_array()?;
            Some(fields.iter().map(|field| ["id", "name", "type"].map(|key| &field[key])).collect::<Vec<_>>())
        };
        let snapshot = find("snapshots", "snapshot-id", &metadata["current-snapshot-id"]);
        Ok(snapshot.and_then(|snapshot| columns(&snapshot["schema-id"])) != columns(&metadata["current-schema-id"]))
    }
}
