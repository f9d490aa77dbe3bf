//! Everything that a spec can `use`.

use anyhow::Context;
use gale_builtins::BuiltIns;
use gale_engine::Code;
use gale_spec::{Catalog, Description, Plan, Problems, Request, Spec, Uses};
use gale_wasm::Loader;
use tokio::runtime::{Builder, Runtime};

use crate::exit::Exit;

/// Executors seldom leave a thread idle, and only then would Tokio look at its timers by itself.
const CALLS_BETWEEN_TIMER_CHECKS: u32 = 16;

struct Components {
    built_ins: BuiltIns,
    wasm: Loader,
}

impl Catalog for Components {
    type Code = Code;

    fn resolve(&mut self, request: &Request<'_>, problems: &mut Problems) -> Option<(Description, Code)> {
        match request.uses {
            Uses::BuiltIn(name) => self.built_ins.resolve(name, request, problems),
            Uses::Path(path) => self.wasm.resolve(path, request, problems),
        }
    }
}

/// Checks a spec, building what is stale. Also returns the runtime that its components run on.
pub fn plan(spec: &Spec) -> Result<(Plan, Vec<Code>, Runtime), Exit> {
    let runtime = Builder::new_multi_thread()
        .enable_all()
        .event_interval(CALLS_BETWEEN_TIMER_CHECKS)
        .build()
        .context("cannot start threads")?;
    let mut components = Components { built_ins: BuiltIns::default(), wasm: Loader::new(runtime.handle().clone())? };
    let (plan, code) = spec.check(&mut components)?;
    Ok((plan, code, runtime))
}
