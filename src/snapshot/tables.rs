//! The stack's tables before and after a restore, to say which it removed and which it made unreadable.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::clients::catalog::TableName;
use crate::clients::sql::identifier;
use crate::instance::Instance;
use crate::stack::Capability;

const PARALLEL_READS: usize = 4;

#[derive(Default, Serialize, Deserialize)]
pub struct Tables {
    pub all: BTreeSet<TableName>,
    /// Those of which a row could be read, if the stack has SQL.
    pub readable: BTreeSet<TableName>,
}

/// Also returns why the others cannot be read.
pub async fn read_each(instance: &Instance<'_>) -> Result<(Tables, BTreeMap<TableName, String>)> {
    let stack = &instance.project.stack;
    let mut tables = Tables::default();
    let mut faults = BTreeMap::new();
    if stack.has(Capability::Catalog) {
        tables.all = instance.catalog().await?.tables().await?;
    }
    if !stack.has(Capability::Sql) {
        return Ok((tables, faults));
    }
    let client = instance.sql().await?;
    let reads = tables.all.iter().map(async |name| {
        let read = async |catalog| {
            let schema = identifier(&name.schema);
            let table = identifier(&name.table);
            client.first_rows(&format!("SELECT * FROM {catalog}.{schema}.{table} LIMIT 1"), usize::MAX).await.map(drop)
        };
        match read("lakehouse").await {
            // The two catalogs share the metastore, and each refuses the other's tables.
            Err(_) if read("hive").await.is_ok() => (name.clone(), Ok(())),
            result => (name.clone(), result),
        }
    });
    for (name, result) in stream::iter(reads).buffer_unordered(PARALLEL_READS).collect::<Vec<_>>().await {
        match result {
            Ok(()) => drop(tables.readable.insert(name)),
            Err(error) => drop(faults.insert(name, format!("{error:#}"))),
        }
    }
    Ok((tables, faults))
}
