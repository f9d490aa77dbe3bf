//! Fills in `${name}` and `${env:NAME}`. It works on parsed values, so none can change the structure.

use std::collections::BTreeMap;

use crate::node::{Content, Node, Scalar};
use crate::problem::{Problems, Span, suggest};
use crate::secrets::Secrets;
use crate::yaml::MAX_EXPANDED_BYTES;

struct Filler<'a> {
    is_local: &'a dyn Fn(&str) -> bool,
    /// Whether the component that is being filled in runs on this host.
    reads_variables: bool,
    /// `None` for a param that has no value, which is reported once.
    params: BTreeMap<String, Option<Scalar>>,
    filled_bytes: usize,
    secrets: Secrets,
}

/// Fills in every value below `root`, from the spec's `params` and the command line's `set`.
pub(crate) fn fill(
    root: &mut Node,
    set: &[(String, String)],
    is_local: &dyn Fn(&str) -> bool,
    problems: &mut Problems,
) -> Secrets {
    let mut filler = Filler {
        is_local,
        reads_variables: true,
        params: BTreeMap::new(),
        filled_bytes: 0,
        secrets: Secrets::default(),
    };
    let declared: Vec<_> = root
        .get("params")
        .map_or(Vec::new(), |params| params.expect_entries("a mapping of names to values", problems).collect());
    for (name, _) in set.iter().filter(|(name, _)| declared.iter().all(|(declared, ..)| declared != name)) {
        let hint = suggest(name, declared.iter().map(|(name, ..)| *name));
        problems.push(
            root.get("params").map(|params| params.span),
            format!("`--set {name}` names none of the spec's `params`; {hint}"),
        );
    }
    for (name, span, default) in declared {
        let value = match set.iter().rfind(|(given, _)| given == name) {
            Some((_, text)) => Some(Scalar { text: text.clone(), from_outside: true, ..Scalar::default() }),
            None => filler.default_value(name, span, default, problems),
        };
        filler.params.insert(name.to_owned(), value);
    }
    if let Content::Map(sections) = &mut root.content {
        for section in sections.iter_mut().filter(|section| section.key != "params") {
            filler.walk(&mut section.value, 1, false, problems);
        }
    }
    filler.secrets
}

impl Filler<'_> {
    /// A default may use the params above it.
    fn default_value(&mut self, name: &str, span: Span, default: &Node, problems: &mut Problems) -> Option<Scalar> {
        let mut default = default.clone();
        self.walk(&mut default, 0, false, problems);
        match default.content {
            Content::Scalar(scalar) => return Some(scalar),
            Content::Null => {
                problems.add(span, format!("the param `{name}` has no default; give it with `--set {name}=VALUE`"))
            }
            Content::Broken => {}
            _ => problems.add(span, format!("the param `{name}` must be a single value, not {}", default.found())),
        }
        None
    }

    fn walk(&mut self, node: &mut Node, depth: usize, in_with: bool, problems: &mut Problems) {
        const COMPONENT_DEPTH: usize = 2;
        match &mut node.content {
            Content::Scalar(scalar) if scalar.text.contains("${") => {
                let filled = problems.accept(node.span, self.substitute(&scalar.text, in_with));
                node.content = filled.flatten().map_or(Content::Broken, Content::Scalar);
            }
            Content::List(items) => items.iter_mut().for_each(|item| self.walk(item, depth + 1, in_with, problems)),
            Content::Map(entries) => {
                for entry in entries {
                    if depth == COMPONENT_DEPTH - 1 {
                        self.reads_variables = (self.is_local)(&entry.key);
                    }
                    let in_with = in_with || (depth == COMPONENT_DEPTH && entry.key == "with");
                    self.walk(&mut entry.value, depth + 1, in_with, problems);
                }
            }
            _ => {}
        }
    }

    fn substitute(&mut self, mut rest: &str, in_with: bool) -> Result<Option<Scalar>, String> {
        let (mut filled, mut redacted, mut is_secret) = (Scalar::default(), String::new(), false);
        while let Some((before, after)) = rest.split_once("${") {
            filled.text.push_str(before);
            redacted.push_str(before);
            if before.ends_with('$') {
                filled.text.push('{');
                redacted.push('{');
                rest = after;
                continue;
            }
            let (name, after) =
                after.split_once('}').ok_or("`${` has no closing `}`; write `$${` for a literal `${`")?;
            let Some(value) = self.look_up(name, in_with)? else { return Ok(None) };
            self.filled_bytes += value.text.len();
            if self.filled_bytes > MAX_EXPANDED_BYTES {
                return Err(format!("params fill in more than the limit of {} MiB of text", MAX_EXPANDED_BYTES >> 20));
            }
            filled.from_outside |= filled.text.is_empty() && value.from_outside;
            filled.is_deferred |= value.is_deferred;
            if let Some(shown) = &value.redacted {
                self.secrets.add(&value.text, shown);
                is_secret = true;
            }
            filled.text.push_str(&value.text);
            redacted.push_str(value.shown());
            rest = after;
        }
        filled.text.push_str(rest);
        filled.redacted = is_secret.then(|| redacted + rest);
        Ok(Some(filled))
    }

    fn look_up(&self, name: &str, in_with: bool) -> Result<Option<Scalar>, String> {
        let Some(variable) = name.strip_prefix("env:") else {
            let unknown =
                || format!("unknown param `{name}`; {}", suggest(name, self.params.keys().map(String::as_str)));
            return self.params.get(name).cloned().ok_or_else(unknown);
        };
        if !in_with {
            return Err("`${env:...}` is allowed only under a component's `with`".to_owned());
        }
        let shown = format!("${{{name}}}");
        let secret = Scalar { from_outside: true, redacted: Some(shown.clone()), ..Scalar::default() };
        if !self.reads_variables {
            return Ok(Some(Scalar { text: shown, is_deferred: true, ..secret }));
        }
        let value =
            std::env::var_os(variable).ok_or_else(|| format!("the environment variable `{variable}` is not set"))?;
        let text = value.into_string().map_err(|_| format!("the environment variable `{variable}` is not UTF-8"))?;
        Ok(Some(Scalar { text, ..secret }))
    }
}
