//! How a component's packages get to where it runs.

use anyhow::Result;
use async_trait::async_trait;

use crate::base::events::Step;
use crate::packages::Platform;
use crate::stack::Component;
use crate::stack::template::Site;

#[async_trait(?Send)]
pub trait Runtimes {
    /// That of the machines that services run on.
    async fn platform(&self) -> Result<Platform>;

    /// The programs and images that the target itself needs. Returns the programs' folder, if there are any.
    async fn pull_tools(&self, step: &Step) -> Result<Option<String>>;

    /// Installs the runtime, or builds its image. Returns the folder or the image.
    async fn pull(&self, component: &Component, step: &Step) -> Result<String>;

    /// Whether the component could start from it now.
    async fn is_in_place(&self, component: &Component, step: &Step) -> Result<bool>;

    /// Where the component runs, and a text that changes whenever what the target runs it from does.
    async fn locate(&self, component: &Component, step: &Step) -> Result<(Site, String)>;
}

/// Of a target that runs images. `name` is that of one of the stack file's `images`.
#[async_trait(?Send)]
pub trait Images {
    /// As Docker has it on this machine.
    async fn runtime_tag(&self, component: &Component, step: &Step) -> Result<String>;

    /// Puts a pulled runtime where the nodes can get it.
    async fn deliver_runtime(&self, component: &Component, step: &Step) -> Result<()>;

    /// Returns its tag.
    async fn build(&self, name: &str, step: &Step) -> Result<String>;

    /// The tag of its last build, unless a file that it is built from has changed since.
    async fn last_build(&self, name: &str, step: &Step) -> Result<Option<String>>;

    async fn is_delivered(&self, tag: &str) -> bool;

    /// Returns what was done, if anything.
    async fn deliver(&self, tag: &str, step: &Step) -> Result<Option<&'static str>>;
}
