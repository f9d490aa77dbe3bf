//! Why something asked of a topology or a cluster was not done.

use std::fmt;

use gale_engine::{Blame, RunError};
use gale_spec::{Plan, Problem, SpecError};
use serde::{Deserialize, Serialize};

use crate::records::{Deed, Version};

/// An error that can be sent to another process.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Setback {
    /// The spec is wrong, at these places.
    Spec(Vec<Problem>),
    /// The command is wrong.
    Command(String),
    /// Something failed, and would again.
    Failed(String),
    /// Something is away that may come back.
    Outside(String),
}

impl Setback {
    pub(crate) fn outside(cause: impl fmt::Display) -> Self {
        Self::Outside(format!("{cause:#}"))
    }

    /// A component that cannot open has been given something wrong by the spec.
    /// If it is new code that is being swapped in, that has failed.
    pub(crate) fn of_run(error: RunError, plan: &Plan, version: &Version) -> Self {
        match error.blame {
            Blame::Opening(id) if version.deed == Deed::Swap && version.tried.contains(&plan[id].name) => {
                Self::Failed(error.message)
            }
            Blame::Component(id) | Blame::Opening(id) => {
                Self::Spec(vec![Problem { span: Some(plan[id].span), message: error.message }])
            }
            _ => error.into(),
        }
    }

    /// The same, as something that happened on a supervisor's host.
    pub(crate) fn on(self, supervisor: &str) -> Self {
        let place = |message| format!("on `{supervisor}`: {message}");
        match self {
            Self::Spec(problems) => Self::Spec(
                problems
                    .into_iter()
                    .map(|Problem { span, message }| Problem { span, message: place(message) })
                    .collect(),
            ),
            Self::Command(message) => Self::Command(place(message)),
            Self::Failed(message) => Self::Failed(place(message)),
            Self::Outside(message) => Self::Outside(place(message)),
        }
    }
}

impl From<RunError> for Setback {
    fn from(RunError { blame, message }: RunError) -> Self {
        match blame {
            Blame::Component(_) | Blame::Opening(_) | Blame::Command => Self::Command(message),
            Blame::Failure => Self::Failed(message),
            Blame::Outside => Self::Outside(message),
        }
    }
}

impl From<SpecError> for Setback {
    fn from(error: SpecError) -> Self {
        Self::Spec(error.problems)
    }
}

impl From<tokio::task::JoinError> for Setback {
    fn from(panic: tokio::task::JoinError) -> Self {
        RunError::from(panic).into()
    }
}

impl fmt::Display for Setback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Spec(problems) => {
                f.write_str(&problems.iter().map(|problem| problem.message.as_str()).collect::<Vec<_>>().join("; "))
            }
            Self::Command(message) | Self::Failed(message) | Self::Outside(message) => f.write_str(message),
        }
    }
}

impl std::error::Error for Setback {}
