//! One of the stack file's checks. A failure is its verdict, and stops no other.

use anyhow::Result;

use crate::check;
use crate::graph::Walk;
use crate::stack::Capability;

pub async fn apply(walk: &Walk<'_>, name: &str) -> Result<()> {
    let url = walk.sql_url.get_or_try_init(|| walk.instance.url_of(Capability::Sql)).await?;
    let verdict = check::run(walk.instance, url, name).await;
    walk.verdicts.borrow_mut().push(verdict);
    Ok(())
}
