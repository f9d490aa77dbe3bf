//! `gale build`: builds a folder, or each one that a spec uses.

use std::path::{Path, PathBuf};

use anyhow::Context;
use gale_spec::{Problems, Request, Spec, Uses};

use crate::arguments::Params;
use crate::exit::Exit;
use crate::terminal;

pub fn build(path: &Path, params: &Params, as_json: bool) -> Result<(), Exit> {
    let built = if path.is_dir() || path.extension().map_or(!path.exists(), |extension| extension == "wasm") {
        vec![
            gale_wasm::build(path)
                .map_err(|error| Exit::Usage(format!("cannot build `{}`: {error:#}", path.display())))?,
        ]
    } else {
        build_spec(&Spec::load(path, &params.set)?)?
    };
    let paths: Vec<String> = built.iter().map(|path| path.display().to_string()).collect();
    match as_json {
        true => terminal::print(&serde_json::json!({"built": paths}).to_string()),
        false => paths.iter().try_for_each(|path| terminal::print(path)),
    }
}

fn build_spec(spec: &Spec) -> Result<Vec<PathBuf>, Exit> {
    let (mut built, mut problems) = (Vec::new(), Problems::default());
    for Request { uses, uses_span: span, .. } in spec.requests()? {
        let Uses::Path(path) = uses else { continue };
        let wasm =
            problems.accept(span, gale_wasm::build(&path.resolved()).with_context(|| format!("cannot build `{path}`")));
        built.extend(wasm.filter(|wasm| !built.contains(wasm)));
    }
    if problems.is_empty() { Ok(built) } else { Err(spec.error(problems).into()) }
}
