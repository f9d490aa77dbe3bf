//! Reads a spec's `with` as the kinds that a component describes, so that no SDK has to.

use base64::Engine;
use gale_engine::{Batch, ColumnBuilder, Value};
use gale_spec::{Kind, Node, Problems, Request, Setting, suggest};

/// One row, with a null for each setting that is left out or at fault.
pub(crate) fn read(request: &Request<'_>, settings: &[Setting], problems: &mut Problems) -> Batch {
    let (name, with) = (request.name, request.with);
    let names = || settings.iter().map(|setting| setting.name.as_str());
    let mut has_unknown = false;
    for (key, span, _) in
        with.expect_entries("a mapping of settings", problems).filter(|(key, ..)| names().all(|name| name != *key))
    {
        problems.add(span, format!("`{name}` has no setting `{key}`; {}", suggest(key, names())));
        has_unknown = true;
    }
    let column = |setting: &Setting| {
        let mut column = ColumnBuilder::new(setting.kind);
        let given = with.get(&setting.name).filter(|node| !node.is_null());
        if given.is_none() && setting.required && !has_unknown {
            problems.add(
                with.span,
                format!("`{name}` needs the setting `{}` ({}) under `with`", setting.name, setting.kind),
            );
        }
        if given
            .filter(|node| !node.is_deferred())
            .and_then(|node| push(node, setting.kind, &mut column, problems))
            .is_none()
        {
            column.push(Value::Null);
        }
        column.finish()
    };
    Batch::new(1, settings.iter().map(column).collect())
}

fn push(node: &Node, kind: Kind, column: &mut ColumnBuilder, problems: &mut Problems) -> Option<()> {
    let expected = |what: &str| format!("expected {what}, found {}", node.found());
    match kind {
        Kind::Bool => column.push(Value::Bool(node.decode(problems)?)),
        Kind::Int => column.push(Value::Int(node.decode(problems)?)),
        Kind::Float => column.push(Value::Float(node.decode(problems)?)),
        Kind::String => column.push(Value::String(&node.decode::<String>(problems)?)),
        Kind::Json => column.push(Value::Json(&node.decode::<serde_json::Value>(problems)?.to_string())),
        Kind::Bytes => {
            let bytes = base64::prelude::BASE64_STANDARD.decode(node.decode::<String>(problems)?);
            column.push(Value::Bytes(&problems.accept(node.span, bytes.map_err(|_| expected("bytes in Base64")))?));
        }
        Kind::Time => {
            let time = node.decode::<String>(problems)?.parse::<jiff::Timestamp>();
            let time =
                problems.accept(node.span, time.map_err(|_| expected("a time such as `2030-01-31T12:00:00Z`")))?;
            column.push(Value::Time(time.as_microsecond()));
        }
    }
    Some(())
}
