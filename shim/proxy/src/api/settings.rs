//! The user's options for the proxy.

#[derive(Clone, Debug, Default)]
pub struct ApiSettings {
    /// Host names, with or without a port, and the addresses to use for them.
    pub connect_to: Vec<(String, String)>,
    /// Patterns of the hosts that are not to be intercepted.
    pub tunnelled: Vec<String>,
}
