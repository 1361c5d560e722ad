//! Keeps two machines from changing one stack at once.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, ResourceExt};
use serde_json::json;
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use crate::backend::kubernetes::api::{OUTAGE_LIMIT, has_status};
use crate::base::events::Reporter;
use crate::base::fence::{Claim, Deadline, FENCE};

const NAME: &str = "lakehouse";
const DURATION: Duration = Duration::from_secs(15);
/// How long the holder counts on a renewal. The rest is for requests that are under way.
const TRUSTED_FOR: Duration = Duration::from_secs(10);

/// Released when dropped.
pub struct Held {
    api: Api<Lease>,
    uid: Option<String>,
    renewing: JoinSet<()>,
}

fn now() -> String {
    format!("{:.6}", Timestamp::now())
}

fn only(uid: Option<String>, resource_version: Option<String>) -> DeleteParams {
    DeleteParams::default().preconditions(Preconditions { uid, resource_version })
}

pub async fn acquire(api: Api<Lease>, reporter: &Reporter) -> Result<Held> {
    let host = nix::unistd::gethostname()?.display().to_string();
    let holder = format!("{}@{host}", std::env::var("USER").unwrap_or_else(|_| nix::unistd::getuid().to_string()));
    let mut last_change: Option<(Option<String>, Instant)> = None;
    let uid = loop {
        let spec = json!({ "holderIdentity": holder, "leaseDurationSeconds": DURATION.as_secs(), "renewTime": now() });
        let lease = serde_json::from_value(json!({ "metadata": { "name": NAME }, "spec": spec }))?;
        let deadline = Deadline::after(TRUSTED_FOR);
        let created = api.create(&PostParams::default(), &lease).await;
        if !has_status(&created, 409) {
            let uid = created.context("cannot take the stack's Lease")?.uid();
            FENCE.set(Claim::Until(deadline));
            break uid;
        }
        let Some(theirs) = api.get_opt(NAME).await? else { continue };
        // Judged by whether it changes, since the holder's clock may differ from ours.
        match &last_change {
            Some((version, seen)) if *version == theirs.resource_version() => {
                if seen.elapsed() > DURATION {
                    // Another waiter may get there first.
                    let _ = api.delete(NAME, &only(None, version.clone())).await;
                }
            }
            Some(_) => last_change = Some((theirs.resource_version(), Instant::now())),
            None => {
                last_change = Some((theirs.resource_version(), Instant::now()));
                let holder = theirs.spec.and_then(|spec| spec.holder_identity).unwrap_or_default();
                reporter.note(&format!("Waiting for {holder}, who is changing this stack"));
            }
        }
        sleep(Duration::from_millis(500)).await;
    };
    let mut renewing = JoinSet::new();
    renewing.spawn(renew(api.clone(), uid.clone()));
    Ok(Held { api, uid, renewing })
}

/// Naming the uid keeps this from renewing a Lease that has passed to someone else.
async fn renew(api: Api<Lease>, uid: Option<String>) {
    let mut renewed = Instant::now();
    let reason = loop {
        sleep(DURATION / 5).await;
        let patch = Patch::Merge(json!({ "metadata": { "uid": uid }, "spec": { "renewTime": now() } }));
        let deadline = Deadline::after(TRUSTED_FOR);
        match timeout(TRUSTED_FOR, api.patch(NAME, &PatchParams::default(), &patch)).await {
            Ok(Ok(_)) => {
                renewed = Instant::now();
                FENCE.set(Claim::Until(deadline));
            }
            Ok(refusal) if [404, 409, 422].iter().any(|code| has_status(&refusal, *code)) => {
                break "its Lease on the stack ran out, and another command has taken it";
            }
            _ if renewed.elapsed() > OUTAGE_LIMIT => {
                break "it cannot reach the cluster to renew its Lease on the stack";
            }
            _ => {}
        }
    };
    FENCE.set(Claim::Lost(reason));
}

impl Drop for Held {
    /// If this fails, the Lease runs out by itself.
    fn drop(&mut self) {
        let ours = only(self.uid.take(), None);
        let release = async {
            self.renewing.shutdown().await;
            FENCE.set(Claim::None);
            timeout(Duration::from_millis(800), self.api.delete(NAME, &ours)).await
        };
        let _ = tokio::task::block_in_place(|| Handle::current().block_on(release));
    }
}
