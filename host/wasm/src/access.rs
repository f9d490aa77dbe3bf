//! `allow`: gives an instance what its spec lists, and explains the denial of anything else.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use gale_spec::{Allow, Problems};
use http_body_util::BodyExt;
use wasmtime::component::Linker;
use wasmtime_wasi::cli::{WasiCli, WasiCliView};
use wasmtime_wasi::filesystem::{WasiFilesystem, WasiFilesystemView};
use wasmtime_wasi::p2::bindings::{cli, filesystem, sockets};
use wasmtime_wasi::sockets::{WasiSockets, WasiSocketsView};
use wasmtime_wasi::{FsPerms, WasiCtxBuilder};
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpHooks};

use crate::sandbox::Guest;

/// What a guest may have been denied. WASI hands it the whole list of its folders or variables, so
/// the host learns only that it looked, and not what for.
#[derive(Clone, Copy)]
enum Reach {
    Files,
    Variables,
    Sockets,
    Http,
}

const HINTS: [(Reach, &str); 4] = [
    (Reach::Files, "a component can open only the folders under its `allow.read` and `allow.write`"),
    (Reach::Variables, "a component sees only the variables under its `allow.env`"),
    (Reach::Sockets, "a component has no sockets; it can send HTTP requests to the hosts under its `allow.http`"),
    (Reach::Http, "a request was denied, since its host is not under the component's `allow.http`"),
];

/// One instance's permissions, and what it has reached for. Clones share that.
#[derive(Clone)]
pub(crate) struct Access {
    allow: Arc<Allow>,
    reached: Arc<AtomicU8>,
}

impl Access {
    pub fn new(allow: Arc<Allow>) -> Self {
        Self { allow, reached: Arc::default() }
    }

    pub fn check(allow: &Allow, problems: &mut Problems) {
        for (dir, span) in allow.read.iter().chain(&allow.write) {
            problems.accept(
                *span,
                std::fs::read_dir(dir.resolved()).map_err(|error| format!("cannot open the folder `{dir}`: {error}")),
            );
        }
    }

    /// A guest knows a folder by the path that the spec writes.
    pub fn grant(&self, wasi: &mut WasiCtxBuilder) -> Result<(), String> {
        let readable = self
            .allow
            .read
            .iter()
            .filter(|(dir, _)| self.allow.write.iter().all(|(other, _)| other.written != dir.written));
        let folders = readable
            .map(|(dir, _)| (dir, FsPerms::ReadOnly))
            .chain(self.allow.write.iter().map(|(dir, _)| (dir, FsPerms::ReadWrite)));
        for (dir, permissions) in folders {
            wasi.preopened_dir(dir.resolved(), &dir.written, permissions)
                .map_err(|error| format!("cannot open the folder `{dir}`: {error}"))?;
        }
        for (name, value) in self.allow.env.iter().filter_map(|name| Some((name, std::env::var(name).ok()?))) {
            wasi.env(name, value);
        }
        wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
        Ok(())
    }

    fn note(&self, reach: Reach) {
        self.reached.fetch_or(1 << reach as u8, Relaxed);
    }

    /// A guest asks for its folders and variables once, but for a connection each time.
    pub fn start_call(&self) {
        self.reached.fetch_and(1 << Reach::Files as u8 | 1 << Reach::Variables as u8, Relaxed);
    }

    fn hints(&self) -> impl Iterator<Item = (Reach, &'static str)> + use<> {
        let reached = self.reached.load(Relaxed);
        HINTS.into_iter().filter(move |(reach, _)| reached & 1 << *reach as u8 != 0)
    }

    /// Adds what may have been denied to the cause of a failure. A guest that has looked at its
    /// folders or variables may fail for any other reason, so the cause must speak of them.
    pub fn explain(&self, mut cause: String) -> String {
        let text = cause.to_lowercase();
        let speaks_of = |reach| match reach {
            Reach::Files => {
                ["os error", "no such file", "not permitted", "permission", "noent", "notfound", "pre-opened"]
                    .iter()
                    .any(|words| text.contains(words))
            }
            Reach::Variables => ["notpresent", "variable", "environ"].iter().any(|words| text.contains(words)),
            Reach::Sockets | Reach::Http => true,
        };
        // The later hints are the surer.
        if let Some((_, hint)) = self.hints().filter(|(reach, _)| speaks_of(*reach)).last() {
            cause += &format!(" ({hint})");
        }
        cause
    }

    /// Hints at what was surely denied, each once for all who share `given`.
    pub fn new_warnings(&self, given: &AtomicU8) -> impl Iterator<Item = &'static str> {
        let is_denied = |reach| match reach {
            Reach::Files => self.allow.read.is_empty() && self.allow.write.is_empty(),
            Reach::Variables => self.allow.env.is_empty(),
            Reach::Sockets | Reach::Http => true,
        };
        let is_new = move |reach: Reach| given.fetch_or(1 << reach as u8, Relaxed) & 1 << reach as u8 == 0;
        self.hints().filter(move |(reach, _)| is_denied(*reach) && is_new(*reach)).map(|(_, hint)| hint)
    }
}

/// Links the interfaces through which a guest first reaches out once more, so that each use is noted.
pub(crate) fn add_to_linker(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    fn noting(guest: &mut Guest, reach: Reach) -> &mut Guest {
        guest.access.note(reach);
        guest
    }
    linker.allow_shadowing(true);
    cli::environment::add_to_linker::<_, WasiCli>(linker, |guest| noting(guest, Reach::Variables).cli())?;
    filesystem::preopens::add_to_linker::<_, WasiFilesystem>(linker, |guest| noting(guest, Reach::Files).filesystem())?;
    sockets::tcp_create_socket::add_to_linker::<_, WasiSockets>(linker, |guest| {
        noting(guest, Reach::Sockets).sockets()
    })?;
    sockets::udp_create_socket::add_to_linker::<_, WasiSockets>(linker, |guest| {
        noting(guest, Reach::Sockets).sockets()
    })?;
    sockets::ip_name_lookup::add_to_linker::<_, WasiSockets>(linker, |guest| noting(guest, Reach::Sockets).sockets())?;
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(linker)
}

type Pending<T> = Box<dyn Future<Output = Result<T, Error>> + Send>;

/// `wasi:http` opens its own connections, so the check of sockets does not cover it. It follows no redirect.
impl WasiHttpHooks for Access {
    fn send_request(
        &mut self,
        request: http::Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Pending<()>,
    ) -> Pending<(http::Response<WasiBody>, Pending<()>)> {
        let usual_port = if request.uri().scheme() == Some(&http::uri::Scheme::HTTPS) { 443 } else { 80 };
        let authority = request.uri().authority().filter(|authority| !authority.as_str().contains('@'));
        if !authority.is_some_and(|authority| {
            self.allow.permits_http(authority.host(), authority.port_u16().unwrap_or(usual_port))
        }) {
            self.note(Reach::Http);
            return Box::new(std::future::ready(Err(Error::HttpRequestDenied)));
        }
        Box::new(async move {
            let (response, connection) = wasmtime_wasi_http::default_send_request(request, options).await?;
            Ok((response.map(BodyExt::boxed_unsync), Box::new(connection) as Pending<()>))
        })
    }
}
