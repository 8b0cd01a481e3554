//! Tells the user, through Terraform's own error, why there is no provider behind us.

use facts::journal::Journal;
use os::environment::variable;
use os::exit::Exit;
use os::scratch::Scratch;
use os::threads;

use super::listener::{self, Listener};
use super::on_demand::OnDemand;
use super::start_error::StartError;
use super::tls::Identity;
use super::{provider, signals};
use crate::messages::say;

/// We complete the handshake and fail the first call. After a failed handshake Terraform would describe the file
/// that it started, which is ours and not the one at fault.
pub fn refuse(reason: &str, terraform: u32) -> Exit {
    if !super::was_started_by_a_cli() {
        say(reason);
        return Exit::code(1);
    }
    let runtime = threads::runtime();
    let served = match runtime {
        Ok(runtime) => runtime.block_on(fail_each_call(reason, terraform)),
        Err(error) => Err(StartError::system("start the runtime")(error)),
    };
    served.unwrap_or_else(|_| {
        listener::fail_handshake(reason);
        Exit::code(1)
    })
}

async fn fail_each_call(reason: &str, terraform: u32) -> Result<Exit, StartError> {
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
