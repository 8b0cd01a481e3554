//! The entries of `NO_PROXY`, as Go reads them. Rust's HTTP crates differ on a leading dot and on ports.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::relay::Target;

/// Whether this one entry keeps the target from a proxy.
pub fn exempts(entry: &str, target: &Target) -> bool {
    let entry = entry.trim().to_lowercase();
    if entry == "*" {
        return true;
    }
    let target_address = target.host.parse::<IpAddr>().ok();
    if let Ok(network) = entry.parse::<IpNet>() {
        return target_address.is_some_and(|address| network.contains(&address));
    }
    let (host, port) = split_port(&entry);
    if port.is_some_and(|port| port != target.port) {
        return false;
    }
    if target_address.is_some() {
        return host.parse().ok() == target_address;
    }
    // With a dot in front, an entry stands for the names below a domain and not for the domain itself.
    match host.strip_prefix("*.").or(host.strip_prefix('.')) {
        Some(domain) => target.host.ends_with(&format!(".{domain}")),
        None => !host.is_empty() && (target.host == host || target.host.ends_with(&format!(".{host}"))),
    }
}

fn split_port(entry: &str) -> (&str, Option<u16>) {
    if entry.parse::<IpAddr>().is_err()
        && let Some((host, port)) = entry.rsplit_once(':')
        && let Ok(port) = port.parse()
    {
        return (host.trim_matches(['[', ']']), Some(port));
    }
    (entry, None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_mean_what_they_mean_to_go() {
        for (entry, host, is_exempt) in [
            ("corp.test", "corp.test", true),
            ("Corp.test", "a.corp.test", true),
            ("corp.test", "acorp.test", false),
            (".corp.test", "corp.test", false),
            ("*.corp.test", "corp.test", false),
            ("*.corp.test", "a.corp.test", true),
            ("corp.test:443", "corp.test", true),
            ("corp.test:80", "corp.test", false),
            ("10.0.0.0/8", "10.1.2.3", true),
            ("2.3", "10.1.2.3", false),
            ("[fd00::1]:443", "fd00::1", true),
            ("fd00::1", "fd00:0::1", true),
            ("*", "any.test", true),
            ("", "any.test.", false),
        ] {
            assert_eq!(exempts(entry, &Target { host: host.into(), port: 443 }), is_exempt, "{entry} and {host}");
        }
    }
}
