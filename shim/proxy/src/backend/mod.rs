//! What answers a call: a live provider, a cache in front of one, a recording, or a refusal.

mod cache;
mod live;
mod nearest_request;
mod on_demand;
mod player;
mod refusal;
pub mod script;

pub(crate) use cache::CachedProvider;
pub use cache::{CacheSettings, CacheStore, Trimming};
pub(crate) use live::LiveProvider;
use os::exit::Exit;
pub(crate) use player::Player;
pub(crate) use refusal::Refusal;

use crate::provider::StartError;
use crate::relay::{Notices, Relay};

pub(crate) trait Backend {
    /// Gets ready to answer, and gives the version of the plugin protocol to tell Terraform.
    async fn start(&mut self) -> Result<u32, StartError>;

    /// Gives the service for one connection from Terraform. `notices` can end that connection.
    fn connect(&self, notices: Notices) -> Relay;

    /// Runs until the launch is over, and gives the exit status that Terraform is to see.
    async fn wait_for_end(&self) -> Exit;
}
