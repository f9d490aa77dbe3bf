//! How a command ends when it is not done.

use std::process::ExitCode;

use gale_cluster::{Refusal, Setback};
use gale_spec::{Problems, Spec, SpecError};
use serde_json::json;

use crate::terminal;

pub enum Exit {
    /// The spec is wrong.
    Spec(SpecError),
    /// The command is wrong.
    Usage(String),
    /// The topology, the cluster or the machine failed.
    Failed(String),
}

impl From<SpecError> for Exit {
    fn from(error: SpecError) -> Self {
        Self::Spec(error)
    }
}

impl From<Setback> for Exit {
    fn from(setback: Setback) -> Self {
        match setback {
            Setback::Spec(_) | Setback::Command(_) => Self::Usage(setback.to_string()),
            Setback::Failed(message) | Setback::Outside(message) => Self::Failed(message),
        }
    }
}

impl From<Refusal> for Exit {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Spec(error) => Self::Spec(error),
            Refusal::Other(setback) => setback.into(),
        }
    }
}

impl From<anyhow::Error> for Exit {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(format!("{error:#}"))
    }
}

impl Exit {
    /// Shows any faults of the spec with its lines.
    pub fn of(setback: Setback, spec: &Spec) -> Self {
        let Setback::Spec(found) = setback else { return setback.into() };
        let mut problems = Problems::default();
        problems.extend(found);
        Self::Spec(spec.error(problems))
    }

    /// Tells the user on standard error.
    pub fn report(self, as_json: bool) -> ExitCode {
        terminal::tell(&self.text(as_json));
        ExitCode::from(if matches!(self, Self::Failed(_)) { 1 } else { 2 })
    }

    pub fn text(&self, as_json: bool) -> String {
        match self {
            Self::Spec(error) if as_json => json!({"errors": problems(error)}).to_string(),
            Self::Usage(message) | Self::Failed(message) if as_json => {
                json!({"errors": [{"message": message}]}).to_string()
            }
            Self::Spec(error) => error.to_string(),
            Self::Usage(message) | Self::Failed(message) => format!("error: {message}"),
        }
    }
}

fn problems(error: &SpecError) -> Vec<serde_json::Value> {
    let describe = |problem: &gale_spec::Problem| {
        let (line, column) = problem.span.map(|span| (span.line, span.column)).unzip();
        json!({"file": error.file, "line": line, "column": column, "message": problem.message})
    };
    error.problems.iter().map(describe).collect()
}
