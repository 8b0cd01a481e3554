//! The two programs that start providers.

use std::path::Path;

use os::files;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cli {
    Terraform,
    Tofu,
}

impl Cli {
    pub const ALL: [Self; 2] = [Self::Terraform, Self::Tofu];

    /// Recognises `terraform` and `tofu`, also with the version that managers such as Atlantis add to the name.
    pub fn named(program: &Path) -> Option<Self> {
        Self::ALL.into_iter().find(|cli| {
            files::name(program).strip_prefix(cli.program()).is_some_and(|rest| {
                let version = rest.trim_start_matches(['-', '_', 'v']);
                rest.is_empty() || version.starts_with(|first: char| first.is_ascii_digit())
            })
        })
    }

    pub fn program(self) -> &'static str {
        match self {
            Self::Terraform => "terraform",
            Self::Tofu => "tofu",
        }
    }

    pub fn default_registry(self) -> &'static str {
        match self {
            Self::Terraform => "registry.terraform.io",
            Self::Tofu => "registry.opentofu.org",
        }
    }
}
