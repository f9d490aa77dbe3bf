//! Hosts on a network of their own, with three ZooKeeper servers and two nimbuses.
//! `GALE_FAULTS=100 tests/run chaos` is the long version, and `GALE_SEED` chooses other faults.

use std::time::Duration;

use crate::feed::{self, Feed};
use crate::harness::wait_until;
use crate::net::Net;
use crate::rig::{CLIENT, Rig, pids, supervisors, workers};
use crate::servers::{Server, signal};

const KEEPERS: [&str; 3] = ["z1", "z2", "z3"];
const NIMBUSES: [&str; 2] = ["n1", "n2"];
const HOSTS: [&str; 3] = ["a", "b", "c"];

/// Dropped in this order.
struct Site {
    rig: Rig,
    keepers: Vec<Server>,
    net: Net,
}

impl Site {
    fn new(prepare: impl FnOnce(&mut Net, &Rig)) -> Self {
        let names = [&KEEPERS[..], &NIMBUSES, &HOSTS, &[CLIENT]].concat();
        let mut net = Net::new(&names);
        let ips = KEEPERS.map(|name| net.ip(name));
        let keepers: Vec<Server> =
            KEEPERS.iter().map(|name| Server::zookeeper(&net.ip(name), 2181, &ips, &net.entry(name), None)).collect();
        let mut rig = Rig::init(&ips.join(","), None);
        rig.entries = names.iter().map(|name| ((*name).to_owned(), net.entry(name))).collect();
        // The hosts have no way out, so the components are built here.
        rig.project.write("in.txt", "").spec(&feed::spec(1)).gale(&["build", "spec.yaml"]).expect(0, &[]);
        prepare(&mut net, &rig);
        NIMBUSES.iter().for_each(|name| rig.nimbus(name));
        HOSTS.iter().for_each(|name| rig.supervisor(name, 2));
        Self { rig, keepers, net }
    }

    fn run(&self, keys: usize, workers: usize) -> Feed {
        let mut feed = Feed::start(&self.rig.project, keys);
        self.rig.submit(&feed::spec(workers));
        feed.flows();
        feed
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[test]
fn loss_and_delay_change_nothing_in_the_output() {
    let site = Site::new(|net, rig| HOSTS.iter().for_each(|host| net.delay(host, 10, &rig.project.path(""))));
    wait_until("the wires carry", || site.net.round_trip("a", "b") < Duration::from_secs(1));
    assert!(site.net.round_trip("a", "b") >= Duration::from_millis(40));
    HOSTS.iter().for_each(|host| site.net.lose(host, 5));
    let mut feed = site.run(10_000, 3);
    signal(pids(&site.rig.until_on(&HOSTS))[1], libc::SIGKILL);
    (0..5).for_each(|_| println!("a new tuple is published after {:.2?}", feed.flows()));
    feed.verify(&site.rig);
}

#[test]
fn a_worker_that_is_cut_off_replaced_and_let_back_commits_nothing() {
    let site = Site::new(|_, _| {});
    let (mut feed, rig) = (site.run(100_000, 2), &site.rig);
    for victim in [0, 1] {
        let before = rig.until("it has two workers", |status| status["status"] == "active" && pids(status).len() == 2);
        let host = workers(&before)[victim]["supervisor"].as_str().unwrap();
        site.net.cut_off(host);
        println!("host of worker {victim} cut off: a new tuple is published after {:.2?}", feed.flows());
        rig.gale(&["deactivate", "test"]).expect(0, &[]);
        let (status, output) = (rig.status(), rig.project.parts("out"));
        assert!(!supervisors(&status).contains(&host) && rig.workers_of(host) == [pids(&before)[victim]], "{status}");

        site.net.reconnect(host);
        wait_until("it ends by itself", || rig.workers_of(host).is_empty());
        assert!(rig.status()["epoch"] == status["epoch"] && rig.project.parts("out") == output);
        rig.gale(&["activate", "test"]).expect(0, &[]);
    }
    feed.verify(rig);
}

/// Brings about one fault, lets it last a while, and mends it.
fn disturb(Site { rig, keepers, net }: &mut Site, random: &mut fastrand::Rng, kind: usize) -> String {
    let (host, nimbus, keeper) = (HOSTS[random.usize(..3)], NIMBUSES[random.usize(..2)], random.usize(..3));
    // Half of them outlast a session.
    let lasting = Duration::from_millis(if random.bool() { random.u64(..1000) } else { random.u64(4000..8000) });
    let (last, worker) = (|| std::thread::sleep(lasting), random.choice(rig.workers_of("")));
    let freeze = |pids: Vec<u32>| {
        pids.iter().for_each(|pid| signal(*pid, libc::SIGSTOP));
        last();
        // One may have been killed meanwhile, and its id be another's.
        let is_stopped =
            |pid: &&u32| std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") T "));
        pids.iter().filter(is_stopped).for_each(|pid| signal(*pid, libc::SIGCONT));
    };
    let what = match kind {
        0 => {
            worker.into_iter().for_each(|pid| signal(pid, libc::SIGKILL));
            return "a worker killed".to_owned();
        }
        1 => {
            rig.kill_host(host);
            last();
            rig.supervisor(host, 2);
            format!("{host} lost")
        }
        2 => {
            rig.kill(host);
            last();
            rig.supervisor(host, 2);
            format!("the supervisor {host} killed")
        }
        3 => {
            let victims = if random.bool() { &NIMBUSES[..] } else { &[nimbus] };
            victims.iter().for_each(|name| rig.kill(name));
            last();
            victims.iter().for_each(|name| rig.nimbus(name));
            format!("{victims:?} killed")
        }
        4 => {
            let victims = if random.bool() { 0..3 } else { keeper..keeper + 1 };
            keepers[victims.clone()].iter_mut().for_each(Server::kill);
            last();
            keepers[victims.clone()].iter_mut().for_each(Server::start);
            format!("ZooKeeper {victims:?} killed")
        }
        5 => {
            freeze(worker.into_iter().collect());
            "a worker frozen".to_owned()
        }
        6 => {
            freeze([rig.workers_of(host), vec![rig.pid(host)]].concat());
            format!("{host} frozen")
        }
        7 => {
            let victim = [host, host, nimbus, KEEPERS[keeper]][random.usize(..4)];
            net.cut_off(victim);
            last();
            net.reconnect(victim);
            format!("{victim} cut off")
        }
        8 => {
            let others = [&HOSTS[..], &KEEPERS, &NIMBUSES][random.usize(..3)];
            others.iter().for_each(|other| net.deafen(host, other));
            last();
            net.heal(host);
            format!("{host} deaf to {others:?}")
        }
        _ => {
            net.lose(host, 30);
            last();
            net.heal(host);
            format!("{host} losing 30% of its packets")
        }
    };
    format!("{what} for {lasting:.1?}")
}

#[test]
fn random_faults_in_a_row_change_nothing_in_the_output() {
    let (mut site, mut random) = (Site::new(|_, _| {}), fastrand::Rng::with_seed(setting("GALE_SEED", 1)));
    let (mut feed, mut kinds) = (site.run(100_000, 3), Vec::new());
    for number in 1..=setting("GALE_FAULTS", 10) {
        if kinds.is_empty() {
            kinds.extend(0..10);
            random.shuffle(&mut kinds);
        }
        let fault = disturb(&mut site, &mut random, kinds.pop().unwrap());
        // A third of them come in the midst of the recovery from the last.
        let recovery = (random.u8(..3) > 0).then(|| feed.flows());
        println!("{number}: {fault}; published again after {recovery:.2?}");
    }
    feed.verify(&site.rig);
}
