//! Timing, memory, and the tables that report them.

use std::{process::Command, time::Instant};

/// Milliseconds, one for each run.
#[derive(Clone, Default)]
pub struct Samples(pub Vec<f64>);

impl Samples {
    pub fn time(&mut self, work: impl FnOnce()) {
        let started = Instant::now();
        work();
        self.0.push(started.elapsed().as_secs_f64() * 1000.0);
    }

    fn quantile(&self, share: f64) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[((sorted.len() as f64 * share).ceil() as usize).clamp(1, sorted.len()) - 1]
    }

    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    pub fn p99(&self) -> f64 {
        self.quantile(0.99)
    }
}

/// One way to do a job: an untimed preparation, and the work.
pub struct Contender<'a> {
    pub name: String,
    pub prepare: Box<dyn FnMut() + 'a>,
    pub work: Box<dyn FnMut() + 'a>,
}

impl<'a> Contender<'a> {
    pub fn new<T>(name: &str, prepare: impl FnMut() + 'a, mut work: impl FnMut() -> T + 'a) -> Self {
        Contender { name: name.into(), prepare: Box::new(prepare), work: Box::new(move || drop(work())) }
    }
}

/// snapfork's times beside those of the fastest peer.
pub struct Race {
    pub ours: Samples,
    pub peer: Option<(String, Samples)>,
}

/// Runs the contenders in turn, so that a noisy moment falls on all alike. The first is snapfork.
pub fn race(runs: usize, mut contenders: Vec<Contender>) -> Race {
    let mut samples = vec![Samples::default(); contenders.len()];
    for _ in 0..runs {
        for (contender, samples) in contenders.iter_mut().zip(&mut samples) {
            (contender.prepare)();
            samples.time(&mut contender.work);
        }
    }
    let mut results = contenders.into_iter().map(|contender| contender.name).zip(samples);
    let ours = results.next().expect("snapfork runs").1;
    Race { ours, peer: results.min_by(|(_, a), (_, b)| a.median().total_cmp(&b.median())) }
}

pub fn ms(time: f64) -> String {
    format!("{time:.*}", usize::from(time < 100.0))
}

pub fn mb(bytes: u64) -> String {
    format!("{:.1} MB", bytes as f64 / 1e6)
}

pub fn table(title: &str, columns: &[&str]) {
    println!("\n### {title}\n");
    row(columns);
    row(&vec!["---"; columns.len()]);
}

pub fn row<S: AsRef<str>>(cells: &[S]) {
    println!("| {} |", cells.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(" | "));
}

pub fn race_table(title: &str) {
    table(title, &["Job", "snapfork, ms", "p99 or worst", "Fastest peer", "Peer, ms", "Ratio"]);
}

impl Race {
    pub fn report(&self, job: &str) {
        let ours = self.ours.median();
        let peer = self
            .peer
            .as_ref()
            .map(|(name, times)| [name.clone(), ms(times.median()), format!("{:.1}x", times.median() / ours)]);
        row(&[[job.into(), ms(ours), ms(self.ours.p99())], peer.unwrap_or_default()].concat());
    }
}

/// The most memory that a command had resident, in bytes. GNU time measures it, since a child of
/// this process would be charged with this process's own.
pub fn peak_memory(site: &crate::lab::Site, args: &[&str], input: &[u8]) -> u64 {
    let report = site.root.with_file_name("memory");
    let mut command: Command = site.command("time");
    crate::lab::run(command.args(["-f", "%M", "-o"]).arg(&report).args(args), input);
    std::fs::read_to_string(report).unwrap().trim().parse::<u64>().unwrap() * 1024
}
