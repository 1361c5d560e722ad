//! Reads the metastore's database, for what neither Trino nor Spark can tell.

mod dump;

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tokio_postgres::{Client, Config, NoTls};

pub use self::dump::DumpTools;

const TABLES: &str =
    r#"SELECT "NAME", "TBL_NAME" FROM "TBLS" JOIN "DBS" USING ("DB_ID") WHERE "TBL_TYPE" <> 'VIRTUAL_VIEW'"#;
const WAITING_FOR_TABLES: &str =
    r#"SELECT "HL_DB", "HL_TABLE" FROM "HIVE_LOCKS" WHERE "HL_LOCK_STATE" = 'w' AND "HL_TABLE" IS NOT NULL"#;
const WAITING_FOR_A_SNAPSHOT: &str = r#"SELECT FROM pg_locks
    WHERE NOT granted AND relation IN ('"TABLE_PARAMS"'::regclass, '"PARTITION_PARAMS"'::regclass)"#;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TableName {
    pub schema: String,
    pub table: String,
}

impl std::fmt::Display for TableName {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{}.{}", self.schema, self.table)
    }
}

/// What holds a commit up.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Wait {
    TableLock(TableName),
    Snapshot,
}

/// The database in which the catalog keeps its records.
pub struct CatalogDatabase {
    /// With no password.
    url: String,
    password: String,
}

impl CatalogDatabase {
    pub fn new(server: &str, name: &str, user: &str, password: &str) -> Self {
        Self { url: format!("{server}/{name}?user={user}"), password: password.to_owned() }
    }
}

pub struct CatalogClient(Client);

impl CatalogClient {
    pub async fn connect(database: &CatalogDatabase) -> Result<Self> {
        let mut config: Config = database.url.parse()?;
        config.password(&database.password);
        let connecting = tokio::time::timeout(Duration::from_secs(20), config.connect(NoTls));
        let (client, connection) = connecting.await.context("Postgres does not answer")??;
        tokio::spawn(connection);
        Ok(Self(client))
    }

    async fn names(&self, sql: &str) -> Result<BTreeSet<TableName>> {
        let rows = self.0.query(sql, &[]).await?;
        rows.iter().map(|row| Ok(TableName { schema: row.try_get(0)?, table: row.try_get(1)? })).collect()
    }

    pub async fn tables(&self) -> Result<BTreeSet<TableName>> {
        self.names(TABLES).await.context("cannot list the metastore's tables")
    }

    pub async fn waits(&self) -> Result<BTreeSet<Wait>> {
        let for_tables = self.names(WAITING_FOR_TABLES).await?.into_iter().map(Wait::TableLock);
        Ok(for_tables.chain(self.0.query(WAITING_FOR_A_SNAPSHOT, &[]).await?.first().map(|_| Wait::Snapshot)).collect())
    }
}
