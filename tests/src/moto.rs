//! moto, standing in for AWS on loopback.

use std::process::Command;

use crate::process::{Run as _, Running};
use crate::{free_addresses, programs};

pub struct Moto {
    pub address: String,
    process: Running,
}

impl Moto {
    pub fn start() -> Self {
        let mut command = Command::new(programs::moto());
        let [address] = free_addresses();
        let (host, port) = address.split_once(':').unwrap();
        let process = command.args(["--host", host, "--port", port]).env("AWS_EC2_METADATA_DISABLED", "true").start();
        process.wait_for("Running on");
        Self { address, process }
    }

    /// How many requests its own log shows.
    pub fn requests(&self) -> usize {
        self.process.stderr().matches("POST / HTTP").count()
    }
}

/// SSM parameters, with the provider sending everything to `endpoint`.
pub fn configuration(endpoint: &str, parameters: usize) -> String {
    format!(
        r#"
        provider "aws" {{
          region                      = "us-east-1"
          access_key                  = "CANARY-access"
          secret_key                  = "CANARY-secret"
          skip_credentials_validation = true
          skip_metadata_api_check     = true
          skip_requesting_account_id  = true
          endpoints {{
            ssm = "{endpoint}"
            sts = "{endpoint}"
            iam = "{endpoint}"
          }}
        }}
        resource "aws_ssm_parameter" "p" {{
          count = {parameters}
          name  = "/CANARY-name/${{count.index}}"
          type  = "String"
          value = "CANARY-value"
        }}"#
    )
}
