//! Records what the provider uses, and what it is allowed, from a thread of its own.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use journal::Journal;
use journal::event::{Event, Sample};
use os::cgroup::Cgroup;
use os::platform;

use crate::worker;

/// Samples until it is dropped.
pub struct Sampler {
    /// Asks for the count of OOM kills. The sender in it is dropped once that is recorded.
    last_request: mpsc::Sender<mpsc::Sender<()>>,
}

impl Sampler {
    pub fn start(pid: u32, journal: Journal) -> Self {
        let (last_request, requests) = mpsc::channel();
        worker::spawn("sampler", &journal.clone(), move || sample(pid, &journal, &requests));
        Self { last_request }
    }

    /// For a provider that did not end well: records whether the kernel killed anything while it ran.
    pub fn look_for_oom_kills(self) {
        let (done, wait) = mpsc::channel();
        let _ = self.last_request.send(done);
        let _ = wait.recv_timeout(Duration::from_millis(300));
    }
}

fn sample(pid: u32, journal: &Journal, requests: &mpsc::Receiver<mpsc::Sender<()>>) {
    let started = Instant::now();
    let cgroup = Cgroup::own();
    journal.record(Event::Limits(cgroup.limits()));
    let before = cgroup.counters();
    loop {
        match requests.recv_timeout(interval(started.elapsed())) {
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
            Ok(_done) => return journal.record(Event::OomKills { count: cgroup.counters().since(before).oom_kills }),
        }
        if let Some(usage) = platform::usage(pid)
            && usage.rss_bytes > 0
        {
            let throttled = cgroup.counters().since(before).throttled;
            let sample = Sample { cpu: usage.cpu, rss: usage.rss_bytes, shared: usage.shared_bytes, throttled };
            journal.record(Event::Sample(sample));
        }
    }
}

/// Never so rare that a journal that is cut off misses much.
fn interval(age: Duration) -> Duration {
    Duration::from_millis(match age.as_secs() {
        ..2 => 100,
        2..10 => 250,
        10..600 => 1000,
        _ => 5000,
    })
}
