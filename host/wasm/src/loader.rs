//! From a spec's `use` to code that the engine can open.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use gale_engine::{Batch, Code, Fault};
use gale_spec::{Description, Problems, Request, Role};
use tokio::runtime::Handle;
use wasmtime::component::{Component, HasSelf, InstancePre, Linker};
use wasmtime::{Config, Engine};

use crate::access::{self, Access};
use crate::bindings::{host, processor, source};
use crate::sandbox::{Guest, Rules, Sandbox};
use crate::{Wasm, bolt, cache, settings, spout};

/// How often a guest that computes lets other tasks run, and has its time checked.
const TIME_SLICE: Duration = Duration::from_millis(20);
const MAX_DESCRIPTION_BYTES: usize = 1 << 20;

/// A component with its settings.
pub(crate) struct Loaded {
    pub component: InstancePre<Guest>,
    pub description: Description,
    pub settings: Batch,
    pub rules: Rules,
}

enum Exports {
    Spout(source::GuestIndices),
    Bolt(processor::GuestIndices),
}

/// Compiles and describes components. It blocks, so it is for use outside the runtime.
pub struct Loader {
    linker: Linker<Guest>,
    runtime: Handle,
    /// By digest, so that a component which a spec uses twice is compiled once, even if that fails.
    prepared: HashMap<String, Result<InstancePre<Guest>, String>>,
}

impl Loader {
    /// A loader whose guests run on `runtime`.
    pub fn new(runtime: Handle) -> anyhow::Result<Self> {
        let engine = Engine::new(Config::new().epoch_interruption(true))?;
        let clock = engine.weak();
        std::thread::Builder::new().name("gale-clock".to_owned()).spawn(move || {
            while clock.upgrade().map(|engine| engine.increment_epoch()).is_some() {
                std::thread::sleep(TIME_SLICE);
            }
        })?;
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        access::add_to_linker(&mut linker)?;
        host::add_to_linker::<Guest, HasSelf<Guest>>(&mut linker, |guest| guest)?;
        Ok(Self { linker, runtime, prepared: HashMap::new() })
    }

    /// Whether the component with this digest is at hand: added, or compiled by an earlier process.
    pub fn has(&mut self, digest: &str) -> bool {
        if !self.prepared.contains_key(digest)
            && let Some(component) = cache::compiled(self.linker.engine(), digest)
        {
            self.insert(digest, Ok(component));
        }
        self.prepared.contains_key(digest)
    }

    /// Compiles a component if need be. Any fault in it is reported where it is resolved.
    pub fn add(&mut self, wasm: &Wasm) {
        if !self.has(wasm.digest()) {
            self.insert(wasm.digest(), compile(self.linker.engine(), wasm));
        }
    }

    /// Lets go of those that are not among `digests`.
    pub fn keep_only(&mut self, digests: &[&str]) {
        self.prepared.retain(|digest, _| digests.contains(&digest.as_str()));
    }

    fn insert(&mut self, digest: &str, component: anyhow::Result<Component>) {
        let link = |component| {
            self.linker.instantiate_pre(&component).map_err(|error| {
                anyhow!("it is made for another world than Gale's, which offers WASI 0.2 and `gale:component/host`: {error:#}")
            })
        };
        self.prepared.insert(digest.to_owned(), component.and_then(link).map_err(|error| format!("{error:#}")));
    }

    /// The component with this digest, which came from `path`, as [`gale_spec::Catalog::resolve`] asks for it.
    pub fn resolve(
        &mut self,
        digest: &str,
        path: &dyn std::fmt::Display,
        request: &Request<'_>,
        problems: &mut Problems,
    ) -> Option<(Description, Code)> {
        let loaded = self.load(digest, request).with_context(|| format!("cannot use `{path}`"));
        let (component, exports, description) = problems.accept(request.uses_span, loaded)?;
        let settings = settings::read(request, &description.settings, problems);
        if request.is_local {
            Access::check(request.allow, problems);
        }
        let rules = Rules { limits: request.limits, allow: Arc::new(request.allow.clone()), warned: Arc::default() };
        let loaded = Arc::new(Loaded { component, description: description.clone(), settings, rules });
        let code = match exports {
            Exports::Spout(exports) => Code::Spout(Arc::new(spout::Factory { loaded, exports })),
            Exports::Bolt(exports) => Code::Bolt(Arc::new(bolt::Factory { loaded, exports })),
        };
        Some((description, code))
    }

    fn load(
        &mut self,
        digest: &str,
        request: &Request<'_>,
    ) -> anyhow::Result<(InstancePre<Guest>, Exports, Description)> {
        let component = self.prepared.get(digest).context("it is not at hand")?.clone().map_err(anyhow::Error::msg)?;
        let exports = find_exports(&component, request.role)?;
        // A description depends on nothing outside, so checking a spec lets no guest out.
        let rules = Rules { limits: request.limits, allow: Arc::default(), warned: Arc::default() };
        let json = self.runtime.block_on(describe(&component, &exports, &rules))?;
        ensure!(
            json.len() <= MAX_DESCRIPTION_BYTES,
            "its description is past the limit of {} MiB",
            MAX_DESCRIPTION_BYTES >> 20
        );
        let description = Description::parse(&json, request.role)
            .map_err(|cause| anyhow!("its description is not valid: {cause}"))?;
        Ok((component, exports, description))
    }
}

fn compile(engine: &Engine, wasm: &Wasm) -> anyhow::Result<Component> {
    match wasm.bytes().strip_prefix(b"\0asm") {
        None => bail!("it is not WebAssembly"),
        Some([1, 0, 0, 0, ..]) => bail!(
            "it is a core WebAssembly module, not a component; build it for `wasm32-wasip2`, as `gale build` does"
        ),
        Some(_) => {}
    }
    cache::compile(engine, wasm).map_err(|error| anyhow!("it is not a valid component: {error:#}"))
}

fn find_exports(component: &InstancePre<Guest>, role: Role) -> anyhow::Result<Exports> {
    match (role, source::GuestIndices::new(component), processor::GuestIndices::new(component)) {
        (Role::Spout, Ok(exports), _) => Ok(Exports::Spout(exports)),
        (Role::Bolt, _, Ok(exports)) => Ok(Exports::Bolt(exports)),
        (Role::Spout, _, Ok(_)) => bail!("it is a bolt, and this is under `spouts`"),
        (Role::Bolt, Ok(_), _) => bail!("it is a spout, and this is under `bolts`"),
        (Role::Spout, Err(error), _) | (Role::Bolt, _, Err(error)) => Err(misfit(role, &error)),
    }
}

fn misfit(role: Role, error: &wasmtime::Error) -> anyhow::Error {
    anyhow!("it does not fit the world `gale:component/{role}`: {error:#}")
}

async fn describe(component: &InstancePre<Guest>, exports: &Exports, rules: &Rules) -> anyhow::Result<String> {
    let crashed = |fault: Fault| anyhow!("it crashed before it could describe itself: {fault}");
    let (mut sandbox, instance) = Sandbox::open(component, rules, None).await.map_err(crashed)?;
    let (entry, store) = (sandbox.enter(), &mut sandbox.store);
    let json = match exports {
        Exports::Spout(exports) => {
            let exports = exports.load(&mut *store, &instance).map_err(|error| misfit(Role::Spout, &error))?;
            entry.finish(exports.call_describe(store)).await
        }
        Exports::Bolt(exports) => {
            let exports = exports.load(&mut *store, &instance).map_err(|error| misfit(Role::Bolt, &error))?;
            entry.finish(exports.call_describe(store)).await
        }
    };
    json.map_err(crashed)
}
