//! The signals that ask a search to stop.

use std::io;
use std::task::Poll;

use os::signal::{self, Arrivals, Signal};

pub struct Interrupts(Vec<(Signal, Arrivals)>);

impl Interrupts {
    /// Needs a runtime.
    pub fn watch() -> io::Result<Self> {
        let heeded =
            [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP].into_iter().filter(|&it| !signal::is_ignored(it));
        heeded.map(|signal| Ok((signal, Arrivals::of(signal)?))).collect::<io::Result<_>>().map(Self)
    }

    /// One that came while nobody was waiting is not lost.
    pub async fn next(&mut self) -> Signal {
        std::future::poll_fn(|context| {
            for (signal, arrivals) in &mut self.0 {
                if std::pin::pin!(arrivals.next()).poll(context).is_ready() {
                    return Poll::Ready(*signal);
                }
            }
            Poll::Pending
        })
        .await
    }
}
