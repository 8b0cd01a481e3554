//! The line with which a go-plugin server tells its client where to connect.

use std::fmt;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD_NO_PAD;

/// go-plugin reads no longer line.
pub const LONGEST_LINE: usize = 64 * 1024;
/// go-plugin ignores a shorter certificate field, which older servers used for something else.
const SHORTEST_CERTIFICATE: usize = 51;

#[derive(Clone, Debug, PartialEq)]
pub struct Handshake {
    pub protocol: u32,
    pub endpoint: Endpoint,
    /// False for the net/rpc of protocol 4.
    pub grpc: bool,
    /// In DER. Absent when TLS is off.
    pub certificate: Option<Vec<u8>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Endpoint {
    Unix(String),
    Tcp(String),
}

impl Handshake {
    pub fn parse(line: &str) -> Option<Self> {
        let fields: Vec<_> = line.trim().split('|').collect();
        let ["1", protocol, network, address, ref optional @ ..] = fields[..] else { return None };
        let endpoint = match network {
            "unix" => Endpoint::Unix(address.to_owned()),
            "tcp" => Endpoint::Tcp(address.to_owned()),
            _ => return None,
        };
        let certificate = optional.get(1).filter(|field| field.len() >= SHORTEST_CERTIFICATE);
        Some(Self {
            protocol: protocol.parse().ok()?,
            endpoint,
            grpc: optional.first() == Some(&"grpc"),
            certificate: certificate.map(|field| STANDARD_NO_PAD.decode(field)).transpose().ok()?,
        })
    }
}

impl fmt::Display for Handshake {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (network, address) = match &self.endpoint {
            Endpoint::Unix(path) => ("unix", path),
            Endpoint::Tcp(address) => ("tcp", address),
        };
        let transport = if self.grpc { "grpc" } else { "netrpc" };
        let certificate = STANDARD_NO_PAD.encode(self.certificate.as_deref().unwrap_or_default());
        write!(f, "1|{}|{network}|{address}|{transport}|{certificate}", self.protocol)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use text::lines::Lines;
    use text::testing::{cuts, pieces, seeded};

    use super::*;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_line_reads_back_however_it_arrives(
            protocol: u32,
            path in "[^|\n]{0,40}",
            grpc: bool,
            certificate in prop::option::of(prop::collection::vec(any::<u8>(), 40..600)),
            cuts in cuts(),
        ) {
            let handshake = Handshake { protocol, endpoint: Endpoint::Unix(path), grpc, certificate };
            let mut lines = Lines::new(LONGEST_LINE);
            let mut read = Vec::new();
            for piece in pieces(format!("{handshake}\r\n").as_bytes(), &cuts) {
                lines.feed(piece, |line| read.push(Handshake::parse(&String::from_utf8_lossy(line))));
            }
            prop_assert_eq!(read, [Some(handshake)]);
        }
    }

    #[test]
    fn other_output_is_no_handshake() {
        for line in ["", "hello", "1|5|unix", "2|5|unix|/s|grpc|", "1|five|unix|/s", "1|5|pipe|/s", "a|b|c|d"] {
            assert_eq!(Handshake::parse(line), None, "{line}");
        }
        assert!(!Handshake::parse("1|4|unix|/s").unwrap().grpc);
    }
}
