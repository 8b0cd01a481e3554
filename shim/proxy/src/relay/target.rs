//! The server that a provider asked for. It travels with each API request, so that a layer can choose by it.

#[derive(Clone, Debug)]
pub struct Target {
    /// An IPv6 address has no brackets here.
    pub host: String,
    pub port: u16,
}

impl Target {
    pub fn of(uri: &http::Uri, default_port: u16) -> Option<Self> {
        let host = uri.host()?.trim_matches(['[', ']']).to_lowercase();
        Some(Self { host, port: uri.port_u16().unwrap_or(default_port) })
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        if self.host.contains(':') {
            write!(f, "[{}]:{}", self.host, self.port)
        } else {
            write!(f, "{}:{}", self.host, self.port)
        }
    }
}
