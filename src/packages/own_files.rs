//! The few files of our own that go into a runtime. Their Java is compiled by that runtime's JDK.

use std::path::Path;

use anyhow::Result;
use duct::cmd;

use crate::base::files;
use crate::base::tool;
use crate::stack::recipe::OwnFiles;

/// Within the runtime. `images/Dockerfile` runs it too, as an image has its JDK and some jars only once it is built.
const SCRIPT: &str = "compile-java.sh";

/// Leaves the compiling to `compile`, or to an image's build.
pub fn place(all: &[OwnFiles], prefix: &Path) -> Result<()> {
    let script = all.iter().map(|own| place_folder(own, prefix)).collect::<Result<String>>()?;
    if script.is_empty() { Ok(()) } else { Ok(fs_err::write(prefix.join(SCRIPT), format!("set -e\n{script}"))?) }
}

/// Returns the line that compiles its Java, if it has any.
fn place_folder(own: &OwnFiles, prefix: &Path) -> Result<String> {
    let mut sources = Vec::new();
    for file in own.folder().files() {
        let path = own.into.join(file.path().strip_prefix(own.folder().path())?);
        let text = str::from_utf8(file.contents())?.to_owned();
        let text = own.renamed.iter().fold(text, |text, (old, new)| text.replace(old, new));
        files::write_atomically(&prefix.join(&path), text, files::PUBLIC)?;
        if path.extension().is_some_and(|extension| extension == "java") {
            sources.push(path.display().to_string());
        }
    }
    if sources.is_empty() {
        return Ok(String::new());
    }
    let jars: Vec<_> = own.class_path.iter().map(|folder| format!("{0}:{0}/*", folder.display())).collect();
    let into = own.into.display();

    let jars = jars.join(":");
    let sources = sources.join(" ");
    let javac = "lib/jvm/bin/javac -proc:none -Xlint:all,-path,-classfile -Werror";
    Ok(format!("{javac} -d {into} -cp '{jars}' {sources}\n"))
}

pub async fn compile(prefix: &Path) -> Result<()> {
    if prefix.join(SCRIPT).exists() {
        tool::run("javac", cmd!("/bin/sh", SCRIPT).dir(prefix).full_env([("LANG", "C.UTF-8")])).await?;
    }
    Ok(())
}
