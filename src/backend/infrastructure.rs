//! What a stack's services run on, from making it to deleting it.

use std::collections::BTreeMap;

use anyhow::Result;
use async_trait::async_trait;

use crate::base::events::Step;
use crate::base::finding::Finding;
use crate::plan::Change;
use crate::state::Credentials;

#[async_trait(?Send)]
pub trait Infrastructure {
    /// Fails if this machine cannot run the target at all.
    async fn preflight(&self) -> Result<()>;

    /// What only this target needs of the machine, and how much memory it has, in MiB, if that can be known.
    async fn examine(&self) -> Result<(Vec<Finding>, Option<u64>)>;

    /// What `apply` would do.
    async fn observe(&self) -> Result<Vec<Change>>;

    /// Takes it down if it has to be made anew, after asking.
    async fn remove_if_outdated(&self) -> Result<()>;

    async fn apply(&self, step: &Step) -> Result<()>;

    async fn credentials(&self) -> Result<Credentials>;

    /// For the user's own tools, beyond the services' variables.
    fn variables(&self) -> BTreeMap<String, String>;
}

/// A place away from this machine, where others may be using the stack.
#[async_trait(?Send)]
pub trait SharedPlace {
    fn name(&self) -> String;

    /// Keeps other machines from changing the stack, until `unlock` or until the backend is dropped.
    async fn lock(&self) -> Result<()>;

    fn unlock(&self);
}

/// The services and releases that were started, and have since left the stack file.
#[async_trait(?Send)]
pub trait Strays {
    async fn list(&self) -> Result<Vec<String>>;

    /// Keeps its data.
    async fn remove(&self, name: &str) -> Result<()>;
}

/// None of this needs the stack file.
#[async_trait(?Send)]
pub trait Teardown {
    /// Frees CPU and memory, and keeps whatever makes the next start quicker.
    async fn stop(&self) -> Result<()>;

    /// Removes everything that runs, dependants first. Keeps the data.
    async fn take_down(&self) -> Result<()>;

    async fn data_location(&self) -> Result<String>;

    /// The bytes that it keeps on this machine, outside the stack's own folder.
    async fn size_of_volumes(&self) -> Result<u64>;

    async fn delete_data(&self) -> Result<()>;
}
