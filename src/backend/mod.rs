//! The one boundary between what a stack is and where it runs.
//!
//! Every method that changes something is safe to repeat, and quick when there is nothing to do.

mod charts;
mod infrastructure;
mod jobs;
mod kubernetes;
mod local;
mod runtimes;
mod services;

use std::rc::Rc;

pub use self::charts::{Export, Releases, Routes};
pub use self::infrastructure::{Infrastructure, SharedPlace, Strays, Teardown};
pub use self::jobs::{JobState, JobStatus, Jobs};
pub use self::kubernetes::{built_images, usual_site};
pub use self::local::{public_cache, seal};
pub use self::runtimes::{Images, Runtimes};
pub use self::services::{Died, Launch, Observation, Observations, Services};
pub use crate::base::process::LineSink;
pub use crate::plan::Health;
use crate::stack::model::TargetName;
use crate::state::{Project, State};

/// What a target can do. The optional parts are those that only some targets have.
pub struct Backend<'a> {
    pub infrastructure: Rc<dyn Infrastructure + 'a>,
    pub runtimes: Rc<dyn Runtimes + 'a>,
    pub services: Rc<dyn Services + 'a>,
    pub jobs: Rc<dyn Jobs + 'a>,
    pub strays: Rc<dyn Strays + 'a>,
    pub teardown: Rc<dyn Teardown + 'a>,
    pub shared: Option<Rc<dyn SharedPlace + 'a>>,
    pub images: Option<Rc<dyn Images + 'a>>,
    pub releases: Option<Rc<dyn Releases + 'a>>,
    pub routes: Option<Rc<dyn Routes + 'a>>,
}

pub fn open<'a>(target: TargetName, project: &'a Project, state: &State) -> Backend<'a> {
    match target {
        TargetName::Local => local::open(project, state),
        TargetName::Kind => kubernetes::on_kind(project, state),
        TargetName::Existing => kubernetes::on_existing(project, state),
    }
}

/// The shared place that the stack was last in on this target, if the stack file now names another.
pub fn abandoned_place(target: TargetName, project: &Project, state: &State) -> Option<String> {
    let mut edited = state.clone();
    edited.declared = project.stack.cluster.clone();
    let [before, now] = [state, &edited].map(|state| open(target, project, state).shared.map(|place| place.name()));
    before.filter(|before| now.as_ref() != Some(before))
}
