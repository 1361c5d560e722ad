//! Reads what `run` is given: a file of manifests, or a bare program.

use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail};
use regex::Regex;
use serde::Deserialize;

use super::manifest::{API_GROUP, API_VERSION, APPLICATION, Language, Manifest, Metadata, SCHEDULED, Spec};
use super::{names, rules};
use crate::base::error::Problem;
use crate::base::yaml::{self, Document};
use crate::stack::model::Object;

/// What a job may bring with it.
const SUPPORTING_KINDS: [&str; 7] =
    ["ConfigMap", "PersistentVolumeClaim", "Role", "RoleBinding", "Secret", "Service", "ServiceAccount"];

#[derive(Default)]
pub struct JobFile {
    /// Kubernetes objects, applied before any job starts.
    pub objects: Vec<Supporting>,
    pub jobs: Vec<Manifest>,
}

#[derive(Deserialize)]
pub struct Supporting {
    pub kind: String,
    pub metadata: Metadata,
    #[serde(flatten)]
    pub body: Object,
    /// As `file:line`.
    #[serde(skip)]
    pub place: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    api_version: String,
    kind: String,
}

#[derive(Deserialize)]
struct Written<S> {
    metadata: Metadata,
    spec: S,
}

#[derive(Deserialize)]
struct ScheduledSpec {
    template: Spec,
    #[serde(flatten)]
    schedule: Object,
}

/// Nothing unless the file is a program.
pub fn language_of(path: &Path) -> Option<Language> {
    match path.extension()?.to_str()? {
        "py" => Some(Language::Python),
        "jar" => Some(Language::Java),
        "R" | "r" => Some(Language::R),
        _ => None,
    }
}

impl JobFile {
    pub fn load(path: &Path) -> Result<Self> {
        let Some(language) = language_of(path) else { return Self::of_manifests(path) };
        if !path.is_file() {
            bail!(Problem::input(format!("there is no file {}", path.display())));
        }
        let name = names::of_program(path);
        let main_application_file = std::path::absolute(path)?.display().to_string();
        let manifest = Manifest {
            metadata: Metadata { name, ..Metadata::default() },
            spec: Spec { language, main_application_file, ..Spec::default() },
            ..Manifest::default()
        };
        Ok(Self { objects: Vec::new(), jobs: vec![manifest] })
    }

    fn of_manifests(path: &Path) -> Result<Self> {
        let text = yaml::read_text(path)?;
        let mut file = Self::default();
        let results = yaml::documents(&text, path).into_iter().map(|document| file.add(&document));
        Problem::gather(results.collect())?;
        if file.jobs.is_empty() {
            bail!(Problem::input(format!("{} has no {APPLICATION}", path.display())));
        }
        Ok(file)
    }

    fn add(&mut self, document: &Document) -> Result<()> {
        // First alone, so that another kind of file is called that, and not a list of missing fields.
        let header = document.parse::<Header>();
        if header.as_ref().is_ok_and(|(header, _)| SUPPORTING_KINDS.contains(&header.kind.as_str())) {
            let (mut object, mistakes) = document.parse::<Supporting>()?;
            object.body.remove("status");
            object.place = mistakes.into_result()?.place(&["metadata", "namespace"]);
            self.objects.push(object);
            return Ok(());
        }
        // Another operator's manifest is that, whatever else is wrong with it.
        if header.as_ref().map_or(true, |(header, _)| header.api_version.starts_with(API_GROUP)) {
            refuse_template(document)?;
        }
        let (Header { api_version, kind }, mut mistakes) = header?;
        let supported = format!("{API_GROUP}/{API_VERSION}");
        if ![APPLICATION, SCHEDULED].contains(&kind.as_str()) {
            let beside = SUPPORTING_KINDS.join(", ");
            mistakes.add(
                &["kind"],
                format!("a job is a {APPLICATION}, and this is a {kind}; beside it may stand: {beside}"),
            );
            return mistakes.into_result().map(drop);
        }
        if !api_version.starts_with(API_GROUP) {
            let owner = if api_version.starts_with("spark.apache.org") { "Apache's" } else { "another" };
            let fault =
                format!("`{api_version}` is for {owner} Spark operator; lakehouse runs Kubeflow's, {supported}");
            mistakes.add(&["apiVersion"], fault);
            return mistakes.into_result().map(drop);
        }
        if api_version != supported {
            mistakes.add(&["apiVersion"], format!("`{api_version}` is not supported; write {supported}"));
        }
        let read = read_manifest(document, kind == SCHEDULED).map(|manifest| self.jobs.push(manifest));
        Problem::gather(vec![mistakes.into_result().map(drop), read])
    }
}

fn read_manifest(document: &Document, is_scheduled: bool) -> Result<Manifest> {
    let (metadata, spec, schedule, mut mistakes) = if is_scheduled {
        let (Written { metadata, spec: ScheduledSpec { template, schedule } }, mistakes) = document.parse()?;
        (metadata, template, Some(schedule), mistakes)
    } else {
        let (Written { metadata, spec }, mistakes) = document.parse()?;
        (metadata, spec, None, mistakes)
    };
    let folder = std::path::absolute(document.file)?.parent().context("a manifest needs a folder")?.to_owned();
    let manifest = Manifest { metadata, spec, schedule, folder, lines: yaml::Lines::default() };
    rules::check(&manifest, &mut mistakes);
    Ok(Manifest { lines: mistakes.into_result()?, ..manifest })
}

/// Before parsing, since Helm's and Jinja's marks are often valid YAML that means something else.
fn refuse_template(document: &Document) -> Result<()> {
    // `{{$appName}}` is the operator's own, and is left alone.
    static MARK: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\{\{-?\s*[\w.].*?\}\}|\{%[-\s].*?%\}").expect("the pattern is fixed and valid"));
    let code = document.text.lines().map(|line| line.split(" #").next().unwrap_or(line));
    let mut marks = (document.offset + 1..).zip(code).filter(|(_, line)| !line.starts_with('#'));
    if let Some((line, mark)) = marks.find_map(|(number, line)| Some((number, MARK.find(line)?.as_str()))) {
        let fault =
            format!("{}:{line}: `{mark}` is part of a template that was never rendered", document.file.display());
        bail!(Problem::input(fault).hint("render the file first, or pass such text with --conf, --env or `-- ARGS`"));
    }
    Ok(())
}
