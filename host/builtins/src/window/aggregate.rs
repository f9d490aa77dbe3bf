//! One entry of a window's `aggregate`, such as `bytes: sum(size)`.

use std::fmt;

use gale_spec::{Field, Kind, Span, suggest};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Function {
    Count,
    Sum,
    Mean,
    Min,
    Max,
    First,
    Last,
    Distinct,
    Collect,
}

const FUNCTIONS: [(&str, Function); 9] = [
    ("count", Function::Count),
    ("sum", Function::Sum),
    ("mean", Function::Mean),
    ("min", Function::Min),
    ("max", Function::Max),
    ("first", Function::First),
    ("last", Function::Last),
    ("distinct", Function::Distinct),
    ("collect", Function::Collect),
];

pub(super) struct Aggregate {
    pub name: String,
    pub span: Span,
    pub function: Function,
    /// `None` for a count of tuples.
    pub field: Option<Field>,
}

impl Aggregate {
    pub fn parse(name: &str, span: Span, text: &str, offered: &[Field]) -> Result<Self, String> {
        let (called, argument) = match text.trim().strip_suffix(')').and_then(|call| call.split_once('(')) {
            Some((called, argument)) => (called.trim(), argument.trim()),
            None => (text.trim(), ""),
        };
        let Some((called, function)) = FUNCTIONS.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(called))
        else {
            let called = if called.eq_ignore_ascii_case("avg") { "mean" } else { called };
            return Err(format!("unknown aggregate `{text}`; {}", suggest(called, FUNCTIONS.map(|(known, _)| known))));
        };
        let field = match (offered.iter().find(|field| field.name == argument), argument) {
            (Some(field), _) => Some(field.clone()),
            (None, "" | "*") if function == Function::Count => None,
            (None, "") => return Err(format!("`{called}` needs a field, as in `{called}(size)`")),
            (None, _) => {
                return Err(format!("no input has a field `{argument}`; {}", suggest(argument, Field::names(offered))));
            }
        };
        match (function, field.as_ref().map(|field| field.kind)) {
            _ if name.contains('$') => Err("the name of an aggregate cannot hold a `$`".to_owned()),
            (Function::Sum | Function::Mean, Some(kind)) if !matches!(kind, Kind::Int | Kind::Float) => {
                Err(format!("`{called}` needs an int or a float, and `{argument}` is {kind}"))
            }
            (Function::Min | Function::Max | Function::Distinct, Some(Kind::Json)) => Err(format!(
                "`{called}` cannot compare `{argument}`, which is json, since equal values may be spelt differently"
            )),
            _ => Ok(Self { name: name.to_owned(), span, function, field }),
        }
    }

    /// That of the values which it takes in.
    pub fn kind(&self) -> Kind {
        self.field.as_ref().map_or(Kind::Time, |field| field.kind)
    }

    pub fn result(&self) -> Field {
        let kind = match self.function {
            Function::Count | Function::Distinct => Kind::Int,
            Function::Mean => Kind::Float,
            Function::Collect => Kind::Json,
            _ => self.kind(),
        };
        Field::new(&self.name, kind)
    }
}

impl fmt::Display for Aggregate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (called, _) = FUNCTIONS.iter().find(|(_, function)| *function == self.function).expect("each has a name");
        write!(f, "{}: {called}", self.name)?;
        self.field.iter().try_for_each(|field| write!(f, "({})", field.name))
    }
}
