//! Which provider a replay is against, and which of the recorded launches are its own.

use analysis::model::Launch;
use os::environment::text_variable;
use os::files;
use protocol::address::Address;
use protocol::cli::Cli;
use proxy::provider::Provider;
use proxy::provider::handshake::Endpoint;
use reproduce::replay::against::Target;
use terraform::workdir;

use super::Arguments;

/// With the name of its program.
pub fn choose(arguments: &Arguments) -> Result<(Target, String), String> {
    const NO_DEBUGGER: &str =
        "--attach needs TF_REATTACH_PROVIDERS, as a provider prints it when it is started with -debug";
    let Some(binary) = &arguments.against else {
        return attached_target(arguments.provider.as_deref()).ok_or(NO_DEBUGGER.to_owned());
    };
    match std::path::absolute(binary) {
        Ok(path) if path.is_file() => Ok((Target::Binary(path), files::name(binary).to_owned())),
        _ => Err(format!("there is no file at `{}`", binary.display())),
    }
}

fn attached_target(wanted: Option<&str>) -> Option<(Target, String)> {
    let text = text_variable("TF_REATTACH_PROVIDERS")?;
    let waiting: serde_json::Map<_, _> = serde_json::from_str(text.trim_matches('\'')).ok()?;
    let is_meant = |source: &str| waiting.len() == 1 || wanted.is_none_or(|wanted| source.ends_with(wanted));
    let (source, found) = waiting.iter().find(|(source, _)| is_meant(source))?;
    let address = found["Addr"]["String"].as_str()?.to_owned();
    let endpoint = if found["Addr"]["Network"] == "tcp" { Endpoint::Tcp(address) } else { Endpoint::Unix(address) };
    let protocol = if found["ProtocolVersion"] == 6 { 6 } else { 5 };
    let program = format!("terraform-provider-{}", source.rsplit('/').next()?);
    Some((Target::Attached(Provider::attached(protocol, endpoint)), program))
}

pub fn launches<'a>(launches: &'a [Launch], wanted: Option<&str>, program: &str) -> Result<Vec<&'a Launch>, String> {
    let recorded: std::collections::BTreeSet<_> =
        launches.iter().filter_map(|launch| Address::parse(&launch.start.provider, Cli::Terraform)).collect();
    let is_meant = |address: &&Address| match wanted {
        Some(wanted) => address.is_meant_by(wanted),
        None => {
            workdir::is_program_name(program, address)
                || (recorded.len() == 1 && !program.starts_with("terraform-provider-"))
        }
    };
    match recorded.iter().filter(is_meant).collect::<Vec<_>>()[..] {
        [only] => Ok(launches.iter().filter(|launch| launch.start.provider == only.to_string()).collect()),
        _ if recorded.is_empty() => Err("the run launched no provider, so it has no request to send".to_owned()),
        _ => Err(format!(
            "say with --provider which recorded provider that is: {}",
            recorded.iter().map(Address::to_string).collect::<Vec<_>>().join(", ")
        )),
    }
}
