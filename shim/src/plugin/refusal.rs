//! Tells the user, through Terraform's own error, why there is no provider behind us.

use nix::unistd::Pid;

use super::listener::{self, Listener};
use super::on_demand::OnDemand;
use super::start_error::StartError;
use super::tls::Identity;
use super::{provider, signals};
use crate::base::scratch::Scratch;
use crate::base::{say, variable};
use crate::journal::Journal;
use crate::journal::event::Exit;

/// We complete the handshake and fail the first call. After a failed handshake Terraform would describe the file
/// that it started, which is ours and not the one at fault.
pub fn refuse(reason: &str, terraform: Pid) -> Exit {
    if !super::was_started_by_a_cli() {
        say(reason);
        return Exit::code(1);
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let served = match runtime {
        Ok(runtime) => runtime.block_on(fail_each_call(reason, terraform)),
        Err(error) => Err(StartError::system("start the runtime")(error)),
    };
    served.unwrap_or_else(|_| {
        listener::fail_handshake(reason);
        Exit::code(1)
    })
}

async fn fail_each_call(reason: &str, terraform: Pid) -> Result<Exit, StartError> {
    let orders = signals::watch(terraform).map_err(StartError::system("watch for signals"))?;
    let sockets = Scratch::new().map_err(StartError::system("make a folder for the socket"))?;
    let identity = variable(provider::CLIENT_CERTIFICATE).map(|_| Identity::generate()).transpose()?;
    let listener = Listener::bind(sockets.path(), identity.as_ref())?;
    listener.announce(provider::offered_protocols().into_iter().max().unwrap_or(5));

    let absent = OnDemand::default();
    absent.failed(format!("tfshim: {reason}"));
    let unwritten = Journal::default();
    let service = |notices| absent.service(notices, &unwritten);
    Ok(listener.serve(&unwritten, service, absent.dismissed_or_signalled(orders)).await)
}
