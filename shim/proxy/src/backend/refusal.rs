//! Tells the user, through Terraform's own error, why there is no provider behind us.
//!
//! We complete the handshake and fail the first call. After a failed handshake Terraform would describe the file that
//! it started, which is ours and not the one at fault.

use journal::Journal;
use os::exit::Exit;

use super::Backend;
use super::on_demand::OnDemand;
use crate::provider::signals::Signals;
use crate::provider::{self, StartError};
use crate::relay::{Notices, Relay};

pub struct Refusal {
    absent_provider: OnDemand,
    signals: Signals,
}

impl Refusal {
    pub fn new(reason: &str, signals: Signals) -> Self {
        let absent_provider = OnDemand::default();
        absent_provider.failed(format!("tfshim: {reason}"));
        Self { absent_provider, signals }
    }
}

impl Backend for Refusal {
    async fn start(&mut self) -> Result<u32, StartError> {
        Ok(provider::offered_protocols().into_iter().max().unwrap_or(5))
    }

    fn connect(&self, notices: Notices) -> Relay {
        self.absent_provider.service(notices, &Journal::default())
    }

    async fn wait_for_end(&self) -> Exit {
        self.absent_provider.shut_down_or_signalled(&self.signals).await
    }
}
