//! Hosts in network namespaces of their own, on a bridge that leads nowhere else. Each namespace
//! lasts as long as a process that reads from the test, so none is ever left behind.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::harness::{Killed, wait_until};

pub struct Net {
    switch: Killed,
    hosts: BTreeMap<String, (Killed, String)>,
    /// Processes that end once their input does.
    wires: Vec<std::process::Child>,
}

fn entry(holder: &Killed) -> Vec<String> {
    ["nsenter", "--preserve-credentials", "--user", "--net", "--target", &holder.0.id().to_string()]
        .map(str::to_owned)
        .into()
}

fn shell(entry: &[String], script: &str) -> Command {
    let mut command = Command::new(&entry[0]);
    command.args(&entry[1..]).args(["sh", "-ec", &format!("PATH=$PATH:/usr/sbin:/sbin; {script}")]);
    command
}

fn run(holder: &Killed, script: &str) {
    let output = shell(&entry(holder), script).output().unwrap();
    assert!(
        output.status.success(),
        "`{script}` needs `iproute2` and `nftables`: {}",
        String::from_utf8_lossy(&output.stderr)
    );
}

fn hold(mut command: Command) -> Killed {
    let mut holder = Killed(command.arg("cat").stdin(Stdio::piped()).spawn().unwrap());
    wait_until("a namespace is made", || {
        assert!(holder.0.try_wait().unwrap().is_none(), "this user cannot make namespaces");
        std::fs::read_to_string(format!("/proc/{}/comm", holder.0.id())).is_ok_and(|name| name == "cat\n")
    });
    holder
}

impl Net {
    pub fn new(names: &[&str]) -> Self {
        let mut unshare = Command::new("unshare");
        unshare.args(["--user", "--map-root-user", "--net"]);
        let mut net = Self { switch: hold(unshare), hosts: BTreeMap::new(), wires: Vec::new() };
        run(&net.switch, "ip link add name switch type bridge; ip link set switch up");
        for (number, name) in (1..).zip(names) {
            let (entry, ip) = (entry(&net.switch), format!("192.0.2.{number}"));
            let mut unshare = Command::new(&entry[0]);
            unshare.args(&entry[1..]).args(["unshare", "--net"]);
            let host = hold(unshare);
            run(
                &net.switch,
                &format!("ip link add to-{name} up master switch type veth peer name eth0 netns {}", host.0.id()),
            );
            run(
                &host,
                &format!(
                    "ip link set lo up; ip address add {ip}/24 dev eth0; ip link set eth0 up; nft add table inet faults"
                ),
            );
            run(&host, "nft add chain inet faults input '{ type filter hook input priority 0; }'");
            net.hosts.insert((*name).to_owned(), (host, ip));
        }
        net
    }

    pub fn ip(&self, host: &str) -> String {
        self.hosts[host].1.clone()
    }

    /// What runs a command on a host.
    pub fn entry(&self, host: &str) -> Vec<String> {
        entry(&self.hosts[host].0)
    }

    fn drop_packets(&self, host: &str, which: &str) {
        run(&self.hosts[host].0, &format!("nft add rule inet faults input iifname eth0 {which} drop"));
    }

    /// Nothing gets to it or from it.
    pub fn cut_off(&self, host: &str) {
        run(&self.switch, &format!("ip link set to-{host} nomaster"));
    }

    pub fn reconnect(&self, host: &str) {
        run(&self.switch, &format!("ip link set to-{host} master switch"));
    }

    /// One way only.
    pub fn deafen(&self, host: &str, to: &str) {
        self.drop_packets(host, &format!("ip saddr {}", self.ip(to)));
    }

    pub fn lose(&self, host: &str, percent: u8) {
        self.drop_packets(host, &format!("numgen random mod 100 '<' {percent}"));
    }

    pub fn heal(&self, host: &str) {
        run(&self.hosts[host].0, "nft flush chain inet faults input");
    }

    /// Delays all that goes to or from a host. `wirefilter` does so on kernels that lack `netem`.
    pub fn delay(&mut self, host: &str, millis: u32, dir: &Path) {
        let (near, far, socket) = (format!("near-{host}"), format!("far-{host}"), dir.join(format!("wire-{host}")));
        run(
            &self.switch,
            &format!(
                "ip link add name wire-{host} up type bridge; ip tuntap add {near} mode tap; ip tuntap add {far} mode tap
                 ip link set {near} up master wire-{host}; ip link set {far} up master switch; ip link set to-{host} master wire-{host}"
            ),
        );
        let programs = [
            format!("exec vde_switch --hub --tap {near} --sock {}", socket.display()),
            format!("exec wirefilter -v {}:tap://{far} -d {millis}", socket.display()),
        ];
        for program in programs {
            let wire = shell(&entry(&self.switch), &program).stdin(Stdio::piped()).stdout(Stdio::null()).spawn();
            self.wires.push(wire.unwrap());
            wait_until("a wire is laid", || {
                assert!(
                    self.wires.last_mut().unwrap().try_wait().unwrap().is_none(),
                    "install `vde-switch` and `vde-wirefilter`"
                );
                socket.join("ctl").exists()
            });
        }
    }

    /// How long it takes one host to be refused by another: one round trip.
    pub fn round_trip(&self, from: &str, to: &str) -> std::time::Duration {
        let script = format!(
            "curl --silent --noproxy '*' --max-time 5 --write-out '%{{time_total}}' http://{}:1 || true",
            self.ip(to)
        );
        let seconds = shell(&self.entry(from), &script).output().unwrap().stdout;
        std::time::Duration::from_secs_f64(String::from_utf8(seconds).unwrap().parse().unwrap())
    }
}

impl Drop for Net {
    fn drop(&mut self) {
        self.wires.drain(..).for_each(|wire| drop(Killed(wire)));
    }
}
