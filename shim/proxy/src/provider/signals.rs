//! What happens to a launch from outside: signals meant for the provider, and the end of Terraform.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use journal::event::KillReason;
use os::exit::Exit;
use os::signal::{Arrivals, Signal, is_ignored, survive};
use tokio::sync::mpsc;
use tokio::time::sleep;

/// A signal to the process group reaches the provider too. Waiting lets it act on that one undisturbed.
const FORWARD_AFTER: Duration = Duration::from_millis(100);
const PARENT_CHECK: Duration = Duration::from_millis(100);

/// A signal that the provider should get. It has a reason if it is our own doing.
pub type Pending = (Signal, Option<KillReason>);

/// Each goes to only one of the clones.
#[derive(Clone)]
pub struct Signals(Arc<tokio::sync::Mutex<mpsc::UnboundedReceiver<Pending>>>);

impl Signals {
    /// From here on no signal but SIGKILL ends the shim. It must outlive the provider, or the reply to a running apply
    /// and the state in it would be lost. A protected provider is spared the signals that ask a job to end, and is
    /// stopped by its CLI alone.
    pub fn watch(terraform: u32, is_protected: bool) -> io::Result<Self> {
        let (sender, pending) = mpsc::unbounded_channel();
        for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT, Signal::SIGABRT] {
            if is_protected && matches!(signal, Signal::SIGTERM | Signal::SIGHUP) {
                survive(signal);
            } else if !is_ignored(signal) {
                tokio::spawn(forward(signal, Arrivals::of(signal)?, sender.clone()));
            }
        }
        tokio::spawn(kill_once_gone(terraform, sender));
        Ok(Self(Arc::new(tokio::sync::Mutex::new(pending))))
    }

    pub async fn next(&self) -> Pending {
        self.0.lock().await.recv().await.unwrap_or((Signal::SIGKILL, None))
    }

    /// With no process to pass signals to, we do as a provider would: ignore Ctrl-C, and die of the others.
    pub async fn until_fatal(&self) -> Exit {
        loop {
            let (signal, _) = self.next().await;
            if signal != Signal::SIGINT {
                return Exit::signal(signal);
            }
        }
    }
}

async fn forward(signal: Signal, mut arrivals: Arrivals, sender: mpsc::UnboundedSender<Pending>) {
    while arrivals.next().await.is_some() {
        tracing::debug!(%signal, "got a signal");
        sleep(FORWARD_AFTER).await;
        let _ = sender.send((signal, None));
    }
}

/// Asked for rather than tied: Linux ties a child to a thread, and Go's threads come and go.
async fn kill_once_gone(terraform: u32, sender: mpsc::UnboundedSender<Pending>) {
    loop {
        // Said again and again, since the launch can outlive the provider that took the first.
        if os::process::parent_id() != terraform {
            tracing::debug!(terraform, "the CLI is gone");
            let _ = sender.send((Signal::SIGKILL, Some(KillReason::TerraformGone)));
        }
        sleep(PARENT_CHECK).await;
    }
}

/// A Go program lives through these, so the process that Terraform takes for one must too.
pub fn survive_what_go_ignores() {
    use Signal::{SIGALRM, SIGIO, SIGPROF, SIGUSR1, SIGUSR2, SIGVTALRM, SIGXCPU};
    for signal in [SIGUSR1, SIGUSR2, SIGALRM, SIGVTALRM, SIGPROF, SIGIO, SIGXCPU] {
        survive(signal);
    }
}
