//! What happens to a launch from outside: signals meant for the provider, and the end of Terraform.

use std::io;
use std::time::Duration;

use facts::event::KillReason;
use os::exit::Exit;
use os::signal::{Arrivals, Signal, is_ignored, survive};
use tokio::sync::mpsc;
use tokio::time::sleep;

/// A signal to the process group reaches the provider too. Waiting lets it act on that one undisturbed.
const FORWARD_AFTER: Duration = Duration::from_millis(100);
const PARENT_CHECK: Duration = Duration::from_millis(100);

/// Signals that the provider should get.
pub type Orders = mpsc::UnboundedReceiver<(Signal, Option<KillReason>)>;

/// From here on no signal but SIGKILL ends the shim. It must outlive the provider, or the reply to a running apply
/// and the state in it would be lost.
pub fn watch(terraform: u32) -> io::Result<Orders> {
    let (send, orders) = mpsc::unbounded_channel();
    for caught in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT, Signal::SIGABRT] {
        if is_ignored(caught) {
            continue;
        }
        let (mut arrivals, send) = (Arrivals::of(caught)?, send.clone());
        tokio::spawn(async move {
            while arrivals.next().await.is_some() {
                sleep(FORWARD_AFTER).await;
                let _ = send.send((caught, None));
            }
        });
    }
    // Asked for rather than tied: Linux ties a child to a thread, and Go's threads come and go.
    tokio::spawn(async move {
        while os::process::parent_id() == terraform {
            sleep(PARENT_CHECK).await;
        }
        let _ = send.send((Signal::SIGKILL, Some(KillReason::TerraformGone)));
    });
    Ok(orders)
}

/// With no process to pass signals to, we do as a provider would: ignore Ctrl-C, and die of the others.
pub async fn fatal_order(orders: &mut Orders) -> Exit {
    loop {
        match orders.recv().await {
            Some((Signal::SIGINT, _)) => {}
            Some((signal, _)) => return Exit::signal(signal),
            None => return Exit::signal(Signal::SIGKILL),
        }
    }
}

/// A Go program lives through these, so the process that Terraform takes for one must too.
pub fn survive_what_go_ignores() {
    use Signal::{SIGALRM, SIGIO, SIGPROF, SIGUSR1, SIGUSR2, SIGVTALRM, SIGXCPU};
    for signal in [SIGUSR1, SIGUSR2, SIGALRM, SIGVTALRM, SIGPROF, SIGIO, SIGXCPU] {
        survive(signal);
    }
}
