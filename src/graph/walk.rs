//! Visits the nodes of a graph: to observe them, to apply them, or to write them out.

use std::cell::RefCell;
use std::collections::BTreeMap;

use anyhow::Result;
use futures::future::try_join_all;
use tokio::sync::{OnceCell, Semaphore};

use super::Node;
use super::nodes::{
    buckets, check, first_query, gate, image, infrastructure, release, routes, runtime, seed, service, strays,
};
use super::schedule::{self, Timing};
use super::shape::Graph;
use crate::backend::Export;
use crate::base::events::Step;
use crate::check::Verdict;
use crate::clients::s3::S3;
use crate::instance::Instance;
use crate::packages::NotLocked;
use crate::plan::{Action, Change, Found};

const PARALLEL_CHECKS: usize = 4;

/// How far a walk may go.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// It runs nothing of the user's, even to find something out.
    Preview,
    /// It only gets things onto this machine.
    Download,
    Converge,
}

/// What applying a graph would do, in an order in which it could be done.
pub struct Plan<'a>(pub Vec<(Node<'a>, Change)>);

impl Plan<'_> {
    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.0.iter().map(|(_, change)| change)
    }
}

/// What the nodes of one walk share.
pub struct Walk<'a> {
    pub(super) instance: &'a Instance<'a>,
    pub(super) mode: Mode,
    /// Whether seeds load their samples.
    pub sample: bool,
    /// Where the tools and each runtime have been put.
    pub locations: RefCell<BTreeMap<String, String>>,
    pub verdicts: RefCell<Vec<Verdict>>,
    check_slots: Semaphore,
    pub(super) s3: OnceCell<S3>,
    pub(super) sql_url: OnceCell<String>,
}

impl<'a> Walk<'a> {
    pub fn new(instance: &'a Instance<'a>, mode: Mode) -> Self {
        Self {
            instance,
            mode,
            sample: false,
            locations: RefCell::default(),
            verdicts: RefCell::default(),
            check_slots: Semaphore::new(PARALLEL_CHECKS),
            s3: OnceCell::new(),
            sql_url: OnceCell::new(),
        }
    }

    fn step(&self, node: Node) -> Step {
        self.instance.project.reporter.step(node.to_string())
    }

    async fn observe(&self, node: Node<'_>, step: &Step) -> Result<Vec<Change>> {
        let stack = &self.instance.project.stack;
        Ok(match node {
            Node::Infrastructure => infrastructure::observe(self).await?,
            Node::Gate => vec![gate::observe(self)?],
            Node::Strays => strays::observe(self).await?,
            Node::Runtime(name) | Node::Delivery(name) => {
                runtime::observe(self, node, stack.component(name), step).await?
            }
            Node::Service(name) => vec![service::observe(self, stack.component(name), step).await?.change],
            Node::Buckets => buckets::observe(self).await?,
            Node::Release(name) => vec![release::observe(self, stack.release(name), step).await?],
            Node::Image(name) => image::observe(self, name, step).await?,
            Node::Routes => routes::observe(self).await?,
            Node::Seed(name) => seed::observe(self, name).await,
            // These change nothing of the stack.
            Node::Tools | Node::Chart(_) | Node::FirstQuery | Node::Check(_) => Vec::new(),
        })
    }

    /// The work is boxed, so that hundreds of checks that wait for a slot take little memory.
    async fn apply_node(&self, node: Node<'_>) -> Result<()> {
        let _slot = match node {
            Node::Check(_) => Some(self.check_slots.acquire().await?),
            _ => None,
        };
        Box::pin(self.dispatch(node)).await
    }

    /// Each observes itself afresh, since an earlier node may have changed what can be seen.
    async fn dispatch(&self, node: Node<'_>) -> Result<()> {
        let stack = &self.instance.project.stack;
        let step = &self.step(node);
        let result = match node {
            Node::Tools => runtime::pull_tools(self, step).await,
            Node::Infrastructure => infrastructure::apply(self, step).await,
            Node::Gate => gate::apply(self, step).await,
            Node::Strays => strays::apply(self).await,
            Node::Runtime(name) => runtime::pull(self, stack.component(name), step).await,
            Node::Delivery(name) => runtime::deliver(self, stack.component(name), step).await,
            Node::Service(name) => service::apply(self, stack.component(name), step).await,
            Node::Buckets => buckets::apply(self, step).await,
            Node::FirstQuery => first_query::apply(self, step).await,
            Node::Chart(name) => release::pull(self, stack.release(name), step).await.map(drop),
            Node::Release(name) => release::apply(self, stack.release(name), step).await,
            Node::Image(name) => image::apply(self, name, step).await,
            Node::Routes => routes::apply(self, step).await,
            Node::Seed(name) => seed::apply(self, name, step).await,
            Node::Check(name) => check::apply(self, name).await,
        };
        result.inspect_err(|error| step.failed(error))
    }

    /// Observes every node at once.
    pub async fn plan<'n>(&self, graph: &Graph<'n>) -> Result<Plan<'n>> {
        let observed = graph.nodes().map(async |node| {
            let changes = self.observe(node, &self.step(node)).await.or_else(|error| {
                let reason = format!("{}, which `lakehouse up` adds to it", error.downcast::<NotLocked>()?);
                anyhow::Ok(vec![Change::new(node.to_string(), Action::Unknown).because(reason)])
            });
            anyhow::Ok(changes?.into_iter().map(move |change| (node, change)))
        });
        Ok(Plan(try_join_all(observed).await?.into_iter().flatten().collect()))
    }

    /// Applies each node as soon as those that it needs have been applied.
    pub async fn apply<'n>(&self, graph: Graph<'n>) -> Result<Vec<Timing<Node<'n>>>> {
        schedule::run(graph, async |node| self.apply_node(node).await).await
    }

    /// Goes on after a failure, and returns each.
    pub async fn apply_regardless<'n>(&self, graph: Graph<'n>) -> Result<Vec<(Node<'n>, anyhow::Error)>> {
        let failures = RefCell::new(Vec::new());
        schedule::run(graph, async |node| {
            let failure = self.apply_node(node).await.err();
            failures.borrow_mut().extend(failure.map(|error| (node, error)));
            Ok(())
        })
        .await?;
        Ok(failures.into_inner())
    }

    /// What a node that runs something is like now, whatever the stack file wants of it.
    pub async fn inspect(&self, node: Node<'_>) -> Result<Option<Found>> {
        let Instance { project, backend, .. } = self.instance;
        Ok(match node {
            Node::Service(name) => Some(backend.services.inspect(project.stack.component(name)).await?),
            Node::Release(name) => Some(release::inspect(self, project.stack.release(name)).await?),
            _ => None,
        })
    }

    pub async fn export(&self, graph: &Graph<'_>, export: &mut dyn Export, step: &Step) -> Result<()> {
        let Instance { project, backend, .. } = self.instance;
        for node in graph.nodes() {
            let needs = graph.ancestors(node).into_iter().filter_map(|need| match need {
                Node::Service(name) | Node::Release(name) => Some(name),
                _ => None,
            });
            let needs = Vec::from_iter(needs);
            match node {
                Node::Runtime(name) => {
                    export.add_image(backend.runtimes.pull(project.stack.component(name), step).await?)
                }
                Node::Service(name) => {
                    let component = project.stack.component(name);
                    let (service, _) = service::describe(self, component, step).await?;
                    export.add_service(component, &service, &needs, step).await?;
                }
                Node::Release(name) => export.add_release(project.stack.release(name), &needs, step).await?,
                _ => {}
            }
        }
        Ok(())
    }
}
