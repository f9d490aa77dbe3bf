//! How one version of a topology differs from another.

use std::collections::BTreeMap;

use gale_engine::DroppedState;

use super::{Outline, Shape};

/// What an instance is opened with.
const OPENING_KEYS: [&str; 3] = ["with.", "limits.", "allow."];
const SHOWN_DIGITS: usize = 12;

impl Outline {
    fn facts(&self) -> BTreeMap<String, String> {
        let mut facts = self.keys.clone();
        facts.extend([
            ("parallelism".to_owned(), self.executors.to_string()),
            ("tasks".to_owned(), self.tasks.to_string()),
        ]);
        facts.extend(self.digest.iter().map(|digest| ("use".to_owned(), format!("sha256:{digest:.SHOWN_DIGITS$}"))));
        facts
    }

    /// The keys that an instance is opened with, or else all the others.
    fn keys_for(&self, opening: bool) -> impl Iterator<Item = (&String, &String)> {
        self.keys.iter().filter(move |(key, _)| OPENING_KEYS.iter().any(|start| key.starts_with(start)) == opening)
    }

    fn has_code_of(&self, other: &Self) -> bool {
        self.digest == other.digest && self.keys_for(true).eq(other.keys_for(true))
    }
}

impl Shape {
    /// A line for each thing that is added (`+`), removed (`-`) or changed (`~`) since `old`.
    pub fn difference(&self, old: Option<&Self>) -> Vec<String> {
        let mut lines = Vec::new();
        let own = |shape: &Self| {
            BTreeMap::from([
                ("workers".to_owned(), shape.workers.to_string()),
                ("epoch".to_owned(), shape.epoch.clone()),
            ])
        };
        old.iter().for_each(|old| compare("", &own(old), &own(self), &mut lines));
        for new in &self.components {
            match old.and_then(|old| old.component(&new.name)).filter(|old| old.role == new.role) {
                Some(old) => compare(&format!("{}.", new.name), &old.facts(), &new.facts(), &mut lines),
                None => lines.push(format!("+ {} {}", new.role, new.name)),
            }
        }
        let is_gone = |old: &&Outline| self.component(&old.name).is_none_or(|new| new.role != old.role);
        lines.extend(
            old.iter()
                .flat_map(|old| &old.components)
                .filter(is_gone)
                .map(|old| format!("- {} {}", old.role, old.name)),
        );
        lines
    }

    /// The WASM components that are new since `old`, or have other code or settings.
    pub fn new_code(&self, old: &Self) -> Vec<String> {
        let is_new =
            |new: &&Outline| new.digest.is_some() && old.component(&new.name).is_none_or(|old| !new.has_code_of(old));
        self.components.iter().filter(is_new).map(|new| new.name.clone()).collect()
    }

    /// Whether [`Self::new_code`] is all that has changed since `old`, and in the place of other WASM.
    pub fn has_only_new_code(&self, old: &Self) -> bool {
        let is_alike = |(new, old): (&Outline, &Outline)| {
            let is_wasm = new.digest.is_some() && old.digest.is_some();
            new.name == old.name && new.keys_for(false).eq(old.keys_for(false)) && (is_wasm || new.has_code_of(old))
        };
        self.epoch == old.epoch
            && self.components.len() == old.components.len()
            && self.components.iter().zip(&old.components).all(is_alike)
    }

    /// What `--drop-state` would have to name beside `dropped`, if `old` has all the state that it can have.
    pub fn lost_state(&self, old: &Self, dropped: &[DroppedState]) -> Vec<String> {
        let is_gone =
            |old: &&Outline| !old.state.is_empty() && old.output.is_none() && self.component(&old.name).is_none();
        let gone =
            old.components.iter().filter(is_gone).map(|old| DroppedState { component: old.name.clone(), field: None });
        let is_named = |lost: &DroppedState| {
            dropped.iter().any(|it| it == lost || (it.component == lost.component && it.field.is_none()))
        };
        let name =
            |DroppedState { component, field }| field.map_or(component.clone(), |field| format!("{component}.{field}"));
        gone.chain(old.added_state(self)).filter(|lost| !is_named(lost)).map(name).collect()
    }

    /// The fields of state that have been added since `old`, to components that were there already.
    pub fn added_state(&self, old: &Self) -> Vec<DroppedState> {
        let pairs = self.components.iter().filter_map(|new| Some((new, old.component(&new.name)?)));
        let added = pairs.flat_map(|(new, old)| {
            new.state.iter().filter(|field| !old.state.contains(field)).map(move |field| (new, field))
        });
        added
            .map(|(new, field)| DroppedState { component: new.name.clone(), field: Some(field.name.clone()) })
            .collect()
    }
}

fn compare(prefix: &str, old: &BTreeMap<String, String>, new: &BTreeMap<String, String>, lines: &mut Vec<String>) {
    for (key, value) in new {
        match old.get(key) {
            None => lines.push(format!("+ {prefix}{key}: {value}")),
            Some(before) if before != value => lines.push(format!("~ {prefix}{key}: {before} -> {value}")),
            Some(_) => {}
        }
    }
    lines.extend(
        old.iter().filter(|(key, _)| !new.contains_key(*key)).map(|(key, value)| format!("- {prefix}{key}: {value}")),
    );
}
