//! ZooKeeper and S3. Each ends when it is dropped, or when the tests do, however that is.

use std::fs::{self, File};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

use crate::harness::{root, wait_until};

const CLASSES: &str = "/usr/share/java/zookeeper.jar:/usr/share/java/slf4j-simple.jar";
const TETHER: &str = r#"exec 3<&0; "$@" & echo $! >pid; read -r _ <&3; kill -9 $!; wait"#;

/// Below the range that the system hands out, so that nothing takes it before the server has it.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| AtomicU16::new(fastrand::u16(10_000..19_000)));
    let is_free = |port: &u16| TcpListener::bind(("127.0.0.1", *port)).is_ok();
    std::iter::repeat_with(|| NEXT.fetch_add(1, Relaxed)).find(is_free).unwrap()
}

pub fn signal(pid: u32, signal: i32) {
    // SAFETY: it only sends a signal, to a process that a test has started.
    unsafe { libc::kill(pid as i32, signal) };
}

pub struct Server {
    pub address: String,
    words: Vec<String>,
    dir: PathBuf,
    tether: Option<Child>,
    _own_dir: Option<tempfile::TempDir>,
}

impl Server {
    fn new(address: String, words: Vec<String>, dir: Option<&Path>) -> Self {
        let own_dir = dir.is_none().then(|| tempfile::tempdir().unwrap());
        let dir = dir.or(own_dir.as_ref().map(|dir| dir.path())).unwrap().to_owned();
        fs::create_dir_all(&dir).unwrap();
        Self { address, words, dir, tether: None, _own_dir: own_dir }
    }

    /// `peers` has the addresses of a whole ensemble, or none. `enter` is what runs a command on its host.
    pub fn zookeeper(ip: &str, port: u16, peers: &[String], enter: &[String], dir: Option<&Path>) -> Self {
        assert!(Path::new("/usr/share/java/zookeeper.jar").exists(), "install Debian's `zookeeper`");
        let java =
            ["java", "-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-cp", CLASSES];
        let main = ["org.apache.zookeeper.server.quorum.QuorumPeerMain", "zoo.cfg"];
        let words = enter.iter().cloned().chain(java.into_iter().chain(main).map(str::to_owned)).collect();
        let mut server = Self::new(format!("{ip}:{port}"), words, dir);
        let mut settings = format!(
            "dataDir=./data\nclientPortAddress={ip}\nclientPort={port}\ntickTime=500\ninitLimit=10\nsyncLimit=5\nmaxClientCnxns=0\nadmin.enableServer=false\n"
        );
        for (id, peer) in (1..).zip(peers) {
            settings += &format!("server.{id}={peer}:2888:3888\n");
            if peer == ip {
                fs::create_dir(server.dir.join("data")).unwrap();
                fs::write(server.dir.join("data/myid"), id.to_string()).unwrap();
            }
        }
        fs::write(server.dir.join("zoo.cfg"), settings).unwrap();
        server.start();
        server
    }

    pub fn lone_zookeeper(dir: Option<&Path>) -> Self {
        Self::zookeeper("127.0.0.1", free_port(), &[], &[], dir).listening()
    }

    /// For the tests that leave it alone. Each cluster has its own part of it.
    pub fn shared_zookeeper() -> &'static str {
        static SHARED: LazyLock<Server> = LazyLock::new(|| {
            let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join("zookeeper");
            let _ = fs::remove_dir_all(&dir);
            Server::lone_zookeeper(Some(&dir))
        });
        &SHARED.address
    }

    /// SeaweedFS, with the bucket `gale`, for the key `key` and the secret `secret`.
    pub fn s3() -> Self {
        let installed = root().join("target/seaweedfs/bin/weed");
        let weed = if installed.exists() { installed.display().to_string() } else { "weed".to_owned() };
        assert!(Command::new(&weed).arg("version").output().is_ok(), "install `seaweedfs`, as `.ci/run` does");
        let ports = ["master", "volume", "filer", "s3"].map(|part| (part, free_port(), free_port()));
        let mut words = format!(
            "{weed} server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.volumeSizeLimitMB=64 \
             -volume.max=50 -volume.minFreeSpace=0 -master.raftHashicorp -master.electionTimeout=1s -s3 -s3.config=s3.json -s3.port.iceberg=0"
        );
        ports.iter().for_each(|(part, port, grpc)| words += &format!(" -{part}.port={port} -{part}.port.grpc={grpc}"));
        let mut server =
            Self::new(format!("127.0.0.1:{}", ports[3].1), words.split_whitespace().map(str::to_owned).collect(), None);
        let identity = r#"{"name": "gale", "credentials": [{"accessKey": "key", "secretKey": "secret"}], "actions": ["Admin", "Read", "Write", "List"]}"#;
        fs::write(server.dir.join("s3.json"), format!(r#"{{"identities": [{identity}]}}"#)).unwrap();
        server.start();
        let server = server.listening();
        wait_until("the bucket is made", || server.s3_request("PUT", "gale").is_some());
        server
    }

    /// By another client than Gale's.
    pub fn s3_request(&self, method: &str, path: &str) -> Option<String> {
        let mut curl = Command::new("curl");
        curl.args([
            "--silent",
            "--fail",
            "--noproxy",
            "*",
            "--aws-sigv4",
            "aws:amz:us-east-1:s3",
            "--user",
            "key:secret",
        ]);
        curl.args(["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "--request", method]);
        let answer = curl.arg(format!("http://{}/{path}", self.address)).output().unwrap();
        answer.status.success().then(|| String::from_utf8(answer.stdout).unwrap())
    }

    fn listening(self) -> Self {
        wait_until("a server listens", || TcpStream::connect(&self.address).is_ok());
        self
    }

    pub fn start(&mut self) {
        let _ = fs::remove_file(self.dir.join("pid"));
        let log = File::options().create(true).append(true).open(self.dir.join("log")).unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-c", TETHER, "sh"]).args(&self.words).current_dir(&self.dir);
        self.tether = Some(shell.stdin(Stdio::piped()).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
    }

    pub fn pid(&self) -> u32 {
        let read = || fs::read_to_string(self.dir.join("pid")).ok()?.trim().parse().ok();
        wait_until("a server has started", || read().is_some());
        read().unwrap()
    }

    /// With `kill -9`.
    pub fn kill(&mut self) {
        self.tether.take().map(|mut tether| tether.wait());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}
