//! Whether a commit's state fits a plan that may have changed since. Nothing is lost unless the
//! user says so.

use std::collections::BTreeMap;
use std::str::FromStr;

use gale_spec::{Component, ComponentId, Field, Plan, TIME, suggest};
use serde::{Deserialize, Serialize};

use super::manifest::{FORGOTTEN, Manifest, Saved};
use crate::failure::{Blame, RunError};
use crate::placement::Placement;

/// `COMPONENT` or `COMPONENT.FIELD`: state that the user agrees to lose.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct DroppedState {
    /// Whose.
    pub component: String,
    /// `None` for all of it.
    pub field: Option<String>,
}

impl FromStr for DroppedState {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (component, field) =
            text.split_once('.').map_or((text, None), |(component, field)| (component, Some(field.to_owned())));
        Ok(Self { component: component.to_owned(), field })
    }
}

/// For each of the plan's components, the state that it goes on from. Each field of that is in the
/// component with the same kind, or else is to be left behind. Also says what was dropped.
pub(crate) fn fit(
    plan: &Plan,
    placement: &Placement,
    manifest: Option<&Manifest>,
    dropped: &[DroppedState],
) -> Result<(Vec<Saved>, Vec<String>), RunError> {
    let refuse = |blame, message| Err(RunError { blame, message });
    let mut all = manifest.map(|manifest| manifest.components.clone()).unwrap_or_default();
    let mut notes = Vec::new();
    for DroppedState { component, field } in dropped {
        let names = || {
            plan.components
                .iter()
                .map(|component| component.name.as_str())
                .chain(manifest.iter().flat_map(|manifest| manifest.components.keys().map(String::as_str)))
        };
        let was_saved = match (all.get_mut(component), field) {
            (None, _) if names().all(|name| name != component) => {
                return refuse(
                    Blame::Command,
                    format!("`--drop-state {component}` names no component; {}", suggest(component, names())),
                );
            }
            (Some(_), Some(field)) if field == TIME => forget_times(&mut all, plan, component),
            (Some(saved), Some(field)) => forget_field(saved, field),
            (Some(_), None) => all.remove(component).is_some(),
            (None, _) => false,
        };
        let what = field.as_ref().map_or(component.clone(), |field| format!("{component}.{field}"));
        notes.push(match was_saved {
            true => format!("drops the state of `{what}`; once it has committed, leave `--drop-state` out, or it drops the new state too"),
            false => format!("has no saved state of `{what}` to drop"),
        });
    }
    let fitted: Vec<Saved> =
        plan.components.iter().map(|component| all.remove(&component.name).unwrap_or_default()).collect();
    if let Some((name, _)) = all.iter().find(|(_, saved)| saved.has_state()) {
        return refuse(
            Blame::Command,
            format!(
                "the last commit has state of `{name}`, which the spec no longer has; to lose it, give `--drop-state {name}`"
            ),
        );
    }
    for (id, (component, saved)) in plan.components.iter().zip(&fitted).enumerate() {
        if let Some((cause, what)) = misfit(component, &placement.hosts(ComponentId(id)), saved) {
            return refuse(
                Blame::Component(ComponentId(id)),
                format!(
                    "`{}` cannot go on from the last commit: {cause}; to lose that state, give `--drop-state {what}`",
                    component.name
                ),
            );
        }
    }
    Ok((fitted, notes))
}

/// The fields of a component's state, in which those that are to be dropped have no name.
pub(crate) fn kept_fields(component: &str, fields: &[Field], dropped: &[DroppedState]) -> Vec<Field> {
    let is_dropped =
        |field: &Field| dropped.iter().any(|it| it.component == component && it.field.as_ref() == Some(&field.name));
    fields
        .iter()
        .map(|field| if is_dropped(field) { Field::new(FORGOTTEN, field.kind) } else { field.clone() })
        .collect()
}

/// Has time start over, from the tuples to come, for a component with `time` and all that follows it.
fn forget_times(all: &mut BTreeMap<String, Saved>, plan: &Plan, timed: &str) -> bool {
    let is_its = |field: &str| field.split_once('.').is_some_and(|(component, _)| component == timed);
    let splits = all.values_mut().flat_map(|saved| saved.splits.values_mut());
    splits.for_each(|split| split.latest.retain(|field, _| !is_its(field)));
    let mut follows: Vec<bool> = Vec::new();
    for component in &plan.components {
        let is_timed = component.name == timed && component.time.is_some();
        follows.push(is_timed || component.inputs.iter().any(|input| follows[input.from.0]));
        if let Some(saved) = all.get_mut(&component.name).filter(|_| follows[follows.len() - 1]) {
            saved.time_basis = Some([FORGOTTEN.to_owned()].into());
        }
    }
    follows.contains(&true)
}

/// Says whether there was such a field. One of waiting tuples is meant only if the state has none.
fn forget_field(saved: &mut Saved, name: &str) -> bool {
    // An aggregate may have several fields, as `NAME` and `NAME$PART`.
    let is_term = !name.starts_with('$') && saved.entry_terms.remove(name).is_some();
    let is_named = |field: &Field| {
        field.name.strip_prefix(name).is_some_and(|rest| rest.is_empty() || (is_term && rest.starts_with('$')))
    };
    let forget = |fields: &mut dyn Iterator<Item = &mut Field>| {
        fields.filter(|field| is_named(field)).map(|field| FORGOTTEN.clone_into(&mut field.name)).count() > 0
    };
    forget(&mut saved.keyed_state.iter_mut().chain(&mut saved.task_state).chain(&mut saved.position))
        || forget(&mut saved.inputs.iter_mut().flat_map(|(_, fields)| fields))
}

impl Saved {
    fn has_task_state(&self) -> bool {
        self.tasks.iter().any(|task| task.state.is_some())
    }

    fn has_state(&self) -> bool {
        self.keys() > 0
            || (self.has_task_state() && !self.is_bookkeeping)
            || !self.splits.is_empty()
            || !self.staged.is_empty()
    }
}

/// What would be lost, and what to give `--drop-state` for it.
fn misfit(component: &Component, hosts: &[String], saved: &Saved) -> Option<(String, String)> {
    let (name, description) = (&component.name, &component.description);
    let whole = |cause: String| Some((cause, name.clone()));
    let is_left = |fields: &[Field]| fields.iter().any(|field| field.name != FORGOTTEN);
    let has_position = saved.splits.values().any(|split| split.position.is_some());
    if saved.keys() > 0 && saved.has_entries() != description.has_entries() {
        return whole("its state is that of another sort of bolt".to_owned());
    }
    for (term, old) in saved.entry_terms.iter().filter(|_| saved.keys() > 0) {
        let cause = |new: &str| format!("what it holds was made with `{old}`, and it now has {new}");
        match (description.entry_terms.get(term), term.starts_with('$')) {
            (Some(new), true) if new != old => return whole(cause(&format!("`{new}`"))),
            (None, true) => return whole(cause("no such setting")),
            (Some(new), false) if new != old => return Some((cause(&format!("`{new}`")), format!("{name}.{term}"))),
            _ => {}
        }
    }
    let rows = [
        (saved.keys() > 0, &saved.keyed_state, &description.keyed_state),
        (saved.has_task_state(), &saved.task_state, &description.task_state),
        (has_position, &saved.position, &description.position),
    ];
    for (_, old, new) in rows.into_iter().filter(|(is_saved, ..)| *is_saved) {
        if let Some(field) =
            old.iter().find(|field| field.name != FORGOTTEN && !field.is_note() && !new.contains(field))
        {
            let cause = match Field::position(new, &field.name) {
                Some(place) => {
                    format!("its field `{}` was saved as {}, and is now {}", field.name, field.kind, new[place].kind)
                }
                None => format!("its saved field `{}` is gone", field.name),
            };
            return Some((cause, format!("{name}.{}", field.name)));
        }
    }
    let has_key = !component.key.is_empty() || description.has_entries();
    if saved.keys() > 0 && has_key && Field::kinds(&saved.key) != Field::kinds(&component.key) {
        return whole("the kinds of its key have changed".to_owned());
    }
    let has_moved =
        |(place, field): (usize, &Field)| Field::position(&component.key, &field.name).is_some_and(|now| now != place);
    if saved.keys() > 0 && saved.key.iter().enumerate().any(has_moved) {
        return whole("the order of its key's fields has changed".to_owned());
    }
    if has_position && saved.hosts.is_empty() != hosts.is_empty() {
        return whole(format!(
            "its positions were saved {} `hosts: each`",
            if hosts.is_empty() { "under" } else { "without" }
        ));
    }
    if saved.has_task_state() && !description.has_broadcast_state() && !hosts.starts_with(&saved.hosts) {
        return whole(format!("it has task state, so its hosts must stay `{}`", saved.hosts.join("`, `")));
    }
    let can_rescale = description.can_rescale();
    if saved.has_task_state() && is_left(&saved.task_state) && saved.tasks.len() != component.tasks && !can_rescale {
        return whole(format!("it has task state, so `tasks` must stay {}", saved.tasks.len()));
    }
    for (input, old) in saved.inputs.iter().filter(|_| !saved.staged.is_empty()) {
        let Some(new) = component.inputs.iter().find(|new| new.name == *input).filter(|_| component.is_committed)
        else {
            return whole(format!(
                "it has yet to get committed tuples of `{input}`, so it needs that input and `deliver: committed` until it has"
            ));
        };
        if let Some(field) =
            old.iter().find(|field| !new.fields.contains(field) && Field::position(&new.fields, &field.name).is_some())
        {
            return Some((
                format!("it has yet to get committed tuples of `{input}` whose `{}` is {}", field.name, field.kind),
                format!("{name}.{}", field.name),
            ));
        }
    }
    None
}
