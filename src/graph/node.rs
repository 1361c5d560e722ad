//! The kinds of node. Each has its `observe` and its `apply` in `nodes/`.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Node<'a> {
    /// The programs and images that the target itself needs.
    Tools,
    /// What services run on, such as a cluster.
    Infrastructure,
    /// What still runs, though it has left the stack file.
    Strays,
    /// The process that holds the stack's loopback ports.
    Gate,
    /// A component's packages, downloaded and installed or built into an image.
    Runtime(&'a str),
    /// That image, where the nodes can get it.
    Delivery(&'a str),
    Service(&'a str),
    Buckets,
    /// A table read with SQL, which shows that the engine reaches the catalog and S3.
    FirstQuery,
    /// A release's chart and images, on this machine.
    Chart(&'a str),
    Release(&'a str),
    /// One of the stack file's `images`.
    Image(&'a str),
    /// The services, behind the ingress.
    Routes,
    Seed(&'a str),
    Check(&'a str),
}

impl fmt::Display for Node<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&match self {
            Self::Tools => "tools".to_owned(),
            Self::Infrastructure => "cluster".to_owned(),
            Self::Gate => "gate".to_owned(),
            Self::Strays => "removals".to_owned(),
            Self::Runtime(name) => format!("{name} packages"),
            Self::Delivery(name) => format!("{name} image"),
            Self::Service(name) | Self::Release(name) => (*name).to_owned(),
            Self::Chart(name) => format!("{name} chart"),
            Self::Image(name) => format!("image {name}"),
            Self::Routes => "ingress".to_owned(),
            Self::Buckets => "buckets".to_owned(),
            Self::FirstQuery => "first query".to_owned(),
            Self::Seed(name) => format!("seed {name}"),
            Self::Check(name) => format!("check {name}"),
        })
    }
}
