//! What one component offers to others. Code and templates ask for a capability, never for a program.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Capability {
    S3,
    Database,
    Catalog,
    Rest,
    Sql,
    Spark,
    Operator,
    Ingress,
}

impl Capability {
    const ALL: [Self; 8] =
        [Self::S3, Self::Database, Self::Catalog, Self::Rest, Self::Sql, Self::Spark, Self::Operator, Self::Ingress];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|capability| capability.to_string() == name)
    }
}

impl fmt::Display for Capability {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// A capability, with all that a client needs to use it but the address of the listener.
#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "capability", rename_all = "lowercase", deny_unknown_fields)]
pub enum Binding {
    S3 {
        listener: String,
        access_key: String,
        secret_key: String,
    },
    Database {
        listener: String,
        user: String,
        password: String,
    },
    /// `database` is the one in which it keeps its records.
    Catalog {
        listener: String,
        database: String,
    },
    /// The catalog's tables, over Iceberg's REST protocol.
    Rest {
        listener: String,
    },
    Sql {
        listener: String,
    },
    Spark,
    Operator,
    Ingress {
        listener: String,
    },
}

impl Binding {
    pub fn capability(&self) -> Capability {
        match self {
            Self::S3 { .. } => Capability::S3,
            Self::Database { .. } => Capability::Database,
            Self::Catalog { .. } => Capability::Catalog,
            Self::Rest { .. } => Capability::Rest,
            Self::Sql { .. } => Capability::Sql,
            Self::Spark => Capability::Spark,
            Self::Operator => Capability::Operator,
            Self::Ingress { .. } => Capability::Ingress,
        }
    }

    pub fn listener(&self) -> Option<&str> {
        match self {
            Self::S3 { listener, .. }
            | Self::Database { listener, .. }
            | Self::Catalog { listener, .. }
            | Self::Rest { listener }
            | Self::Sql { listener }
            | Self::Ingress { listener } => Some(listener),
            Self::Spark | Self::Operator => None,
        }
    }
}
