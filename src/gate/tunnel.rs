//! Connections to pods through the cluster's API, as `kubectl port-forward` makes them.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use k8s_openapi::api::core::v1::{Pod, Service};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::api::ListParams;
use kube::client::ConfigExt;
use kube::{Api, Client, Config, ResourceExt};
use tokio::io::DuplexStream;
use tower::{BoxError, ServiceBuilder};

use super::PodPort;
use crate::base::files;
use crate::base::kubeconfig::Access;

pub struct Tunnels {
    known: Mutex<Option<(Access, Client)>>,
    cut_off_mark: PathBuf,
}

impl Tunnels {
    pub fn new(cut_off_mark: PathBuf) -> Self {
        Self { known: Mutex::default(), cut_off_mark }
    }

    /// After a failure it reads the kubeconfig again, since the cluster may be new or the login renewed.
    pub async fn open(&self, access: &Access, target: &PodPort) -> Result<DuplexStream> {
        let known = self.known.lock().unwrap_or_else(PoisonError::into_inner).clone();
        if let Some((_, client)) = known.filter(|(known, _)| known == access)
            && let Ok(stream) = open_with(client, target).await
        {
            self.mark_cut_off(false);
            return Ok(stream);
        }
        let client = connect(access).await;
        self.mark_cut_off(client.is_err() && matches!(access, Access::Context(_)));
        let client = client?;
        *self.known.lock().unwrap_or_else(PoisonError::into_inner) = Some((access.clone(), client.clone()));
        open_with(client, target).await
    }

    /// The mark is only a hint to the next command.
    fn mark_cut_off(&self, is_cut_off: bool) {
        let _ =
            if is_cut_off { std::fs::write(&self.cut_off_mark, "") } else { std::fs::remove_file(&self.cut_off_mark) };
    }
}

async fn connect(access: &Access) -> Result<Client> {
    let mut config = access.config().await?;
    // A tunnel may be silent for hours.
    config.read_timeout = None;
    // A login plugin runs here, and may wait for a browser.
    let client =
        files::blocking(
            move || if config.proxy_url.is_some() { Ok(config.try_into()?) } else { without_delay(&config) },
        )
        .await?;
    client.list_core_api_versions().await?;
    Ok(client)
}

/// kube's own client leaves Nagle's algorithm on, which holds up a tunnel's small messages for 40 ms.
fn without_delay(config: &Config) -> Result<Client> {
    let mut tcp = HttpConnector::new();
    tcp.set_nodelay(true);
    tcp.enforce_http(false);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(
            legacy::Client::builder(TokioExecutor::new()).build(config.rustls_https_connector_with_connector(tcp)?),
        );
    Ok(Client::new(service, &config.default_namespace))
}

/// Looks the pod up each time, since it may have been replaced.
async fn open_with(client: Client, target: &PodPort) -> Result<DuplexStream> {
    let (namespace, selector, port) = match target {
        PodPort::Labelled { namespace, selector, port } => {
            (namespace.clone(), selector.clone(), IntOrString::Int((*port).into()))
        }
        PodPort::BehindNodePort(node_port) => {
            let services = Api::<Service>::all(client.clone()).list(&ListParams::default()).await?;
            services.into_iter().find_map(|service| behind(service, *node_port)).context("it is not installed")?
        }
    };
    let api = Api::<Pod>::namespaced(client, &namespace);
    let pods = api.list(&ListParams::default().labels(&selector).fields("status.phase=Running")).await?;
    let staying = pods.into_iter().filter(|pod| pod.metadata.deletion_timestamp.is_none());
    let pod = staying.max_by_key(ResourceExt::creation_timestamp).context("it is not running")?;
    let port = number_of(&port, &pod).context("its pod has no such port")?;
    api.portforward(&pod.name_any(), &[port]).await?.take_stream(port).context("the tunnel has no stream")
}

/// The namespace, selector and port of the pods that a node port leads to, if the Service has it.
fn behind(service: Service, node_port: u16) -> Option<(String, String, IntOrString)> {
    let spec = service.spec?;
    let port = spec.ports?.into_iter().find(|port| port.node_port == Some(node_port.into()))?;
    let labels = Vec::from_iter(spec.selector?.into_iter().map(|(label, value)| format!("{label}={value}")));
    Some((service.metadata.namespace?, labels.join(","), port.target_port?))
}

fn number_of(port: &IntOrString, pod: &Pod) -> Option<u16> {
    let mut ports = pod.spec.as_ref()?.containers.iter().flat_map(|container| container.ports.iter().flatten());
    let number = match port {
        IntOrString::Int(number) => *number,
        IntOrString::String(name) => ports.find(|port| port.name.as_ref() == Some(name))?.container_port,
    };
    number.try_into().ok()
}
