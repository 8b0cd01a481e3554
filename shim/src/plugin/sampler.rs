//! Records what the provider uses, and what it is allowed, from a thread of its own.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use facts::event::{Event, Sample};
use facts::journal::Journal;
use os::cgroup::Cgroup;
use os::{platform, threads};

/// Samples until it is dropped.
pub struct Sampler {
    finish: mpsc::Sender<mpsc::Sender<()>>,
}

impl Sampler {
    pub fn start(pid: u32, journal: Journal) -> Self {
        let (finish, finished) = mpsc::channel::<mpsc::Sender<()>>();
        let _ = threads::spawn("sampler", move || {
            let (started, cgroup) = (Instant::now(), Cgroup::own());
            journal.record(Event::Limits(cgroup.limits()));
            let before = cgroup.counters();
            let _done = loop {
                match finished.recv_timeout(interval(started.elapsed())) {
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return,
                    Ok(done) => break done,
                }
                if let Some(usage) = platform::usage(pid).filter(|usage| usage.rss_bytes > 0) {
                    let throttled = cgroup.counters().since(before).throttled;
                    journal.record(Event::Sample(Sample {
                        cpu: usage.cpu,
                        rss: usage.rss_bytes,
                        shared: usage.shared_bytes,
                        throttled,
                    }));
                }
            };
            journal.record(Event::OomKills { count: cgroup.counters().since(before).oom_kills });
        });
        Self { finish }
    }

    /// For a provider that did not end well: records whether the kernel killed anything while it ran.
    pub fn look_for_oom_kills(self) {
        let (done, wait) = mpsc::channel();
        let _ = self.finish.send(done);
        let _ = wait.recv_timeout(Duration::from_millis(300));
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
