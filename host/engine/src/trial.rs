//! A new version's probation. Nothing is committed during it, so if the version fails, going back
//! to the last commit undoes all that it did.

use std::time::Duration;

use gale_spec::{Component, ComponentId, Role};

use crate::failure::RunError;
use crate::stats::Totals;

/// How much larger a share of its tuples a new version must fail than the old, to be refused.
const MARGIN: f64 = 0.1;

/// What a new version must pass before it commits.
#[derive(Clone, Debug, Default)]
pub struct Trial {
    /// Those with new code.
    pub components: Vec<ComponentId>,
    /// How long it lasts. With none, the version commits at once, and only a failure that nobody handles counts.
    pub probation: Duration,
}

/// How many tuples a component has had to do with.
pub(crate) fn tuples(component: &Component, totals: Totals) -> u64 {
    if component.role == Role::Spout { totals.emitted + totals.failed } else { totals.received }
}

pub(crate) fn judge(component: &Component, old: Totals, new: Totals) -> Result<(), RunError> {
    let share = |totals: Totals| (totals.failed as f64 / tuples(component, totals).max(1) as f64).min(1.0);
    if share(new) - share(old) < MARGIN - f64::EPSILON {
        return Ok(());
    }
    Err(RunError::failure(format!(
        "`{}` failed {} of {} tuples ({:.0}%), where the old version failed {:.0}%",
        component.name,
        new.failed,
        tuples(component, new),
        share(new) * 100.0,
        share(old) * 100.0
    )))
}
