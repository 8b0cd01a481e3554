//! Writes the smallest request as a configuration for plain Terraform.

mod secrets;
mod values;

use analysis::model::Run;
use protocol::address::Address;
use protocol::cli::Cli;
use protocol::rpc::Carries;
use protocol::value::Value;
pub use secrets::Secrets;
use text::{printable, shell_word};
use values::{Writer, quoted};

use super::Shrunk;
use super::failed_call::Block;
use super::place::Place;

/// Marks a file as one that may be overwritten.
pub const FIRST_WORDS: &str = "# Written by `tfshim shrink`";

pub struct Configuration {
    pub text: String,
    /// Those that stand for sensitive values.
    pub variables: Vec<String>,
}

pub fn of(run: &Run, shrunk: &Shrunk, smallest: &Value, secrets: Secrets) -> Configuration {
    let subject = &shrunk.subject;
    let launch = run.launch_of(subject.call);
    let address = Address::parse(&launch.start.provider, Cli::Terraform).unwrap_or_default();
    let own = Block {
        carries: subject.call.rpc.carries(),
        type_name: subject.call.type_name().unwrap_or_default().to_owned(),
        value: smallest.clone(),
        shape: subject.shape.clone(),
    };
    let blocks = match own.carries {
        Carries::ProviderConfig => [Some(&own), subject.companion.as_ref()],
        _ => [subject.provider.as_ref(), Some(&own)],
    };
    let mut writer = Writer::new(secrets);
    let blocks: Vec<_> = blocks.into_iter().flatten().filter_map(|it| block(&mut writer, it, &address)).collect();

    let has_usual_host = [Cli::Terraform, Cli::Tofu].into_iter().any(|cli| address.is_hosted_for(cli));
    let source = if has_usual_host { launch.provider() } else { &launch.start.provider };
    let version = launch.start.version.as_ref().map(|it| format!(", version = {}", quoted(it))).unwrap_or_default();
    let requirement = format!("{} = {{ source = {}{version} }}", address.type_name, quoted(source));
    let mut sections = vec![
        writer.without_hidden_keys(&comment(run, shrunk)),
        format!("terraform {{\n  required_providers {{\n    {requirement}\n  }}\n}}\n"),
    ];
    sections.extend(writer.declarations());
    sections.extend(blocks);
    Configuration { text: sections.join("\n"), variables: writer.variable_names() }
}

/// Absent for a provider that has nothing set.
fn block(writer: &mut Writer, block: &Block, provider: &Address) -> Option<String> {
    let name = &provider.type_name;
    let mut body = writer.body(&Place::root(&block.shape), &block.value, 1);
    if block.carries == Carries::ProviderConfig {
        return (!body.is_empty()).then(|| format!("provider {} {{\n{body}}}\n", quoted(name)));
    }
    let keyword = secrets::keyword(block.carries);
    // Terraform takes a type's first word for the name of its provider.
    if block.type_name.split('_').next() != Some(name) {
        body = format!("  provider = {name}\n\n{body}");
    }
    Some(format!("{keyword} {} \"shrunk\" {{\n{body}}}\n", quoted(&block.type_name)))
}

fn comment(run: &Run, shrunk: &Shrunk) -> String {
    let subject = &shrunk.subject;
    let mut lines = vec![format!("The call that fails is {}.", subject.call.rpc_name())];
    lines.extend(shrunk.needs.iter().map(ToString::to_string));
    let routes = run.start.connect_to.iter().map(|(host, address)| ("--connect-to", format!("{host}={address}")));
    let options = routes.chain(shrunk.faults.iter().map(|rule| ("--fault", rule.clone())));
    let options: Vec<_> = options.map(|(option, value)| format!("{option} {}", shell_word(&value))).collect();
    if !options.is_empty() {
        lines.push(format!("It was recorded under: tfshim run {}", options.join(" ")));
    }
    if subject.depends_on_state() {
        lines.push("The call was about an object that exists, so the failure may need that in the state.".to_owned());
    }
    if subject.call.rpc.carries() == Carries::ProviderConfig && subject.companion.is_none() {
        lines.push("Add any resource of this provider, or Terraform will not start it.".to_owned());
    }
    let lines: String = lines.iter().map(|line| format!("# {}\n", printable(line))).collect();
    format!("{FIRST_WORDS} from call {} of run {}.\n{lines}", subject.call.id, run.id)
}
