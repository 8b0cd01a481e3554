//! The part of a provider's environment that its answers may depend on. docs/reference/fast.md describes it.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::process::Command;

use journal::masking;
use text::token::TokenKey;

use crate::variables;

/// Credentials, and where they are kept. They change from job to job. A schema can make an argument optional if one is
/// set, but cannot well depend on its value.
const ROTATING: &str = "ACTIONS_ID_TOKEN_REQUEST_TOKEN ACTIONS_ID_TOKEN_REQUEST_URL ACTIONS_RUNTIME_TOKEN \
    ARM_CLIENT_SECRET ARM_OIDC_TOKEN AWS_ACCESS_KEY_ID AWS_CONTAINER_AUTHORIZATION_TOKEN \
    AWS_CONTAINER_CREDENTIALS_RELATIVE_URI AWS_CREDENTIAL_EXPIRATION AWS_ROLE_SESSION_NAME AWS_SECRET_ACCESS_KEY \
    AWS_SECURITY_TOKEN AWS_SESSION_EXPIRATION AWS_SESSION_TOKEN BITBUCKET_STEP_OIDC_TOKEN BUILDKITE_AGENT_ACCESS_TOKEN \
    BUILDKITE_AGENT_JOB_API_TOKEN CIRCLE_OIDC_TOKEN CIRCLE_OIDC_TOKEN_V2 CI_DEPENDENCY_PROXY_PASSWORD CI_JOB_TOKEN \
    CI_REGISTRY_PASSWORD CLOUDFLARE_API_TOKEN CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE GH_TOKEN GITHUB_TOKEN GITLAB_TOKEN \
    GOOGLE_APPLICATION_CREDENTIALS GOOGLE_CREDENTIALS GOOGLE_GHA_CREDS_PATH GOOGLE_OAUTH_ACCESS_TOKEN KUBE_TOKEN \
    SYSTEM_ACCESSTOKEN TFE_TOKEN VAULT_TOKEN HOME";

pub struct Environment {
    /// Each variable that may matter, with its value or what stands for that.
    pub settings: String,
    /// The values that are no part of the settings.
    pub rotating: String,
}

#[derive(Debug, PartialEq)]
enum VariableRole {
    Setting,
    Rotating,
    Incidental,
}

impl Environment {
    /// A secret counts by its token, so that a copy of the cache cannot be used to test a guess at it.
    pub fn of(command: &Command, key: &TokenKey) -> Self {
        let variables = os::spawn::environment_of(command);
        // Terraform lists these in no fixed order.
        let offered = variables.get(OsStr::new("PLUGIN_PROTOCOL_VERSIONS")).cloned().unwrap_or_default();
        let offered: BTreeSet<_> = offered.to_string_lossy().split(',').map(String::from).collect();

        let mut environment = Self { settings: format!("{offered:?}"), rotating: String::new() };
        for (name, value) in variables {
            let [name_text, value_text] = [&name, &value].map(|it| it.to_string_lossy());
            match role(&name_text, &value_text) {
                VariableRole::Setting
                    if masking::is_named_like_a_credential(&name_text) || name_text.starts_with("TF_VAR_") =>
                {
                    environment.settings += &format!(" {name:?}={}", key.token(value.as_encoded_bytes()));
                }
                VariableRole::Setting => environment.settings += &format!(" {name:?}={value:?}"),
                VariableRole::Rotating => {
                    environment.settings += &format!(" {name:?}");
                    environment.rotating += &format!(" {name:?}={value:?}");
                }
                VariableRole::Incidental => {}
            }
        }
        environment
    }
}

fn role(name: &str, value: &str) -> VariableRole {
    if variables::is_incidental(name) {
        VariableRole::Incidental
    } else if ROTATING.split_whitespace().any(|known| known == name) && !value.is_empty() {
        VariableRole::Rotating
    } else {
        VariableRole::Setting
    }
}

#[cfg(test)]
mod tests {
    use super::VariableRole::*;
    use super::*;

    #[test]
    fn only_an_exact_name_is_left_out() {
        for (name, expected) in
            [("GITHUB_SHA", Incidental), ("BASE_BRANCH_NAME", Incidental), ("VAULT_TOKEN", Rotating)]
        {
            assert_eq!(role(name, "a"), expected, "{name}");
            for look_alike in [format!("{name}_URL"), format!("MY_{name}"), name.to_lowercase()] {
                assert_eq!(role(&look_alike, "a"), Setting, "{look_alike}");
            }
        }
        for name in ["BASE_URL", "GITHUB_OWNER", "CI_API_V4_URL", "SYSTEM_MODE", "SCHEMA_KEY", "TF_VAR_a", "WORKSPACE"]
        {
            assert_eq!(role(name, "a"), Setting, "{name}");
        }
        assert_eq!(role("VAULT_TOKEN", ""), Setting);
    }
}
