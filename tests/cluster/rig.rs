//! A cluster of real processes in a project's folder.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{PipeReader, PipeWriter};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::Value;

use crate::harness::{Ended, Project, wait_until};
use crate::servers::{Server, signal};

/// The host on which commands are given.
pub const CLIENT: &str = "client";

pub struct Rig {
    pub project: Project,
    /// For each host that is set apart, what runs a command on it.
    pub entries: BTreeMap<String, Vec<String>>,
    pub variables: Vec<(String, String)>,
    daemons: BTreeMap<String, Child>,
    /// Ends every process, should the tests be killed.
    pub tether: Option<(PipeReader, PipeWriter)>,
}

impl Rig {
    /// With nothing started. Its store is a folder unless one is given.
    pub fn init(zookeeper: &str, store: Option<&str>) -> Self {
        let (project, tether) = (Project::new(), std::io::pipe().ok());
        let folder = format!("file://{}", project.path("store").display());
        let arguments =
            ["cluster", "init", "--zookeeper", zookeeper, "--store", store.unwrap_or(&folder), "--out", "cluster.yaml"];
        project.gale(&arguments).expect(0, &[]);
        Self { project, entries: BTreeMap::new(), variables: Vec::new(), daemons: BTreeMap::new(), tether }
    }

    pub fn bare() -> Self {
        Self::init(Server::shared_zookeeper(), None)
    }

    /// A nimbus, and these supervisors with four slots each.
    pub fn new(supervisors: &[&str]) -> Self {
        Self::bare().started(supervisors)
    }

    /// With no cluster, so that commands address a `gale run`.
    pub fn local() -> Self {
        let mut rig = Self::init("127.0.0.1:1", None);
        rig.variables.push(("GALE_CLUSTER".to_owned(), String::new()));
        rig
    }

    pub fn is_local(&self) -> bool {
        self.variables.iter().any(|(name, _)| name == "GALE_CLUSTER")
    }

    /// Submits the spec, or runs it.
    #[track_caller]
    pub fn launch(&mut self, body: &str) {
        if self.is_local() {
            self.project.spec(body);
            self.daemons.remove("run").map(|mut ended| ended.wait());
            self.spawn("run", &["run", "spec.yaml"]);
        } else {
            self.submit(body);
        }
        self.until_status("active");
    }

    pub fn started(mut self, supervisors: &[&str]) -> Self {
        self.nimbus("nimbus");
        supervisors.iter().for_each(|name| self.supervisor(name, 4));
        self
    }

    pub fn command(&self, host: &str, arguments: &[&str]) -> Command {
        let entry = self.entries.get(host).into_iter().flatten().map(String::as_str);
        let mut words = entry.chain([env!("CARGO_BIN_EXE_gale")]).chain(arguments.iter().copied());
        let mut command = self.project.program(words.next().unwrap());
        command.args(words).env("GALE_CLUSTER", self.project.path("cluster.yaml")).envs(self.variables.iter().cloned());
        command
    }

    pub fn gale(&self, arguments: &[&str]) -> Ended {
        self.gale_on(CLIENT, arguments)
    }

    pub fn gale_on(&self, host: &str, arguments: &[&str]) -> Ended {
        Ended::of(&mut self.command(host, arguments))
    }

    /// It is not waited for.
    pub fn spawn(&mut self, name: &str, arguments: &[&str]) {
        let mut command = self.command(name, arguments);
        let log = File::create(self.project.path(&format!("{name}.log"))).unwrap();
        command.stdout(log.try_clone().unwrap()).stderr(log).stdin(Stdio::null());
        if let Some((input, _)) = &self.tether {
            command.env("GALE_TETHERED", "1").stdin(input.try_clone().unwrap());
        }
        assert!(self.daemons.insert(name.to_owned(), command.spawn().unwrap()).is_none(), "`{name}` is running");
    }

    fn start(&mut self, name: &str, arguments: &[&str]) {
        self.spawn(name, arguments);
        wait_until("a daemon listens", || {
            assert!(self.daemons.get_mut(name).unwrap().try_wait().unwrap().is_none(), "`{name}` has ended");
            self.log(name).contains("listens at")
        });
    }

    pub fn nimbus(&mut self, name: &str) {
        self.start(name, &["nimbus"]);
    }

    pub fn supervisor(&mut self, name: &str, slots: usize) {
        self.start(name, &["supervisor", "--name", name, "--dir", name, "--slots", &slots.to_string()]);
    }

    pub fn log(&self, name: &str) -> String {
        self.project.read(&format!("{name}.log"))
    }

    pub fn pid(&self, name: &str) -> u32 {
        self.daemons[name].id()
    }

    pub fn end(&mut self, name: &str, with: i32) -> Option<i32> {
        signal(self.pid(name), with);
        self.daemons.remove(name).unwrap().wait().unwrap().code()
    }

    pub fn kill(&mut self, name: &str) {
        self.end(name, libc::SIGKILL);
    }

    /// The supervisor and its workers.
    pub fn kill_host(&mut self, name: &str) {
        self.kill(name);
        self.workers_of(name).into_iter().for_each(|pid| signal(pid, libc::SIGKILL));
    }

    pub fn id(&self) -> String {
        self.setting("id")
    }

    pub fn setting(&self, key: &str) -> String {
        yaml_serde::from_str::<Value>(&self.project.read("cluster.yaml")).unwrap()[key].as_str().unwrap().to_owned()
    }

    /// The processes that a supervisor of this cluster has started; with no name, any.
    pub fn workers_of(&self, supervisor: &str) -> Vec<u32> {
        let owner = format!("{supervisor}@{}", self.id());
        processes(|words| words.get(1) == Some(&"worker") && words[2].ends_with(&owner))
    }

    #[track_caller]
    pub fn submit(&self, body: &str) -> Ended {
        self.project.spec(body);
        self.gale(&["submit", "spec.yaml"]).expect(0, &[])
    }

    pub fn status_of(&self, name: &str) -> Value {
        self.gale(&["status", name, "--json"]).tuples().pop().unwrap_or_default()
    }

    pub fn status(&self) -> Value {
        self.status_of("test")
    }

    /// Waits until the status of `test` is as wanted, and returns that.
    #[track_caller]
    pub fn until(&self, what: &str, is_so: impl Fn(&Value) -> bool) -> Value {
        let mut status = Value::Null;
        wait_until(what, || {
            status = self.status();
            assert!(status["status"] != "failed" || is_so(&status), "{status}");
            is_so(&status) || {
                std::thread::sleep(Duration::from_millis(30));
                false
            }
        });
        status
    }

    #[track_caller]
    pub fn until_status(&self, wanted: &str) -> Value {
        self.until(wanted, |status| status["status"] == wanted)
    }

    /// Waits until it is active with workers on just these supervisors.
    #[track_caller]
    pub fn until_on(&self, wanted: &[&str]) -> Value {
        self.until(&format!("it runs on {wanted:?}"), |status| {
            status["status"] == "active" && supervisors(status) == wanted
        })
    }
}

pub fn processes(is_wanted: impl Fn(&[&str]) -> bool) -> Vec<u32> {
    let pid = |entry: fs::DirEntry| {
        let line = fs::read_to_string(entry.path().join("cmdline")).ok()?;
        entry.file_name().to_str()?.parse().ok().filter(|_| is_wanted(&line.split('\0').collect::<Vec<_>>()))
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(pid).collect()
}

pub fn workers(status: &Value) -> &[Value] {
    status["workers"].as_array().map_or(&[], Vec::as_slice)
}

pub fn supervisors(status: &Value) -> Vec<&str> {
    crate::harness::sorted(workers(status).iter().map(|worker| worker["supervisor"].as_str().unwrap()).collect())
}

/// The lead's is first.
pub fn pids(status: &Value) -> Vec<u32> {
    workers(status).iter().filter_map(|worker| worker["pid"].as_u64()).map(|pid| pid as u32).collect()
}

impl Drop for Rig {
    fn drop(&mut self) {
        for child in self.daemons.values_mut() {
            let _ = child.kill();
            let _ = child.wait();
        }
        self.workers_of("").into_iter().for_each(|pid| signal(pid, libc::SIGKILL));
        if std::thread::panicking() {
            let logs = Command::new("sh")
                .args(["-c", "tail -n 25 *.log */logs/*.log | cut -c -300"])
                .current_dir(self.project.path(""))
                .output();
            eprintln!("{}", String::from_utf8_lossy(&logs.unwrap().stdout));
        }
    }
}
