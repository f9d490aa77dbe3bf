//! The spec's keys, read and checked as far as that needs no component.

use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::allow::Allow;
use crate::catalog::{Request, Uses};
use crate::description::Role;
use crate::hosts::Hosts;
use crate::inputs::{self, DeclaredInput};
use crate::names::check_name;
use crate::node::{Content, Node};
use crate::plan::KEY_GROUPS;
use crate::problem::{Problems, Span, SpecError};
use crate::secrets::Secrets;
use crate::source::{Bases, Source};
use crate::time::EventTime;
use crate::units::{Period, Size};
use crate::{params, yaml};

const MAX_COMPONENTS: usize = 1000;
const MAX_WORKERS: u32 = 1000;
const SLOWEST_RATE: f64 = 1e-6;

/// A key whose value is read from its node, where each part's place is known.
type ReadApart = Option<IgnoredAny>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct TopologyKeys {
    name: Option<String>,
    workers: Option<u32>,
    epoch: Option<Period>,
    params: ReadApart,
    spouts: ReadApart,
    bolts: ReadApart,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "some keys are listed only to be accepted")]
pub(crate) struct ComponentKeys {
    r#use: String,
    with: ReadApart,
    parallelism: Option<u32>,
    tasks: Option<u32>,
    #[serde(default)]
    pub limits: Limits,
    allow: ReadApart,
    hosts: ReadApart,
    pub rate: Option<f64>,
    after: ReadApart,
    inputs: ReadApart,
    keep: ReadApart,
    pub tick: Option<Period>,
    pub retry: Option<Retry>,
    pub deliver: Option<Deliver>,
    pub time: Option<EventTime>,
    pub ttl: Option<Period>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Deliver {
    Committed,
    Immediate,
}

const SPOUT_KEYS: [&str; 2] = ["rate", "after"];
const BOLT_KEYS: [&str; 6] = ["inputs", "keep", "tick", "retry", "deliver", "ttl"];

/// What a WASM component may use up.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Memory for each instance.
    pub memory: Size,
    /// Time for each call.
    pub call: Period,
    /// The state of one key.
    pub row: Size,
}

impl Default for Limits {
    fn default() -> Self {
        Self { memory: Size(256 << 20), call: Period(Duration::from_secs(10)), row: Size(1 << 20) }
    }
}

/// How a bolt tries a failed tuple again before it counts as failed.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retry {
    /// How many more tries there are after the first.
    pub times: u32,
    /// The wait before each.
    pub delay: Period,
}

impl Default for Retry {
    fn default() -> Self {
        Self { times: 3, delay: Period(Duration::from_millis(100)) }
    }
}

/// A component as it is written.
pub(crate) struct Declared {
    pub name: String,
    pub span: Span,
    pub role: Role,
    pub node: Node,
    /// `None` if there is no telling what it is.
    pub known: Option<(Uses, ComponentKeys)>,
    pub with: Node,
    pub allow: Allow,
    pub hosts: Hosts,
    pub is_local: bool,
    pub executors: usize,
    pub tasks: usize,
    pub inputs: Vec<DeclaredInput>,
}

/// A spec that has been read, with its params filled in. [`Spec::check`] makes a plan of it.
pub struct Spec {
    file: String,
    text: String,
    bases: Bases,
    pub(crate) name: String,
    pub(crate) workers: usize,
    pub(crate) epoch: Duration,
    pub(crate) components: Vec<Declared>,
    /// Held until the check, which adds its own.
    pub(crate) problems: Problems,
    pub(crate) secrets: Secrets,
}

impl Spec {
    /// Reads the file at `path`, with values for its params from `set`.
    pub fn load(path: &Path, set: &[(String, String)]) -> Result<Self, SpecError> {
        Self::of(&Source::read(path, set)?, &|_| true)
    }

    /// As [`Self::load`], for text that is at hand.
    pub fn parse(path: &Path, text: &str, set: &[(String, String)]) -> Result<Self, SpecError> {
        let source = Source { path: path.to_owned(), text: text.to_owned(), set: set.to_vec(), ..Source::default() };
        Self::of(&source, &|_| true)
    }

    /// `is_local` says which components run on this host. The variables and files of any other
    /// are left for its own host to look at.
    pub fn of(source: &Source, is_local: &dyn Fn(&str) -> bool) -> Result<Self, SpecError> {
        let (file, text) = (source.path.display().to_string(), source.text.trim_start_matches('\u{feff}'));
        let mut problems = Problems::default();
        let Some(mut root) = yaml::parse(text, &mut problems) else { return Err(problems.into_error(&file, text)) };
        let secrets = params::fill(&mut root, &source.set, is_local, &mut problems);
        let keys: TopologyKeys = root.decode(&mut problems).unwrap_or_default();
        match &keys.name {
            Some(name) => _ = problems.accept(root.span_of("name"), check_name(name)),
            None if root.get("spouts").is_some() && !root.may_have("name") => {
                problems.add(root.span, "the topology needs a `name`")
            }
            None => {}
        }
        let workers = keys.workers.unwrap_or(1);
        if !(1..=MAX_WORKERS).contains(&workers) {
            problems.add(root.span_of("workers"), format!("`workers` must be from 1 to {MAX_WORKERS}"));
        }
        let (bases, workers) = (source.bases(), workers as usize);
        let mut components = read_components(&root, &bases, &mut problems);
        components.iter_mut().for_each(|component| component.is_local = is_local(&component.name));
        let (name, epoch) = (keys.name.unwrap_or_default(), keys.epoch.map_or(Duration::from_secs(1), |epoch| epoch.0));
        Ok(Self { file, text: text.to_owned(), bases, name, workers, epoch, components, problems, secrets })
    }

    /// Gives the topology another name than the spec's.
    pub fn rename(&mut self, name: &str) {
        name.clone_into(&mut self.name);
    }

    /// Gives a component other numbers of executors and tasks than the spec's.
    pub fn resize(&mut self, component: &str, executors: usize, tasks: usize) {
        for declared in self.components.iter_mut().filter(|declared| declared.name == component) {
            (declared.executors, declared.tasks) = (executors, tasks);
        }
    }

    /// Each component as it is declared, without its inputs, if the spec has no fault so far.
    pub fn requests(&self) -> Result<Vec<Request<'_>>, SpecError> {
        if !self.problems.is_empty() {
            return Err(self.error(self.problems.clone()));
        }
        Ok(self.components.iter().filter_map(|declared| self.request(declared)).collect())
    }

    pub(crate) fn request<'a>(&'a self, declared: &'a Declared) -> Option<Request<'a>> {
        let (uses, keys) = declared.known.as_ref()?;
        Some(Request {
            name: &declared.name,
            role: declared.role,
            uses,
            uses_span: declared.node.span_of("use"),
            node: &declared.node,
            with: &declared.with,
            limits: keys.limits,
            allow: &declared.allow,
            is_local: declared.is_local,
            inputs: None,
            bases: &self.bases,
        })
    }

    /// These problems, ready to show with the spec's lines.
    pub fn error(&self, problems: Problems) -> SpecError {
        let mut error = problems.into_error(&self.file, &self.text);
        error.problems.iter_mut().for_each(|problem| problem.message = self.secrets.hide(&problem.message));
        error
    }
}

fn read_components(root: &Node, bases: &Bases, problems: &mut Problems) -> Vec<Declared> {
    let mut components: Vec<Declared> = Vec::new();
    for (key, role) in [("spouts", Role::Spout), ("bolts", Role::Bolt)] {
        let Some(section) = root.get(key) else { continue };
        for (name, span, node) in section.expect_entries("a mapping of names to components", problems) {
            if components.len() == MAX_COMPONENTS {
                problems.add(span, format!("the topology is past the limit of {MAX_COMPONENTS} components"));
                return Vec::new();
            } else if components.iter().any(|other| other.name == name) {
                problems.add(span, format!("`{name}` is the name of a spout already"));
            } else {
                components.push(read_component(name, span, role, node, bases, problems));
            }
        }
    }
    if problems.is_empty() && components.iter().all(|component| component.role != Role::Spout) {
        problems.add(root.span_of("spouts"), "a topology needs at least one spout, under `spouts`");
    }
    components
}

fn read_component(name: &str, span: Span, role: Role, node: &Node, bases: &Bases, problems: &mut Problems) -> Declared {
    problems.accept(span, check_name(name));
    let (foreign_keys, other_role) = match role {
        Role::Spout => (BOLT_KEYS.as_slice(), Role::Bolt),
        Role::Bolt => (SPOUT_KEYS.as_slice(), Role::Spout),
    };
    for (key, span, _) in node.entries().filter(|(key, ..)| foreign_keys.contains(key)) {
        problems.add(span, format!("`{key}` is for {other_role}s, and `{name}` is a {role}"));
    }
    let keys: Option<ComponentKeys> = node.decode(problems);
    let (executors, tasks) = keys.as_ref().map_or((1, 1), |keys| keys.sizes(node, problems));
    let known = keys.and_then(|keys| Some((keys.uses(node, bases, problems)?, keys)));
    let inputs = match (role, node.get("inputs")) {
        (Role::Bolt, Some(inputs)) => inputs::read(inputs, problems),
        _ => Vec::new(),
    };
    let with = node.get("with").cloned().unwrap_or(Node { span: node.span_of("use"), content: Content::Null });
    let allow = node.get("allow").map_or_else(Allow::default, |allow| Allow::read(allow, bases, problems));
    let (name, hosts, node) = (name.to_owned(), Hosts::read(node, problems), node.clone());
    Declared { name, span, role, node, known, with, allow, hosts, is_local: true, executors, tasks, inputs }
}

impl ComponentKeys {
    fn uses(&self, node: &Node, bases: &Bases, problems: &mut Problems) -> Option<Uses> {
        if self.rate.is_some_and(|rate| !rate.is_finite() || rate < SLOWEST_RATE) {
            problems
                .add(node.span_of("rate"), format!("`rate` is tuples a second, and must be at least {SLOWEST_RATE}"));
        }
        if self.r#use.contains('/') || self.r#use.ends_with(".wasm") {
            return node.get("use")?.path(bases).map(Uses::Path);
        }
        for (key, span, _) in node.entries().filter(|(key, ..)| ["limits", "allow"].contains(key)) {
            problems.add(span, format!("`{key}` is for WASM components, and `{}` is a built-in", self.r#use));
        }
        Some(Uses::BuiltIn(self.r#use.clone()))
    }

    /// The numbers of executors and tasks.
    fn sizes(&self, node: &Node, problems: &mut Problems) -> (usize, usize) {
        let mut in_range = |key: &str, count: Option<u32>| {
            let count = count? as usize;
            let checked = if (1..=KEY_GROUPS).contains(&count) {
                Ok(count)
            } else {
                Err(format!("`{key}` must be from 1 to {KEY_GROUPS}"))
            };
            problems.accept(node.span_of(key), checked)
        };
        let executors = in_range("parallelism", self.parallelism).unwrap_or(1);
        let tasks = in_range("tasks", self.tasks).unwrap_or(executors);
        if tasks < executors {
            problems
                .add(node.span_of("tasks"), format!("`tasks` cannot be less than `parallelism`, which is {executors}"));
        }
        (executors, tasks)
    }
}
