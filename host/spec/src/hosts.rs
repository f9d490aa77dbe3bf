//! `hosts`: where on a cluster a component may run.

use serde::{Deserialize, Serialize};

use crate::names::check_host_name;
use crate::node::Node;
use crate::problem::Problems;

/// The supervisors that may run a component.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Hosts {
    /// Any.
    #[default]
    Any,
    /// Only these.
    Only(Vec<String>),
    /// One task on each, with that host's own files and ports.
    Each,
}

impl Hosts {
    /// Whether the component may run on this supervisor.
    pub fn admits(&self, supervisor: &str) -> bool {
        !matches!(self, Self::Only(names) if names.iter().all(|name| name != supervisor))
    }

    pub(crate) fn read(component: &Node, problems: &mut Problems) -> Self {
        let Some(node) = component.get("hosts").filter(|node| !node.is_null()) else { return Self::Any };
        if node.text() == Some("each") {
            for (key, span, _) in component.entries().filter(|(key, ..)| ["parallelism", "tasks"].contains(key)) {
                problems.add(span, format!("`hosts: each` gives one task to each supervisor, so leave `{key}` out"));
            }
            return Self::Each;
        }
        if node.items().is_empty() {
            problems.add(node.span, "`hosts` needs at least one supervisor's name, or `each`");
        }
        let names = node.names(problems);
        names.iter().for_each(|(name, span)| _ = problems.accept(*span, check_host_name(name)));
        Self::Only(names.into_iter().map(|(name, _)| name).collect())
    }
}
