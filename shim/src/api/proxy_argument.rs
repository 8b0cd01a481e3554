//! The `http_proxy` argument of the AWS providers, which also serves for HTTPS unless `HTTPS_PROXY` is set.
//!
//! We set that variable, so the provider passes its argument over, and we must use it in its place.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use facts::address::Address;
use facts::event::Party;
use facts::journal::Journal;
use facts::protocol::message::{self, Shapes, Side};
use facts::protocol::{self, framing};
use http::response;
use tower::Layer as _;

use super::user_proxy::UserProxy;
use crate::relay::Relay;
use crate::relay::observe::{Ending, ObserveLayer, Observer};
use crate::relay::probe::Probe;

const CONFIGURE: &str = "ConfigureProvider";

#[derive(Clone, Default)]
pub struct ProxyArgument(Arc<OnceLock<UserProxy>>);

impl ProxyArgument {
    pub(super) fn get(&self) -> Option<&UserProxy> {
        self.0.get()
    }

    /// Takes the argument from the request that configures the provider, before the provider has all of it.
    pub fn read_from(&self, calls: Relay, provider: &Address, journal: &Journal) -> Relay {
        if !provider.type_name.starts_with("aws") {
            return calls;
        }
        let argument = self.clone();
        let layer = ObserveLayer::new(Party::Terraform, journal.clone(), move |head| {
            let is_configure = protocol::rpc_name(head.uri.path()) == CONFIGURE;
            Reader { argument: argument.clone(), request: is_configure.then(Vec::new) }
        });
        Relay::new(layer.layer(calls))
    }
}

struct Reader {
    argument: ProxyArgument,
    /// Absent for any other call.
    request: Option<Vec<u8>>,
}

impl Observer for Reader {
    fn request_data(&mut self, data: &Bytes) {
        let Some(request) = &mut self.request else { return };
        request.extend_from_slice(data);
        let is_whole = framing::messages(request).next().is_some();
        if is_whole && let Some(proxy) = proxy_in(request) {
            let _ = self.argument.0.set(proxy);
        }
    }

    fn response_head(&mut self, _: &response::Parts) {}

    fn response_data(&mut self, _: &Bytes) {}

    fn ended(&mut self, _: Ending, _: &Probe) {}
}

fn proxy_in(request: &[u8]) -> Option<UserProxy> {
    let parts = message::parts(CONFIGURE, Side::Request, request, &Shapes::default());
    let config = parts.iter().find(|part| part.label == "config")?;
    UserProxy::parse(config.value["http_proxy"].as_str()?)
}
