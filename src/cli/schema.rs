use anyhow::Result;

/// Print the stack file's JSON Schema, for editors
#[derive(clap::Args)]
#[command(after_help = "Example: lakehouse schema > stacks/lakehouse.schema.json")]
pub struct Schema {}

impl Schema {
    pub fn run(self) -> Result<()> {
        super::print(crate::stack::schema::text())
    }
}
