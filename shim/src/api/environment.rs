//! The variables that send a provider through the proxy and make it trust the proxy's certificates.

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use base64::Engine as _;
use hyper_util::client::proxy::matcher::Matcher;

use crate::base::{files, variable};
use crate::session::settings::ApiSettings;

/// Link-local addresses, and the other names of the clouds' metadata services. They hand out credentials.
const NEVER_PROXIED: [&str; 6] =
    ["169.254.0.0/16", "169.254.169.254", "fe80::/10", "fd00:ec2::/32", "100.100.100.200", "metadata.google.internal"];

pub type Read<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Go looks at the name in capitals first.
pub fn either_case(read: Read, name: &str) -> String {
    read(name).or_else(|| read(&name.to_lowercase())).unwrap_or_default()
}

pub fn credentials(password: &str) -> String {
    format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(format!("tfshim:{password}")))
}

pub fn proxy_variables(proxy: SocketAddr, password: &str, settings: &ApiSettings, read: Read) -> Vec<(String, String)> {
    // A host that has a stand-in must come to us, which is then still not the user's proxy.
    let hides_stand_in = |entry: &str| {
        let matcher = Matcher::builder().all("http://unused").no(entry).build();
        let mut hosts = settings.connect_to.iter().filter_map(|(host, _)| format!("https://{host}").parse().ok());
        hosts.any(|host| matcher.intercept(&host).is_none())
    };
    let users = either_case(read, "NO_PROXY");
    let direct = users.split(',').map(str::trim).filter(|entry| !entry.is_empty() && !hides_stand_in(entry));
    let (url, direct) =
        (format!("http://tfshim:{password}@{proxy}"), direct.chain(NEVER_PROXIED).collect::<Vec<_>>().join(","));
    let variables = [("HTTPS_PROXY", &url), ("HTTP_PROXY", &url), ("NO_PROXY", &direct)].into_iter();
    variables
        .flat_map(|(name, value)| [(name.to_owned(), value.clone()), (name.to_lowercase(), value.clone())])
        .collect()
}

/// Adds our authority to each bundle of roots that the provider reads, or a program that it starts for credentials.
pub fn write_bundles(folder: &Path, system: &str, authority: &str) -> io::Result<Vec<(&'static str, PathBuf)>> {
    let write = |name: &str, roots: &str| {
        let path = folder.join(format!("{name}.pem"));
        files::replace(&path, format!("{roots}\n{authority}").as_bytes()).map(|()| path)
    };
    let general = write("roots", system)?;
    let mut bundles = vec![("SSL_CERT_FILE", general.clone())];
    for name in ["AWS_CA_BUNDLE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"] {
        match variable(name).map(|path| files::read_text(Path::new(&path))) {
            Some(Ok(own)) => bundles.push((name, write(name, &own)?)),
            None if name != "AWS_CA_BUNDLE" => bundles.push((name, general.clone())),
            // A bundle that cannot be read is the provider's to complain about.
            _ => {}
        }
    }
    Ok(bundles)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_exceptions_stay_and_link_local_hosts_join_them() {
        let settings =
            ApiSettings { connect_to: vec![("api.moved.test".into(), "127.0.0.1:1".into())], ..ApiSettings::default() };
        let read = |name: &str| (name == "no_proxy").then(|| "corp.test, .moved.test".to_owned());
        let variables = proxy_variables("127.0.0.1:9".parse().unwrap(), "pw", &settings, &read);
        let direct = &variables.iter().find(|(name, _)| name == "NO_PROXY").unwrap().1;
        let matcher = Matcher::builder().all("http://proxy").no(direct).build();
        let proxied = |host: &str| matcher.intercept(&format!("http://{host}").parse().unwrap()).is_some();
        assert!(
            !["a.corp.test", "169.254.169.254", "169.254.170.2", "[fe80::1]", "[fd00:ec2::254]"]
                .into_iter()
                .any(proxied)
        );
        assert!(proxied("api.moved.test") && proxied("example.test"));
    }
}
