//! The metastore's database, to see its locks and to stop a writer at the moment that it holds one.

use serde_json::Value;
use tokio::runtime::Runtime;
use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

use super::{Project, eventually};

pub struct Database {
    client: Client,
    runtime: Runtime,
}

impl Database {
    pub fn of(project: &Project) -> Self {
        let credentials = std::fs::read(project.state_folder().join("credentials.json")).unwrap();
        let credentials: Value = serde_json::from_slice(&credentials).unwrap();
        Self::with_password(project, credentials["postgres-password"].as_str().unwrap()).unwrap()
    }

    pub fn with_password(project: &Project, password: &str) -> Result<Self, tokio_postgres::Error> {
        let status = project.run(&["status", "--json"]).json();
        let mut services = status["services"].as_array().unwrap().iter();
        let address = services.find_map(|service| service["addresses"]["sql"].as_str()).unwrap();
        let (url, runtime) =
            (format!("{address}/metastore?user=lakehouse&password={password}"), Runtime::new().unwrap());
        let (client, connection) = runtime.block_on(tokio_postgres::connect(&url, NoTls))?;
        runtime.spawn(connection);
        Ok(Self { client, runtime })
    }

    /// The first column.
    pub fn query(&self, sql: &str) -> Vec<String> {
        let messages = self.runtime.block_on(self.client.simple_query(sql)).unwrap();
        let value = |message| match message {
            SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
            _ => None,
        };
        messages.into_iter().filter_map(value).collect()
    }

    /// Until it is dropped, each writer gets its table's lock and no further.
    pub fn holding_commits(project: &Project) -> Self {
        let database = Self::of(project);
        database.query(r#"BEGIN; LOCK "TABLE_PARAMS" IN EXCLUSIVE MODE"#);
        database
    }

    /// The id of the lock that is held on a table of the schema `raw`.
    pub fn lock_on(&self, table: &str) -> Option<String> {
        let held = format!(r#""HL_TABLE" = '{table}' AND "HL_LOCK_STATE" = 'a'"#);
        self.query(&format!(r#"SELECT "HL_LOCK_EXT_ID" FROM "HIVE_LOCKS" WHERE {held}"#)).pop()
    }

    pub fn wait_for_lock_on(&self, table: &str) -> String {
        eventually("the writer to take its lock", || self.lock_on(table))
    }

    /// As a writer leaves it whose last heartbeat is `offset`, such as `1 day`, from now.
    pub fn leave_lock_on(&self, table: &str, offset: &str) {
        self.query(&format!(
            r#"INSERT INTO "HIVE_LOCKS" ("HL_LOCK_EXT_ID", "HL_LOCK_INT_ID", "HL_TXNID", "HL_DB", "HL_TABLE",
                "HL_LOCK_STATE", "HL_LOCK_TYPE", "HL_LAST_HEARTBEAT", "HL_USER", "HL_HOST")
            VALUES (0, 1, 0, 'raw', '{table}', 'a', 'e', extract(epoch FROM clock_timestamp() + '{offset}') * 1000, 'a', 'a')"#
        ));
    }
}
