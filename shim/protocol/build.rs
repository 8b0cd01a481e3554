//! Turns `proto/` into message types, a table of the fields to read in each method, and descriptors.

use std::error::Error;
use std::fmt::Write as _;
use std::path::PathBuf;

use prost::Message as _;
use prost_types::FileDescriptorProto;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=../../proto");
    let descriptors = protox::compile(["provider.proto"], ["../../proto"])?;
    let file = descriptors.file.last().ok_or("provider.proto is empty")?;
    let out = PathBuf::from(std::env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    std::fs::write(out.join("fields.rs"), fields_by_rpc(file)?)?;
    let values = protox::compile(["values.proto"], ["../../proto"])?;
    std::fs::write(out.join("values.descriptors"), values.encode_to_vec())?;
    prost_build::Config::new().bytes(["."]).compile_fds(values)?;
    prost_build::Config::new().bytes(["."]).compile_fds(descriptors)?;
    prost_build::Config::new().compile_fds(protox::compile(["schema.proto"], ["../../proto"])?)?;
    Ok(())
}

/// A `match` that fails to compile if the file and the table in `rpc.rs` do not have the same calls.
fn fields_by_rpc(file: &FileDescriptorProto) -> Result<String, Box<dyn Error>> {
    let mut arms = String::new();
    for method in file.service.iter().flat_map(|service| &service.method) {
        let request = fields(file, method.input_type())?;
        let response = fields(file, method.output_type())?;
        writeln!(arms, "Rpc::{} => (&[{request}], &[{response}]),", method.name())?;
    }
    Ok(format!("match self {{\n{arms}Rpc::Shutdown | Rpc::GoPlugin | Rpc::Unknown => (&[], &[]),\n}}"))
}

fn fields(file: &FileDescriptorProto, type_name: &str) -> Result<String, Box<dyn Error>> {
    let message = file
        .message_type
        .iter()
        .find(|message| type_name.strip_prefix(".provider.") == Some(message.name()))
        .ok_or_else(|| format!("{type_name} is not declared"))?;
    let mut list = String::new();
    for field in &message.field {
        write!(list, "({}, Role::{}),", field.number(), role(field.name())?)?;
    }
    Ok(list)
}

fn role(field: &str) -> Result<&'static str, String> {
    Ok(match field {
        "type_name" | "target_type_name" | "action_type" | "name" => "TypeName",
        "meta" => "ChunkMeta",
        "terraform_version" => "CliVersion",
        "prior_state" | "current_state" => "PriorState",
        "planned_state" => "PlannedState",
        "proposed_new_state" => "ProposedState",
        "new_state" | "upgraded_state" | "state" => "NewState",
        "diagnostics" | "diagnostic" => "Diagnostic",
        "completed" => "ActionCompleted",
        "error" => "FunctionError",
        "Error" => "StopError",
        other => return Err(format!("the field `{other}` has no role; give it one in build.rs")),
    })
}
