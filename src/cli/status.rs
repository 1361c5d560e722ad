use std::collections::BTreeMap;

use anyhow::Result;
use futures::future::try_join_all;
use serde::Serialize;

use crate::backend::{Health, JobStatus};
use crate::graph::{Mode, Node, Walk, shape};
use crate::instance::Instance;
use crate::plan::Found;
use crate::stack::Stack;
use crate::stack::model::TargetName;

use crate::state::Project;

/// Show the health and addresses of each service, release and job
#[derive(clap::Args)]
#[command(after_help = "Example: lakehouse status --json")]
pub struct Status {
    /// Print it as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report<'a> {
    stack: &'a str,
    target: TargetName,
    services: Vec<Service<'a>>,
    releases: Vec<Service<'a>>,
    jobs: Vec<JobStatus>,
}

#[derive(Serialize)]
struct Service<'a> {
    name: &'a str,
    health: &'static str,
    reason: Option<String>,
    addresses: BTreeMap<&'a str, String>,
    /// Of the same listeners, through the ingress.
    ingress: BTreeMap<&'a str, String>,
}

impl<'a> Service<'a> {
    fn new(name: &'a str, found: Found) -> Self {
        let (health, reason) = match found.health {
            _ if !found.drift.is_empty() => ("drifted", Some(found.drift_descriptions().join("; "))),
            Health::Stopped => ("stopped", None),
            Health::Starting(_) => ("starting", None),
            Health::Ready => ("ready", None),
            Health::Failed(reason) => ("failed", Some(reason)),
            Health::Skipped(reason) => ("skipped", Some(reason.to_owned())),
        };
        Self { name, health, reason, addresses: BTreeMap::new(), ingress: BTreeMap::new() }
    }

    fn lines(&self) -> String {
        let urls = self.addresses.iter().flat_map(|(listener, url)| {
            let label = if self.addresses.len() > 1 { format!("{listener} ") } else { String::new() };
            [url].into_iter().chain(self.ingress.get(listener)).map(move |url| format!("{label}{url}"))
        });
        let detail = self.reason.clone().unwrap_or_else(|| urls.collect::<Vec<_>>().join(&format!("\n{:26}", "")));
        format!("{:15} {:9} {detail}", self.name, self.health).trim_end().to_owned() + "\n"
    }
}

impl Status {
    pub async fn run(self, project: &Project) -> Result<()> {
        let stack = &project.stack;
        let instance = project.state()?.map(|_| Instance::as_it_was(project)).transpose()?;
        let instance = instance.as_ref();
        if instance.is_none() {
            project.note_other_stacks()?;
        }
        let graph = shape::up(stack);
        let (found, jobs) = tokio::try_join!(
            try_join_all(graph.nodes().map(|node| inspect(stack, instance, node))),
            try_join_all(instance.map(|instance| instance.backend.jobs.list())),
        )?;
        let is_service = |found: &Service| stack.services().any(|service| service.name == found.name);
        let (services, releases) = found.into_iter().flatten().partition(is_service);
        let target = instance.map_or(stack.cluster.target, |instance| instance.state.target);
        let report =
            Report { stack: &stack.name, target, services, releases, jobs: jobs.into_iter().flatten().collect() };
        if self.json {
            return super::print_json(&report);
        }
        let services: String = report.services.iter().chain(&report.releases).map(Service::lines).collect();
        let place = instance.map_or(target.to_string(), Instance::place);
        super::print(format!("Stack {} on {place}\n{services}{}", report.stack, super::jobs::lines(&report.jobs)))?;
        if report.services.iter().chain(&report.releases).any(|service| !["ready", "skipped"].contains(&service.health))
        {
            project.reporter.note("`lakehouse up` starts or repairs what is not ready");
        }
        Ok(())
    }
}

/// Nothing for a node that runs nothing.
async fn inspect<'a>(stack: &'a Stack, instance: Option<&Instance<'_>>, node: Node<'a>) -> Result<Option<Service<'a>>> {
    let (Node::Service(name) | Node::Release(name)) = node else { return Ok(None) };
    let Some(instance) = instance else { return Ok(Some(Service::new(name, Found::nothing(Health::Stopped)))) };
    let Some(found) = Walk::new(instance, Mode::Preview).inspect(node).await? else { return Ok(None) };
    let mut service = Service::new(name, found);
    if let Some(component) =
        stack.services().find(|service| service.name == name && instance.state.ports.covers(service))
    {
        let routes = instance.backend.routes.as_ref();
        service
            .addresses
            .extend(component.listeners.keys().map(|name| (name.as_str(), instance.address(component, name))));
        service.ingress.extend(component.hosts().filter_map(|(host, listener)| Some((listener, routes?.url(host)?))));
    }
    Ok(Some(service))
}
