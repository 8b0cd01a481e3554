//! The part of a provider's environment that its answers may depend on. docs/fast.md describes it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::process::Command;

use wildmatch::WildMatch;

const OF_THIS_RUN: &str = "TFSHIM_* _TFSHIM_* PLUGIN_CLIENT_CERT PLUGIN_UNIX_SOCKET_DIR TRACEPARENT TRACESTATE OTEL_*";
const FOR_THE_CLI: &str = "TF_VAR_* TF_CLI_* TF_DATA_DIR TF_PLUGIN_CACHE_* TF_WORKSPACE TF_INPUT TF_IN_AUTOMATION \
    TF_LOG* TF_TEMP_LOG_PATH TF_TOKEN_* TF_HTTP_* TG_* TERRAGRUNT_*";
/// A schema can make an argument optional if such a variable is set. It cannot well depend on its value.
const CREDENTIALS: &str = "*TOKEN* *SECRET* *PASSWORD* *PASSWD* *CREDENTIAL* *_KEY *_KEY_ID *_APIKEY *_JWT *_EXPIRATION \
    *_SESSION_NAME *_PROXY *_proxy";
const OF_THE_SHELL: &str = "_ SHLVL PWD OLDPWD HOME PATH TMPDIR TMP TEMP HOSTNAME USER LOGNAME SHELL TERM TERM_* COLUMNS \
    LINES SSH_AUTH_SOCK SSH_AGENT_PID SSH_CLIENT SSH_CONNECTION SSH_TTY TMUX* WINDOWID XDG_* DBUS_* INVOCATION_ID \
    JOURNAL_STREAM SYSTEMD_* *_SERVICE_HOST *_SERVICE_PORT* *_PORT_*_TCP*";
const OF_A_CI_JOB: &str = "CI CI_* GITLAB_USER_* GITHUB_* RUNNER_* ACTIONS_* Image* BUILDKITE_* CIRCLE_* BITBUCKET_* \
    CODEBUILD_* DRONE_* BUILD_* JOB_* RUN_*_URL RUN_DISPLAY_URL JENKINS_* HUDSON_* EXECUTOR_NUMBER NODE_NAME NODE_LABELS \
    STAGE_NAME BRANCH_NAME CHANGE_* GIT_* AGENT_* SYSTEM_* PIPELINE_* WORKSPACE WORKSPACE_TMP ATLANTIS_* BASE_* HEAD_* \
    PULL_* PROJECT_NAME DIR REPO_REL_DIR PLANFILE SHOWFILE POLICYCHECKFILE COMMAND_NAME COMMENT_ARGS USER_NAME";
/// Providers read these, though CI systems have others that begin alike.
const FOR_A_PROVIDER: &str = "GITHUB_OWNER GITHUB_ORGANIZATION GITHUB_BASE_URL GITHUB_APP_* BITBUCKET_USERNAME \
    BUILDKITE_ORGANIZATION* DRONE_SERVER JENKINS_URL JENKINS_USERNAME";

pub struct Environment {
    /// Each variable that may matter, with its value. Of a credential it has only whether it is set.
    pub settings: String,
    pub credentials: String,
}

#[derive(Debug, PartialEq)]
enum Role {
    Setting,
    Credential,
    Unrelated,
}

impl Environment {
    pub fn of(command: &Command) -> Self {
        let mut variables: BTreeMap<_, _> = std::env::vars_os().collect();
        for (name, value) in command.get_envs() {
            match value {
                Some(value) => variables.insert(name.to_owned(), value.to_owned()),
                None => variables.remove(name),
            };
        }
        // Terraform lists these in no fixed order.
        let offered = variables.remove(&OsString::from("PLUGIN_PROTOCOL_VERSIONS")).unwrap_or_default();
        let offered: BTreeSet<_> = offered.to_string_lossy().split(',').map(String::from).collect();

        let mut environment = Self { settings: format!("{offered:?}"), credentials: String::new() };
        for (name, value) in variables {
            match role(&name.to_string_lossy(), &value.to_string_lossy()) {
                Role::Setting => environment.settings += &format!(" {name:?}={value:?}"),
                Role::Credential => {
                    environment.settings += &format!(" {name:?}");
                    environment.credentials += &format!(" {name:?}={value:?}");
                }
                Role::Unrelated => {}
            }
        }
        environment
    }
}

fn role(name: &str, value: &str) -> Role {
    let is_among = |patterns: &str| patterns.split_whitespace().any(|pattern| WildMatch::new(pattern).matches(name));
    let is_a_switch = ["", "0", "1", "true", "false"].iter().any(|word| value.eq_ignore_ascii_case(word));
    if is_among(OF_THIS_RUN) || is_among(FOR_THE_CLI) {
        Role::Unrelated
    } else if is_among(CREDENTIALS) && !is_a_switch {
        Role::Credential
    } else if (is_among(OF_THE_SHELL) || is_among(OF_A_CI_JOB)) && !is_among(FOR_A_PROVIDER) {
        Role::Unrelated
    } else {
        Role::Setting
    }
}

#[cfg(test)]
mod tests {
    use super::Role::*;
    use super::*;

    #[test]
    fn only_what_is_known_to_differ_between_jobs_is_left_out() {
        for (name, value, expected) in [
            ("GITHUB_SHA", "4f2a", Unrelated),
            ("TF_VAR_db_password", "hunter2", Unrelated),
            ("GITHUB_TOKEN", "ghs_1", Credential),
            ("AWS_ACCESS_KEY_ID", "ASIA1", Credential),
            ("VAULT_TOKEN", "", Setting),
            ("TERRAFORM_VAULT_SKIP_CHILD_TOKEN", "true", Setting),
            ("GITHUB_OWNER", "acme", Setting),
            ("TF_X_KUBERNETES_MANIFEST_RESOURCE", "1", Setting),
            ("ANY_OTHER", "a", Setting),
        ] {
            assert_eq!(role(name, value), expected, "{name}");
        }
    }
}
