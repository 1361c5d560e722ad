use std::collections::BTreeMap;

use anyhow::Result;
use futures::future::try_join_all;
use serde::Serialize;

use crate::instance::Instance;
use crate::project::Project;
use crate::stack::catalog::Component;
use crate::stack::model::TargetName;
use crate::target::Health;

/// Show each service's health and addresses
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
    services: Vec<Service>,
}

#[derive(Serialize)]
struct Service {
    name: &'static str,
    health: &'static str,
    reason: Option<String>,
    addresses: BTreeMap<&'static str, String>,
}

impl Status {
    pub async fn run(self, project: &Project) -> Result<()> {
        let instance = project.state()?.map(|_| Instance::open(project)).transpose()?;
        let report = Report {
            stack: &project.stack.name,
            target: instance.as_ref().map_or(project.stack.target, |instance| instance.state.target),
            services: try_join_all(project.stack.services().map(|component| inspect(instance.as_ref(), component)))
                .await?,
        };
        if self.json {
            return super::print_json(&report);
        }
        let mut text = format!("Stack {} on {}\n", report.stack, report.target);
        for service in &report.services {
            let several = service.addresses.len() > 1;
            let addresses =
                service.addresses.iter().map(|(name, url)| if several { format!("{name} {url}") } else { url.clone() });
            let detail = service.reason.clone().unwrap_or_else(|| addresses.collect::<Vec<_>>().join(", "));
            text += format!("{:15} {:8} {detail}", service.name, service.health).trim_end();
            text += "\n";
        }
        super::print(text)
    }
}

async fn inspect(instance: Option<&Instance<'_>>, component: &'static Component) -> Result<Service> {
    let mut service = Service { name: &component.name, health: "stopped", reason: None, addresses: BTreeMap::new() };
    let Some(instance) = instance else { return Ok(service) };
    service.addresses =
        component.ports.keys().map(|name| (name.as_str(), instance.address(&component.name, name))).collect();
    match instance.target.observe(component).await?.health {
        Health::Stopped => {}
        Health::Starting(_) => service.health = "starting",
        Health::Ready => service.health = "ready",
        Health::Failed(reason) => (service.health, service.reason) = ("failed", Some(reason)),
    }
    Ok(service)
}
