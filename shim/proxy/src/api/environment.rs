//! The variables that send a provider through the proxy and make it trust the proxy's certificates.
#![expect(clippy::disallowed_methods, reason = "the provider has not started, and no call can go on without it")]

use std::io;
use std::path::{Path, PathBuf};

use os::environment::variable;
use os::files;

use super::{ApiSettings, no_proxy};
use crate::relay::Target;

/// Link-local addresses, and the other names of the clouds' metadata services. They hand out credentials.
const NEVER_PROXIED: [&str; 6] =
    ["169.254.0.0/16", "169.254.169.254", "fe80::/10", "fd00:ec2::/32", "100.100.100.200", "metadata.google.internal"];

pub type Read<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Go looks at the name in capitals first.
pub fn either_case(read: Read, name: &str) -> String {
    read(name).or_else(|| read(&name.to_lowercase())).unwrap_or_default()
}

/// The entries of the user's `NO_PROXY`.
pub struct Exemptions {
    pub passed_on: Vec<String>,
    /// These cover a host that has a stand-in, whose requests must come to us.
    pub withheld: Vec<String>,
}

impl Exemptions {
    pub fn read(settings: &ApiSettings, read: Read) -> Self {
        let hosts = settings.connect_to.iter().filter_map(|(host, _)| format!("any://{host}").parse().ok());
        let replaced: Vec<_> = hosts.flat_map(|uri| [Target::of(&uri, 443), Target::of(&uri, 80)]).flatten().collect();
        let users = either_case(read, "NO_PROXY");
        let entries = users.split(',').map(str::trim).filter(|entry| !entry.is_empty()).map(String::from);
        let (withheld, passed_on) =
            entries.partition(|entry| replaced.iter().any(|target| no_proxy::exempts(entry, target)));
        Self { passed_on, withheld }
    }
}

/// The `NO_PROXY` that the provider gets.
pub fn direct_hosts(settings: &ApiSettings, read: Read) -> String {
    let mut exempt = Exemptions::read(settings, read).passed_on;
    exempt.push(never_proxied());
    exempt.join(",")
}

pub fn never_proxied() -> String {
    NEVER_PROXIED.join(",")
}

pub fn proxy_variables(url: &str, direct_hosts: &str) -> Vec<(String, String)> {
    let mut variables = Vec::new();
    for (name, value) in [("HTTPS_PROXY", url), ("HTTP_PROXY", url), ("NO_PROXY", direct_hosts)] {
        variables.push((name.to_owned(), value.to_owned()));
        variables.push((name.to_lowercase(), value.to_owned()));
    }
    variables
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
        let direct = direct_hosts(&settings, &read);
        let proxied = |host: &str| {
            let target = Target::of(&format!("http://{host}").parse().unwrap(), 80).unwrap();
            !direct.split(',').any(|entry| no_proxy::exempts(entry, &target))
        };
        assert!(
            !["a.corp.test", "169.254.169.254", "169.254.170.2", "[fe80::1]", "[fd00:ec2::254]"]
                .into_iter()
                .any(proxied)
        );
        assert!(proxied("api.moved.test") && proxied("example.test"));
    }
}
