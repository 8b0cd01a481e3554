//! A provider's source address, such as `registry.terraform.io/hashicorp/local`.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::cli::Cli;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Address {
    host: String,
    namespace: String,
    pub type_name: String,
}

impl Address {
    /// Reads `TYPE`, `NAMESPACE/TYPE` or `HOST/NAMESPACE/TYPE`, and fills in what the CLI would.
    pub fn parse(text: &str, cli: Cli) -> Option<Self> {
        let text = text.trim().to_lowercase();
        let parts: Vec<_> = text.split('/').collect();
        // Each part becomes the name of a folder.
        let plain = |part: &&str| {
            part.starts_with(char::is_alphanumeric) && part.chars().all(|c| c.is_alphanumeric() || "-_.:".contains(c))
        };
        let (host, namespace, type_name) = match parts[..] {
            _ if !parts.iter().all(plain) => return None,
            [type_name] => (cli.default_registry(), "hashicorp", type_name),
            [namespace, type_name] => (cli.default_registry(), namespace, type_name),
            [host, namespace, type_name] => (host, namespace, type_name),
            _ => return None,
        };
        Some(Self { host: host.into(), namespace: namespace.into(), type_name: type_name.into() })
    }

    /// Whether `short` is this address or its last parts.
    pub fn is_meant_by(&self, short: &str) -> bool {
        format!("/{self}").ends_with(&format!("/{}", short.trim().to_lowercase()))
    }

    pub fn is_hosted_for(&self, cli: Cli) -> bool {
        self.host == cli.default_registry()
    }

    /// The same namespace and type at a CLI's own registry.
    pub fn hosted_for(&self, cli: Cli) -> Self {
        Self { host: cli.default_registry().to_owned(), ..self.clone() }
    }

    pub fn folder(&self) -> PathBuf {
        [&self.host, &self.namespace, &self.type_name].iter().collect()
    }

    /// What the name of the provider's program starts with.
    pub fn program_name(&self) -> String {
        format!("terraform-provider-{}", self.type_name)
    }
}

/// The type in a program's name, such as `aws` in `terraform-provider-aws_v6.46.0`.
pub fn type_of_program(name: &str) -> Option<&str> {
    name.strip_prefix("terraform-provider-")?.split(['_', '.']).next()
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}/{}", self.host, self.namespace, self.type_name)
    }
}
