//! A word count that is fed for as long as a test wants, and whose output is checked to the tuple.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crate::harness::{Project, assert_running_counts, count_words, wait_until};

/// For `workers` workers, with any more bolts after it.
pub fn spec(workers: usize) -> String {
    format!(
        "
workers: {workers}
epoch: 100ms
spouts: {{lines: {{use: file, with: {{path: in.txt, follow: true}}}}}}
bolts:
  split: {{use: examples/split, parallelism: 3, inputs: {{lines: shuffle}}}}
  count: {{use: examples/count, parallelism: 3, tasks: 6, inputs: {{split: {{fields: [word]}}}}}}
  save: {{use: file, parallelism: 3, with: {{dir: out, part-size: 256KiB}}, inputs: {{count: shuffle}}}}
"
    )
}

pub struct Feed {
    input: PathBuf,
    output: PathBuf,
    /// How much of each part has been looked at, and how many lines that was in all.
    seen: BTreeMap<PathBuf, u64>,
    lines: usize,
    probes: usize,
    feeder: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl Feed {
    /// The input has each of `keys` words at first, and then gets a thousand a second.
    pub fn start(project: &Project, keys: usize) -> Self {
        project.write("in.txt", (0..keys).map(|key| format!("w{key}\n")).collect::<String>());
        let (input, (stop, stopped)) = (project.path("in.txt"), mpsc::channel());
        let (mut file, mut random) = (File::options().append(true).open(&input).unwrap(), fastrand::Rng::with_seed(1));
        let feeder = std::thread::spawn(move || {
            while stopped.recv_timeout(Duration::from_millis(20)) == Err(mpsc::RecvTimeoutError::Timeout) {
                let mut line = || (0..5).map(|_| format!("w{} ", random.usize(..keys))).collect::<String>() + "\n";
                file.write_all([line(), line(), line(), line()].concat().as_bytes()).unwrap();
            }
        });
        let feeder = Some((stop, feeder));
        Self { input, output: project.path("out"), seen: BTreeMap::new(), lines: 0, probes: 0, feeder }
    }

    /// The whole lines that are new in the output.
    pub fn new_output(&mut self) -> String {
        let mut new = Vec::new();
        for part in fs::read_dir(&self.output).into_iter().flatten().flatten().map(|entry| entry.path()) {
            let Ok(mut file) = File::open(&part) else { continue };
            let (seen, start) = (self.seen.entry(part).or_default(), new.len());
            file.seek(SeekFrom::Start(*seen)).and_then(|_| file.read_to_end(&mut new)).unwrap();
            new.truncate(new[start..].iter().rposition(|byte| *byte == b'\n').map_or(start, |end| start + end + 1));
            *seen += (new.len() - start) as u64;
        }
        self.lines += new.iter().filter(|byte| **byte == b'\n').count();
        String::from_utf8(new).unwrap()
    }

    /// Adds a word that is new to the input, and returns it as the output would have it.
    pub fn add_probe(&mut self) -> String {
        self.probes += 1;
        let line = format!("probe{}\n", self.probes);
        File::options().append(true).open(&self.input).unwrap().write_all(line.as_bytes()).unwrap();
        format!("\"probe{}\"", self.probes)
    }

    /// How long a new word takes to be committed and published.
    #[track_caller]
    pub fn flows(&mut self) -> Duration {
        let (started, probe) = (Instant::now(), self.add_probe());
        wait_until("tuples flow", || self.new_output().contains(&probe));
        started.elapsed()
    }

    /// Ends the input, and returns each word's count once the output has as many tuples.
    pub fn drain(&mut self) -> BTreeMap<String, i64> {
        let (stop, feeder) = self.feeder.take().unwrap();
        drop(stop);
        feeder.join().unwrap();
        let totals = count_words(&fs::read_to_string(&self.input).unwrap());
        wait_until("all is published", || {
            self.new_output();
            self.lines as i64 >= totals.values().sum()
        });
        totals
    }

    /// The output must be that of an undisturbed run: every running count of every word, once.
    #[track_caller]
    pub fn verify(mut self, rig: &crate::rig::Rig) {
        let totals = self.drain();
        let status = rig.until_status("active");
        assert_eq!(status["components"]["count"]["received"], totals.values().sum::<i64>());
        rig.gale(&["kill", "test"]).expect(0, &[]);
        assert_running_counts(&rig.project.tuples("out"), &totals);
    }
}
