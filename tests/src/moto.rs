//! moto, standing in for AWS on loopback.

use std::process::Command;

use crate::lab::Lab;
use crate::pki::Pki;
use crate::process::{Run as _, Running};
use crate::{free_addresses, programs};

pub struct Moto {
    pub address: String,
    process: Running,
}

impl Moto {
    pub fn start() -> Self {
        Self::launch(&mut Command::new(programs::moto()))
    }

    /// Speaks TLS with a certificate that the lab trusts, and takes only requests signed with the returned key.
    pub fn checking_signatures(lab: &mut Lab) -> (Self, (String, String)) {
        let pki = Pki::generate();
        lab.trust(&pki);
        let [certificate, key] =
            [("moto.crt", &pki.certificate), ("moto.key", &pki.key)].map(|(name, pem)| lab.write(lab.path(name), pem));
        let mut command = Command::new(programs::moto());
        command.arg("--ssl-cert").arg(certificate).arg("--ssl-key").arg(key);
        // The three requests below make the user.
        let moto = Self::launch(command.env("INITIAL_NO_AUTH_ACTION_COUNT", "3"));

        let authority = reqwest::Certificate::from_pem(pki.authority.as_bytes()).unwrap();
        let client = reqwest::blocking::Client::builder().no_proxy().tls_certs_only([authority]).build().unwrap();
        let iam = |action: &str| {
            let request = client
                .post(format!("https://{}/", moto.address))
                .header("authorization", "AWS4-HMAC-SHA256 Credential=a/20260101/us-east-1/iam/aws4_request")
                .header("content-type", "application/x-www-form-urlencoded")
                .body(format!("Version=2010-05-08&UserName=me&Action={action}"));
            request.send().unwrap().error_for_status().unwrap().text().unwrap()
        };
        let everything = r#"{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":"*","Resource":"*"}]}"#;
        iam("CreateUser");
        iam(&format!("PutUserPolicy&PolicyName=all&PolicyDocument={everything}"));
        let answer = iam("CreateAccessKey");
        let element = |tag| answer.split_once(tag).unwrap().1.split_once('<').unwrap().0.to_owned();
        (moto, (element("<AccessKeyId>"), element("<SecretAccessKey>")))
    }

    fn launch(command: &mut Command) -> Self {
        let [address] = free_addresses();
        let (host, port) = address.split_once(':').unwrap();
        let process = command.args(["--host", host, "--port", port]).env("AWS_EC2_METADATA_DISABLED", "true").start();
        process.wait_for("Running on");
        Self { address, process }
    }

    /// Makes a bucket, and gives the block that keeps a state in it.
    pub fn backend(&self) -> String {
        let endpoint = format!("http://{}", self.address);
        let client = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
        client.put(format!("{endpoint}/states")).send().unwrap().error_for_status().unwrap();
        format!(
            r#"
            terraform {{
              backend "s3" {{
                bucket                      = "states"
                key                         = "one.tfstate"
                region                      = "us-east-1"
                access_key                  = "CANARY-access"
                secret_key                  = "CANARY-secret"
                endpoints                   = {{ s3 = "{endpoint}" }}
                use_path_style              = true
                skip_credentials_validation = true
                skip_metadata_api_check     = true
                skip_requesting_account_id  = true
              }}
            }}"#
        )
    }

    /// How many requests its own log shows.
    pub fn requests(&self) -> usize {
        self.process.stderr().matches("POST / HTTP").count()
    }
}

/// SSM parameters, with the provider sending everything to `endpoint`.
pub fn configuration(endpoint: &str, parameters: usize) -> String {
    let endpoints = ["ssm", "sts", "iam"].map(|service| format!("{service} = \"{endpoint}\"\n")).concat();
    parameters_with(&format!("endpoints {{\n{endpoints}}}"), parameters)
}

/// For a lab that sets `AWS_ENDPOINT_URL`.
pub fn configuration_with_no_endpoints(parameters: usize) -> String {
    parameters_with("", parameters)
}

fn parameters_with(endpoints: &str, parameters: usize) -> String {
    format!(
        r#"
        provider "aws" {{
          region                      = "us-east-1"
          access_key                  = "CANARY-access"
          secret_key                  = "CANARY-secret"
          skip_credentials_validation = true
          skip_metadata_api_check     = true
          skip_requesting_account_id  = true
          {endpoints}
        }}
        resource "aws_ssm_parameter" "p" {{
          count = {parameters}
          name  = "/CANARY-name/${{count.index}}"
          type  = "String"
          value = "CANARY-value"
        }}"#
    )
}
