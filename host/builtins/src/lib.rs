//! The spouts and bolts that are part of Gale.

mod discard;
mod file_bolt;
mod file_spout;
mod footprint;
mod join;
mod memory;
mod queue;
mod read;
mod stdin;
mod stdout;
mod timed;
mod window;
mod write;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use gale_engine::Code;
use gale_spec::{Description, Problems, Request, Role, suggest};

pub use footprint::{Footprint, Usage};
pub use memory::Memory;
pub use write::RowPrinter;

type Resolve = fn(&Request<'_>, &mut Claims, &mut Problems) -> Option<(Description, Code)>;

const BUILT_INS: [(Role, &str, Resolve); 7] = [
    (Role::Spout, "file", file_spout::resolve),
    (Role::Spout, "stdin", stdin::resolve),
    (Role::Bolt, "file", file_bolt::resolve),
    (Role::Bolt, "stdout", stdout::resolve),
    (Role::Bolt, "discard", discard::resolve),
    (Role::Bolt, "window", window::resolve),
    (Role::Bolt, "join", join::resolve),
];

/// Finds the built-ins of one spec.
pub struct BuiltIns {
    claims: Claims,
}

impl BuiltIns {
    /// They go on from what earlier ones left in `memory`.
    pub fn new(memory: Memory) -> Self {
        Self { claims: Claims { memory, ..Claims::default() } }
    }

    /// The built-in called `name`, as [`gale_spec::Catalog::resolve`] asks for it.
    pub fn resolve(
        &mut self,
        name: &str,
        request: &Request<'_>,
        problems: &mut Problems,
    ) -> Option<(Description, Code)> {
        let of_role = || BUILT_INS.iter().filter(|(role, ..)| *role == request.role);
        if let Some((.., resolve)) = of_role().find(|(_, known, _)| *known == name) {
            return resolve(request, &mut self.claims, problems);
        }
        let message = match BUILT_INS.iter().find(|(_, known, _)| *known == name) {
            Some((role, ..)) => format!("`{name}` is a {role}, and this is under `{}s`", request.role),
            None => format!(
                "there is no built-in {} `{name}`; {} (a component of your own is a path, such as `./{name}`)",
                request.role,
                suggest(name, of_role().map(|(_, known, _)| *known))
            ),
        };
        problems.add(request.uses_span, message);
        None
    }
}

/// What the components of a topology use outside it, so that none gets in another's way.
#[derive(Default)]
struct Claims {
    /// What only one can use, and which does.
    owners: HashMap<String, String>,
    /// The real path of each file that is read, and its reader.
    inputs: Vec<(PathBuf, String)>,
    memory: Memory,
}

impl Claims {
    /// Fails with the name of the component that has it already.
    fn claim(&mut self, resource: String, component: &str) -> Result<(), String> {
        self.owners.insert(resource, component.to_owned()).map_or(Ok(()), Err)
    }

    fn note_inputs(&mut self, files: &[PathBuf], reader: &str) {
        self.inputs.extend(files.iter().filter_map(|file| Some((file.canonicalize().ok()?, reader.to_owned()))));
    }

    fn reader_of(&self, is_wanted: impl Fn(&Path) -> bool) -> Option<&str> {
        self.inputs.iter().find(|(file, _)| is_wanted(file)).map(|(_, reader)| reader.as_str())
    }
}

/// Runs I/O that may block, while the executor's thread does other work.
async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> std::io::Result<T> + Send + 'static,
) -> std::io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
