//! A folder to run `gale` in, and what came of a run.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use serde_json::Value;

/// Long enough for a first build of the guests on a busy machine. It only turns a hang into a failure.
static PATIENCE: LazyLock<Duration> = LazyLock::new(|| {
    Duration::from_secs(std::env::var("GALE_PATIENCE").map_or(180, |seconds| seconds.parse().unwrap()))
});

pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < *PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Each word's count, with no help from Gale.
pub fn count_words(text: &str) -> BTreeMap<String, i64> {
    let mut counts = BTreeMap::new();
    for word in text.split([' ', '\t', '\n', '\r', '\x0c']).filter(|word| !word.is_empty()) {
        *counts.entry(word.to_owned()).or_default() += 1;
    }
    counts
}

pub fn genesis() -> String {
    fs::read_to_string(root().join("specs/data/genesis.txt")).unwrap()
}

/// Checks that each word has every count from 1 to its total, once.
#[track_caller]
pub fn assert_running_counts(tuples: &[Value], totals: &BTreeMap<String, i64>) {
    let mut counts: BTreeMap<&str, Vec<i64>> = BTreeMap::new();
    tuples.iter().for_each(|tuple| {
        counts.entry(tuple["word"].as_str().unwrap()).or_default().push(tuple["count"].as_i64().unwrap())
    });
    assert!(counts.keys().copied().eq(totals.keys()), "the words differ");
    for (word, counts) in counts {
        assert!(sorted(counts).into_iter().eq(1..=totals[word]), "a count of `{word}` is lost or repeated");
    }
}

pub fn parse_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"))).collect()
}

pub fn ints(tuples: &[Value], field: &str) -> Vec<i64> {
    tuples.iter().map(|tuple| tuple[field].as_i64().unwrap()).collect()
}

pub fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}

pub struct Project(tempfile::TempDir);

impl Project {
    /// `examples/` and `guests/` are linked in, so that a spec can use `examples/split`.
    pub fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink(root().join("examples/rust"), dir.path().join("examples")).unwrap();
        std::os::unix::fs::symlink(root().join("tests/guests"), dir.path().join("guests")).unwrap();
        Self(dir)
    }

    /// A project whose `spec.yaml` is `body` after a line with its name.
    pub fn with_spec(body: &str) -> Self {
        let project = Self::new();
        project.spec(body);
        project
    }

    pub fn spec(&self, body: &str) -> &Self {
        self.write("spec.yaml", format!("name: test\n{}\n", body.trim_start_matches('\n')))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn copy_in(&self, path: &Path) {
        assert!(Command::new("cp").arg("-r").arg(path).arg(self.0.path()).status().unwrap().success());
    }

    pub fn append(&self, name: &str, text: &str) -> &Self {
        std::io::Write::write_all(&mut File::options().append(true).open(self.path(name)).unwrap(), text.as_bytes())
            .unwrap();
        self
    }

    pub fn state(&self, component: &str, key: &[&str]) -> Vec<Value> {
        self.gale(&[&["state", "--json", "test", component], key].concat()).expect(0, &[]).tuples()
    }

    /// That of the run which is going on; null if there is none.
    pub fn status(&self) -> Value {
        self.beside(&["status", "test", "--json"]).tuples().pop().unwrap_or_default()
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn list(&self, dir: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(dir)).into_iter().flatten();
        sorted(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect())
    }

    /// All the parts in a folder, in the order of their names.
    pub fn parts(&self, dir: &str) -> String {
        self.list(dir)
            .iter()
            .filter(|name| name.starts_with("part-"))
            .map(|name| self.read(&format!("{dir}/{name}")))
            .collect()
    }

    pub fn tuples(&self, dir: &str) -> Vec<Value> {
        parse_lines(&self.parts(dir))
    }

    /// A program to run in this folder.
    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache");
        command.current_dir(self.0.path()).env("XDG_CACHE_HOME", cache).env_remove("GALE_CLUSTER");
        command
    }

    /// As [`Self::gale`], while another command is running.
    pub fn beside(&self, arguments: &[&str]) -> Ended {
        Ended::of(self.program(env!("CARGO_BIN_EXE_gale")).args(arguments))
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_gale"));
        command.args(arguments);
        command
            .stdin(Stdio::null())
            .stdout(File::create(self.path("stdout")).unwrap())
            .stderr(File::create(self.path("stderr")).unwrap());
        command
    }

    pub fn spawn(&self, command: &mut Command) -> Running<'_> {
        Running { child: Killed(command.spawn().unwrap()), project: self }
    }

    pub fn start(&self) -> Running<'_> {
        self.spawn(&mut self.command(&["run", "spec.yaml"]))
    }

    pub fn gale(&self, arguments: &[&str]) -> Ended {
        self.spawn(&mut self.command(arguments)).wait()
    }

    /// Runs `spec.yaml`, which must finish.
    #[track_caller]
    pub fn run(&self) -> Ended {
        self.start().wait().expect(0, &[])
    }
}

pub struct Running<'a> {
    pub child: Killed,
    project: &'a Project,
}

impl Running<'_> {
    pub fn wait(mut self) -> Ended {
        wait_until("gale ends", || self.child.0.try_wait().unwrap().is_some());
        Ended {
            status: self.child.0.wait().unwrap().code(),
            stdout: self.project.read("stdout"),
            stderr: self.project.read("stderr"),
        }
    }

    pub fn signal(&self, signal: i32) {
        // SAFETY: the child has not been waited for, so the id is still its own.
        assert_eq!(unsafe { libc::kill(self.child.0.id() as i32, signal) }, 0);
    }

    /// The most memory that it has had resident.
    pub fn peak_megabytes(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.0.id())).unwrap();
        let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        kilobytes.trim().trim_end_matches(" kB").parse::<u64>().unwrap() * 1024 / 1_000_000
    }

    pub fn processor_time(&self) -> Duration {
        let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
        // SAFETY: both calls only write to the places that they are given.
        assert!(unsafe {
            libc::clock_getcpuclockid(self.child.0.id() as i32, &mut clock) == 0
                && libc::clock_gettime(clock, &mut time) == 0
        });
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }
}

/// It does not outlive its test.
pub struct Killed(pub Child);

impl Drop for Killed {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Ended {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    pub fn of(command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
        command.stdin(Stdio::null()).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        let mut child = Killed(command.spawn().unwrap());
        wait_until("a command ends", || child.0.try_wait().unwrap().is_some());
        let [stdout, stderr] = [stdout, stderr].map(|file| fs::read_to_string(file).unwrap());
        Self { status: child.0.wait().unwrap().code(), stdout, stderr }
    }

    #[track_caller]
    pub fn expect(self, status: i32, messages: &[&str]) -> Self {
        assert_eq!(self.status, Some(status), "{}", self.stderr);
        for message in messages {
            assert!(self.stderr.contains(message), "no `{message}` in:\n{}", self.stderr);
        }
        self
    }

    pub fn tuples(&self) -> Vec<Value> {
        parse_lines(&self.stdout)
    }
}
