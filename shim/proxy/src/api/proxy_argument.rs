//! The `http_proxy` argument of the AWS providers, which also serves for HTTPS unless `HTTPS_PROXY` is set.
//!
//! We set that variable, so the provider passes its argument over, and we must use it in its place.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use journal::Journal;
use journal::event::Party;
use protocol::address::Address;
use protocol::message::{self, Shapes, Side};
use protocol::{Rpc, framing};

use super::user_proxy::UserProxy;
use crate::relay::observe::{ObserveLayer, Observer};

#[derive(Clone, Default)]
pub struct ProxyArgument(Arc<OnceLock<UserProxy>>);

impl ProxyArgument {
    pub(super) fn get(&self) -> Option<&UserProxy> {
        self.0.get()
    }

    /// Takes the argument from the request that configures the provider, before the provider has all of it.
    pub fn layer(&self, provider: &Address, journal: &Journal) -> Option<ObserveLayer> {
        if !provider.type_name.starts_with("aws") {
            return None;
        }
        let argument = self.clone();
        Some(ObserveLayer::new(Party::Terraform, journal.clone(), move |head| {
            let is_configure = Rpc::at(head.uri.path()) == Rpc::ConfigureProvider;
            Reader { argument: argument.clone(), request: is_configure.then(Vec::new) }
        }))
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
}

fn proxy_in(request: &[u8]) -> Option<UserProxy> {
    let parts = message::parts(Rpc::ConfigureProvider, Side::Request, request, &Shapes::default());
    let config = parts.iter().find(|part| part.label == "config")?;
    UserProxy::parse(config.value["http_proxy"].as_str()?)
}
