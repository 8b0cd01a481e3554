//! The proxies that the provider's environment names.

use std::net::{IpAddr, SocketAddr};

use os::environment::text_variable;

use crate::api::UserProxy;
use crate::relay::Target;

const VARIABLES: [&str; 6] = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"];

pub struct Proxies(Vec<Target>);

impl Proxies {
    pub fn from_environment() -> Self {
        let proxies = VARIABLES.into_iter().filter_map(|name| UserProxy::parse(&text_variable(name)?));
        Self(proxies.filter_map(|proxy| UserProxy::target_of(&proxy.uri)).collect())
    }

    /// No name is ever looked up. So a proxy that has one is known by its port, unless APIs use that too.
    pub fn include(&self, peer: SocketAddr) -> bool {
        let has_host = |proxy: &Target| match proxy.host.parse::<IpAddr>() {
            Ok(address) => address == peer.ip(),
            Err(_) => ![80, 443].contains(&proxy.port),
        };
        self.0.iter().any(|proxy| proxy.port == peer.port() && has_host(proxy))
    }
}
