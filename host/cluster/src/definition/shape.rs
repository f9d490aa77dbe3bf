//! What it takes to place a topology and to compare two versions of it, with no need to load its components.

use std::collections::BTreeMap;

use gale_builtins::{Footprint, Usage};
use gale_spec::{Component, Description, Field, Hosts, KEY_GROUPS, Plan, Request, Role, Span, SpecPath, suggest};
use gale_wasm::Wasm;
use serde::{Deserialize, Serialize};

use crate::setback::Setback;

/// So that an assignment fits in a znode.
const MAX_EXECUTORS: usize = 50_000;
/// The keys whose entries are compared one by one.
const MAPPINGS: [&str; 4] = ["with", "inputs", "limits", "allow"];

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(crate) struct Shape {
    pub workers: usize,
    pub epoch: String,
    /// In the order of the plan.
    pub components: Vec<Outline>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Outline {
    pub name: String,
    pub span: Option<Span>,
    pub role: Role,
    /// `None` for a built-in.
    pub digest: Option<String>,
    pub executors: usize,
    pub tasks: usize,
    pub hosts: Hosts,
    /// Its executors must be in one worker.
    pub stays_together: bool,
    pub can_rescale: bool,
    pub cannot_replay: bool,
    /// The folder that it writes parts to.
    pub output: Option<String>,
    /// The components that it reads.
    pub inputs: Vec<usize>,
    /// The fields of every sort of state that it keeps.
    pub state: Vec<Field>,
    /// The rest of what the spec says of it, as text with no secret: `tick`, `with.path` and so on.
    pub keys: BTreeMap<String, String>,
}

impl Shape {
    pub fn of(plan: &Plan, requests: &[Request<'_>], wasm: &BTreeMap<String, Wasm>) -> Self {
        let outline = |component: &Component| {
            let request = requests.iter().find(|request| request.name == component.name);
            let mut outline = Outline {
                name: component.name.clone(),
                span: Some(component.span),
                role: component.role,
                digest: None,
                executors: component.executors,
                tasks: component.tasks,
                hosts: component.hosts.clone(),
                stays_together: component.description.shares_memory || component.rate.is_some(),
                can_rescale: true,
                cannot_replay: component.description.cannot_replay,
                output: None,
                inputs: component.inputs.iter().map(|input| input.from.0).collect(),
                state: Vec::new(),
                keys: request.map(keys).unwrap_or_default(),
            };
            let output = request.and_then(Footprint::of).filter(|footprint| footprint.usage == Usage::Writes);
            outline.output = output.map(|footprint| full(&footprint.path));
            outline.set_code(wasm.get(&component.name), &component.description);
            outline
        };
        let epoch = gale_spec::Period(plan.epoch).to_string();
        Self { workers: plan.workers, epoch, components: plan.components.iter().map(outline).collect() }
    }

    pub fn component(&self, name: &str) -> Option<&Outline> {
        self.components.iter().find(|component| component.name == name)
    }

    pub fn component_mut(&mut self, name: &str) -> Result<&mut Outline, Setback> {
        let names = self.components.iter().map(|component| component.name.as_str());
        let unknown = || Setback::Command(format!("it has no component `{name}`; {}", suggest(name, names.clone())));
        let place = names.clone().position(|known| known == name).ok_or_else(unknown)?;
        Ok(&mut self.components[place])
    }

    pub fn digests(&self) -> impl Iterator<Item = &str> {
        self.components.iter().filter_map(|component| component.digest.as_deref())
    }

    pub fn check_size(&self) -> Result<(), Setback> {
        if self.components.iter().map(|component| component.executors).sum::<usize>() > MAX_EXECUTORS {
            return Err(Setback::Command(format!("the topology is past the limit of {MAX_EXECUTORS} executors")));
        }
        Ok(())
    }
}

impl Outline {
    pub fn set_code(&mut self, wasm: Option<&Wasm>, description: &Description) {
        self.digest = wasm.map(|wasm| wasm.digest().to_owned());
        self.can_rescale = description.can_rescale();
        self.state = [&description.keyed_state[..], &description.task_state, &description.position].concat();
        self.state.retain(|field| !field.is_note());
    }

    /// Whether the two would write over each other's parts.
    pub fn shares_output_with(&self, other: &Self) -> bool {
        let share_a_host = match &self.hosts {
            Hosts::Only(names) => names.iter().any(|name| other.hosts.admits(name)),
            Hosts::Any | Hosts::Each => true,
        };
        self.output.is_some() && self.output == other.output && share_a_host
    }

    pub fn output_is_taken(&self, by: &str) -> Setback {
        let message = format!(
            "`{}` cannot start: {by} writes to `{}` already",
            self.name,
            self.output.as_deref().unwrap_or_default()
        );
        Setback::Spec(vec![gale_spec::Problem { span: self.span, message }])
    }

    /// Executors beyond the number of tasks raise the tasks, which otherwise stay as they are.
    pub fn set_executors(&mut self, executors: usize) -> Result<(), Setback> {
        if self.hosts == Hosts::Each {
            return Err(Setback::Command(format!("`{}` has one executor on each host", self.name)));
        } else if !(1..=KEY_GROUPS).contains(&executors) {
            return Err(Setback::Command(format!("`{}` can have from 1 to {KEY_GROUPS} executors", self.name)));
        }
        (self.executors, self.tasks) = (executors, self.tasks.max(executors));
        Ok(())
    }
}

fn keys(request: &Request<'_>) -> BTreeMap<String, String> {
    let is_path = matches!(request.uses, gale_spec::Uses::Path(_));
    let mut keys = BTreeMap::new();
    for (key, _, node) in request.node.entries().filter(|(.., node)| !node.is_null()) {
        match key {
            "parallelism" | "tasks" => {}
            "use" if is_path => {}
            _ if MAPPINGS.contains(&key) => {
                keys.extend(node.entries().map(|(name, _, value)| (format!("{key}.{name}"), value.shown())))
            }
            _ => _ = keys.insert(key.to_owned(), node.shown()),
        }
    }
    if let Some(footprint) = Footprint::of(request) {
        keys.insert(format!("with.{}", footprint.key), full(&footprint.path));
    }
    for (key, folders) in [("allow.read", &request.allow.read), ("allow.write", &request.allow.write)] {
        let shown: Vec<String> =
            folders.iter().map(|(folder, _)| format!("{} as {}", full(folder), folder.written)).collect();
        keys.entry(key.to_owned()).and_modify(|text| *text = format!("[{}]", shown.join(", ")));
    }
    keys
}

/// A path that is written alike means another file once the spec has moved.
fn full(path: &SpecPath) -> String {
    let (full, mut parts) = (std::path::absolute(path.to_string()).unwrap_or_default(), Vec::new());
    full.components().for_each(|part| if part.as_os_str() == ".." { _ = parts.pop() } else { parts.push(part) });
    parts.into_iter().collect::<std::path::PathBuf>().display().to_string()
}
