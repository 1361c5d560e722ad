//! Services as Helm releases and Spark as pods, on a kind cluster of our own or on an existing one.

mod api;
pub mod built_images;
mod chart;
mod cluster;
mod data_mark;
mod docker;
mod drift;
mod existing;
mod export;
mod helm;
mod image;
mod images;
mod ingress;
mod job;
mod kind;
mod logs;
mod namespaces;
mod objects;
mod operator;
mod pods;
mod provider;
mod record;
mod release_pull;
mod releases;
mod services;
mod strays;

use std::rc::Rc;

use self::cluster::Cluster;
pub use self::cluster::usual_site;
use self::existing::{Existing, Tenancy};
use self::kind::{Kind, Nodes};
use super::{Backend, Infrastructure, Teardown};
use crate::state::{Project, State};

pub fn on_kind<'a>(project: &'a Project, state: &State) -> Backend<'a> {
    let kind = Rc::new(Kind::new(project, state));
    let cluster = Rc::new(Cluster::new(project, state, kind.clone()));
    backend(&cluster, Rc::new(Nodes { cluster: cluster.clone(), kind }))
}

pub fn on_existing<'a>(project: &'a Project, state: &State) -> Backend<'a> {
    let existing = Rc::new(Existing::new(&project.stack.name, &state.declared));
    let cluster = Rc::new(Cluster::new(project, state, existing.clone()));
    let tenancy = Rc::new(Tenancy::new(cluster.clone(), existing));
    Backend { shared: Some(tenancy.clone()), ..backend(&cluster, tenancy) }
}

fn backend<'a>(cluster: &Rc<Cluster<'a>>, infrastructure: Rc<impl Infrastructure + Teardown + 'a>) -> Backend<'a> {
    let images = Rc::new(images::ClusterImages { cluster: cluster.clone() });
    Backend {
        infrastructure: infrastructure.clone(),
        runtimes: images.clone(),
        services: Rc::new(services::HelmServices::new(cluster.clone())),
        jobs: Rc::new(job::PodJobs { cluster: cluster.clone() }),
        strays: Rc::new(strays::HelmStrays { cluster: cluster.clone() }),
        teardown: infrastructure,
        shared: None,
        images: Some(images),
        releases: Some(Rc::new(releases::HelmReleases::new(cluster.clone()))),
        routes: Some(Rc::new(ingress::Ingresses { cluster: cluster.clone() })),
    }
}
