//! A stack's secrets: each generated once, and readable only by its owner.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::{ServiceRecord, random_hex};
use crate::base::error::Problem;
use crate::base::files;
use crate::stack::Stack;
use crate::stack::access::GATE_KEY;

const FILE: &str = "credentials.json";

/// By key. Deliberately not `Debug`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Credentials(BTreeMap<String, String>);

impl Credentials {
    /// Generates the gate's, and those that the stack's components declare, and returns whether there were any. None is ever
    /// removed, as data may be locked with it.
    pub fn add_missing(&mut self, stack: &Stack) -> bool {
        let before = self.0.len();
        for secret in stack.possible_components().flat_map(|component| component.secrets.values()) {
            self.0.entry(secret.key.clone()).or_insert_with(|| random_hex(secret.length));
        }
        self.0.entry(GATE_KEY.to_owned()).or_insert_with(|| random_hex(64));
        self.0.len() > before
    }

    /// For a folder that may have none yet.
    pub fn create(folder: &Path, stack: &Stack) -> Result<()> {
        // Only a stack that has run has any marks.
        let has_any = folder.join(FILE).exists() || folder.join(super::DATA_MARKS).exists();
        if has_any { Self::read(folder)? } else { Self::default() }.store_complete(folder, stack)
    }

    /// A file that is gone stays so, for `read` to explain. A secret that is gone is never replaced by another.
    pub fn extend(folder: &Path, stack: &Stack, recorded: &[ServiceRecord]) -> Result<()> {
        let path = folder.join(FILE);
        let Some(stored) = files::read_json::<Self>(&path)? else { return Ok(()) };
        if let Some(key) = recorded.iter().flat_map(|service| &service.secrets).find(|key| !stored.0.contains_key(*key))
        {
            let problem = format!("{} is damaged: it lacks {key}, with which data may be locked", path.display());
            bail!(Problem::failure(problem).hint("restore that file"));
        }
        stored.store_complete(folder, stack)
    }

    /// Takes those that only `other` has.
    pub fn absorb(&mut self, mut other: Self) {
        other.0.append(&mut self.0);
        self.0 = other.0;
    }

    fn store_complete(mut self, folder: &Path, stack: &Stack) -> Result<()> {
        if self.add_missing(stack) { files::write_json(&folder.join(FILE), &self) } else { Ok(()) }
    }

    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE);
        let lost = || {
            Problem::failure(format!(
                "the stack's data is locked with the credentials in {}, which is gone",
                path.display()
            ))
            .hint(format!(
                "restore that file, or start afresh: `lakehouse down --purge`, and delete {} if it remains",
                folder.display()
            ))
        };
        Ok(files::read_json(&path)?.ok_or_else(lost)?)
    }

    pub fn get(&self, key: &str) -> Result<&str> {
        let missing = || Problem::failure(format!("the secret {key} has not been made yet")).hint("run `lakehouse up`");
        self.0.get(key).map(String::as_str).with_context(missing)
    }

    /// For text that other programs wrote.
    pub fn mask(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, (key, value)| text.replace(value, &format!("[{key}]")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stack::built_in::TEXT;
    use crate::stack::template::{self, Site};

    #[test]
    fn a_new_built_in_service_gets_its_password_from_its_definition_alone() {
        let added = "components:
  second:
    definition: { template: postgres.yaml.j2, listeners: { sql: { port: 5432 } }, secrets: [password], storage: 1Gi }
";
        let file = "{ version: 1, name: a, components: { second: {}, postgres: {} } }";
        let stack = Stack::from_text_with(file, serde_saphyr::from_str(&TEXT.replace("components:\n", added)).unwrap())
            .unwrap();
        let mut credentials = Credentials([("postgres-password".to_owned(), "stored".to_owned())].into());
        assert!(credentials.add_missing(&stack) && !credentials.add_missing(&stack));

        let service = template::service(&stack, stack.component("second"), &Site::for_checking(&stack)).unwrap();
        assert_eq!(credentials.get(&service.secret_files[0]).unwrap().len(), 40);
        assert_eq!(credentials.get("postgres-password").unwrap(), "stored");
    }
}
