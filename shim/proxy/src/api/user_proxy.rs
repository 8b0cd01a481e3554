//! A proxy that the user has set for the provider, and that our own must hand requests on to.

use base64::Engine as _;
use http::{HeaderValue, Uri};
use url::Url;

use crate::relay::Target;

#[derive(Clone)]
pub struct UserProxy {
    /// With no credentials in it.
    pub uri: Uri,
    pub user_and_password: Option<(String, String)>,
}

impl UserProxy {
    /// As in Go, the scheme may be left out, and the credentials end at the last `@`.
    pub fn parse(text: &str) -> Option<Self> {
        let with_scheme = Url::parse(text).ok().filter(Url::has_host);
        let url = with_scheme.or_else(|| Url::parse(&format!("http://{text}")).ok())?;
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        let uri = format!("{}://{}{port}", url.scheme(), url.host_str()?).parse().ok()?;

        let decode = |text: &str| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
        let has_credentials = !url.username().is_empty() || url.password().is_some();
        let credentials = (decode(url.username()), decode(url.password().unwrap_or_default()));
        Some(Self { uri, user_and_password: has_credentials.then_some(credentials) })
    }

    pub fn target_of(proxy: &Uri) -> Option<Target> {
        let default_port = match proxy.scheme_str() {
            Some("https") => 443,
            Some("http") => 80,
            _ => 1080,
        };
        Target::of(proxy, default_port)
    }

    pub fn is_socks(&self) -> bool {
        self.uri.scheme_str().is_some_and(|scheme| scheme.starts_with("socks"))
    }

    /// The value of `Proxy-Authorization`.
    pub fn authorization(&self) -> Option<HeaderValue> {
        let (user, password) = self.user_and_password.as_ref()?;
        basic_credentials(user, password).try_into().ok()
    }
}

pub fn basic_credentials(user: &str, password: &str) -> String {
    format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(format!("{user}:{password}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_may_hold_an_at_sign_and_the_scheme_may_be_missing() {
        for text in ["http://me:p@ss@proxy.test:3128", "me:p@ss@proxy.test:3128", "http://me:p%40ss@proxy.test:3128/"] {
            let proxy = UserProxy::parse(text).unwrap();
            assert_eq!(proxy.uri, "http://proxy.test:3128/");
            assert_eq!(proxy.user_and_password, Some(("me".into(), "p@ss".into())));
        }
        assert!(UserProxy::parse("").is_none());
    }
}
