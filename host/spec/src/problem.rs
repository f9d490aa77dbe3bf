//! What is wrong with a spec, and where.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Past this many, further problems are mostly echoes of the first.
pub(crate) const MAX_PROBLEMS: usize = 100;
const SHOWN_LINE_WIDTH: usize = 160;

/// A stretch of one line of the spec. Lines and columns count characters from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Span {
    /// The line.
    pub line: usize,
    /// The first column.
    pub column: usize,
    /// How many characters to underline.
    pub width: usize,
}

impl Span {
    pub(crate) const START: Self = Self { line: 1, column: 1, width: 1 };
}

/// One fault.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Problem {
    /// The place, unless the fault is in the command line or the file as a whole.
    pub span: Option<Span>,
    /// The cause, and what to do.
    pub message: String,
}

/// Collects faults, so that all of them are reported at once.
#[derive(Clone, Debug, Default)]
pub struct Problems(Vec<Problem>);

impl Problems {
    /// Records a fault at a place.
    pub fn add(&mut self, span: Span, message: impl Into<String>) {
        self.push(Some(span), message.into());
    }

    pub(crate) fn push(&mut self, span: Option<Span>, message: String) {
        let problem = Problem { span, message };
        if !self.is_full() && !self.0.contains(&problem) {
            self.0.push(problem);
        }
    }

    /// The value of `result`, or `None` with its error recorded at `span`.
    pub fn accept<T>(&mut self, span: Span, result: Result<T, impl fmt::Display>) -> Option<T> {
        result.map_err(|error| self.add(span, format!("{error:#}"))).ok()
    }

    /// Records faults that were found elsewhere.
    pub fn extend(&mut self, found: impl IntoIterator<Item = Problem>) {
        found.into_iter().for_each(|Problem { span, message }| self.push(span, message));
    }

    /// Whether nothing is wrong so far.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn is_full(&self) -> bool {
        self.0.len() >= MAX_PROBLEMS
    }

    pub(crate) fn into_error(mut self, file: &str, source: &str) -> SpecError {
        self.0.sort();
        SpecError { file: file.to_owned(), problems: self.0, text: source.to_owned() }
    }
}

/// A refused spec. It displays each problem with `FILE:LINE:COLUMN` and the source line.
#[derive(Debug)]
pub struct SpecError {
    /// The spec's path, as it was given.
    pub file: String,
    /// In the order of the file.
    pub problems: Vec<Problem>,
    text: String,
}

impl std::error::Error for SpecError {}

impl fmt::Display for SpecError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, Problem { span, message }) in self.problems.iter().enumerate() {
            if index > 0 {
                f.write_str("\n\n")?;
            }
            match span {
                None => write!(f, "{}: error: {message}", self.file)?,
                Some(span) => {
                    write!(f, "{}:{}:{}: error: {message}", self.file, span.line, span.column)?;
                    self.underline(*span, f)?;
                }
            }
        }
        Ok(())
    }
}

impl SpecError {
    fn underline(&self, span: Span, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(line) = self.text.lines().nth(span.line - 1) else { return Ok(()) };
        let skipped = (span.column - 1).saturating_sub(SHOWN_LINE_WIDTH * 3 / 4);
        let printable = |c: char| if c.is_control() { ' ' } else { c };
        let shown: String = line.chars().skip(skipped).take(SHOWN_LINE_WIDTH).map(printable).collect();
        let indent = span.column - 1 - skipped;
        let width = span.width.min(shown.chars().count().saturating_sub(indent)).max(1);
        write!(f, "\n{:>5} | {shown}\n      | {:indent$}{}", span.line, "", "^".repeat(width))
    }
}

/// The valid name that `wrong` is most likely a slip for.
pub(crate) fn nearest<'a>(wrong: &str, valid: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wrong = wrong.to_lowercase();
    let allowed = (wrong.chars().count() / 3).max(1);
    valid
        .into_iter()
        .filter(|name| name.len().abs_diff(wrong.len()) <= 8 && name.len() <= 256)
        .map(|name| (strsim::osa_distance(&wrong, &name.to_lowercase()), name))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, name)| name)
}

/// The end of a message about an unknown name: the nearest valid one, or else the choices.
pub fn suggest<'a>(wrong: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    const LISTED: usize = 20;
    let valid: Vec<&str> = valid.into_iter().collect();
    if let Some(name) = nearest(wrong, valid.iter().copied()) {
        return format!("did you mean `{name}`?");
    }
    match valid.as_slice() {
        [] => "there are none".to_owned(),
        [only] => format!("there is only `{only}`"),
        _ if valid.len() > LISTED => format!("there are `{}` and more", valid[..LISTED].join("`, `")),
        _ => format!("there are `{}`", valid.join("`, `")),
    }
}
