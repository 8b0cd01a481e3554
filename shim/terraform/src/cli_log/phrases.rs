//! The wording of the lines that matter, in each version of Terraform and OpenTofu.

use journal::event::{PhaseKind, PlannedAction, Preparation, Rejection, Step, Task};
use protocol::Change;
use protocol::address::Address;
use protocol::cli::Cli;

use crate::resource::Resource;

/// What one message says.
#[derive(Debug, PartialEq)]
pub enum Message<'a> {
    Prepares(Preparation),
    BuildsGraph(PhaseKind),
    WalksGraph(PhaseKind),
    ReachedEnd,
    ReadsSchemaOf(Address),
    PluginExited,
    Interrupted,
    SavesState,
    /// The graph of an apply has this address to create.
    WillCreate(&'a str),
    /// With the name of the graph's node.
    ConfiguresProvider(String),
    /// With the name of the graph's node, which may hold an import's id.
    Ready(String, Task),
    Done {
        node: String,
        failed: bool,
    },
    /// Terraform names these nodes after their block, so only the steps tell their instances apart.
    PlansRemovalsByBlock,
    Step(String, Step),
    StepOfDeposed(String, Step),
    Rejects(String, Rejection),
    /// The graph orders the first address against each of the others.
    Ordered(&'a str, Vec<&'a str>),
}

/// What comes before an address, what must follow it, and the step.
const STEPS: [(&str, &str, Step); 14] = [
    ("readResourceInstanceState: reading state for ", "", Step::ReadsState),
    ("readResourceInstanceState: no state present for ", "", Step::HasNoState),
    ("readResourceInstanceStateDeposed: reading state for ", "", Step::ReadsState),
    ("readResourceInstanceStateDeposed: no state present for ", "", Step::HasNoState),
    ("graphNodeImportState: import ", " \"", Step::Imported),
    ("NodeAbstractResourceInstance.refresh for ", "", Step::Refreshes),
    ("refresh: ", ": no state", Step::HasNoState),
    ("readDataSource: Re-validating config for ", "", Step::ValidatesData),
    ("readDataSource: ", " configuration is complete", Step::ReadsData),
    ("planDataSource: ", " configuration", Step::Began),
    ("ephemeralResourceOpen: opening ", "", Step::OpensEphemeral),
    ("openEphemeralResource: Re-validating config for ", "", Step::OpensEphemeral),
    ("OpenEphemeralResourceInstance: Re-validating config for ", "", Step::OpensEphemeral),
    ("applyProvisioners: provisioning ", " with", Step::Provisions),
];

const PREPARATIONS: [(&str, Preparation); 4] = [
    ("requesting state manager ", Preparation::OpensBackend),
    ("requesting state lock ", Preparation::LocksState),
    ("reading remote state ", Preparation::ReadsState),
    ("populating ", Preparation::LoadsConfiguration),
];

const INTERRUPTS: [&str; 2] = ["terraform: Stop called, ", "tofu: Stop called, "];

/// Of the local backend, and of all others.
const SAVES: [&str; 2] = ["statemgr.Filesystem: writing snapshot at ", "states/remote: state read lineage is: "];

/// The second is how Terraform up to 1.14.0 and OpenTofu up to 1.8 spell it.
const WRITERS_OF_STATE: [&str; 2] = ["NodeAbstractResourceInstance", "NodeAbstractResouceInstance"];

pub fn read(message: &str) -> Option<Message<'_>> {
    if INTERRUPTS.iter().any(|start| message.starts_with(start)) {
        return Some(Message::Interrupted);
    }
    if SAVES.iter().any(|start| message.starts_with(start)) {
        return Some(Message::SavesState);
    }
    if let Some(rest) = message.strip_prefix("DiffTransformer: found ") {
        let (action, address) = rest.split_once(" change for ")?;
        return action.contains("Create").then_some(Message::WillCreate(address_at_start(address)?));
    }
    if let Some(rest) = message.strip_prefix("vertex ") {
        return visit(rest);
    }
    if let Some(rest) = message.strip_prefix("backend/local: ") {
        let (_, preparation) = PREPARATIONS.iter().find(|(words, _)| rest.starts_with(words))?;
        return Some(Message::Prepares(*preparation));
    }
    if let Some((address, step)) = step(message) {
        let is_deposed = message.contains(" deposed object ");
        return Some(if is_deposed { Message::StepOfDeposed(address, step) } else { Message::Step(address, step) });
    }
    phase(message).or_else(|| order(message)).or_else(|| schema(message)).or_else(|| newer_state(message))
}

fn newer_state(message: &str) -> Option<Message<'_>> {
    let (_, rest) = message.strip_prefix("upgradeResource")?.split_once(": can't downgrade ")?;
    let (part, rest) = rest.split_once(" for ")?;
    let (resource, rest) = Resource::at_start_of(rest)?;
    let (stored, known) = rest.strip_prefix(" from version ")?.split_once(" to ")?;
    let stored = stored.parse().ok()?;
    let known = known.parse().ok()?;
    let rejection = match part {
        "identity" => Rejection::NewerIdentity { stored, known },
        _ => Rejection::NewerState { stored, known },
    };
    Some(Message::Rejects(resource.address.to_owned(), rejection))
}

/// The summary of any other error may quote a value.
fn rejection(summary: &str) -> Option<Rejection> {
    if summary == "Provider produced inconsistent final plan" {
        return Some(Rejection::FinalPlan);
    }
    ["Provider produced ", "Provider returned "]
        .iter()
        .any(|start| summary.starts_with(start))
        .then_some(Rejection::Answer)
}

fn schema(message: &str) -> Option<Message<'_>> {
    if message == "provider: plugin exited" {
        return Some(Message::PluginExited);
    }
    let (_, quoted) = message.strip_suffix(" to read its schema")?.split_once(" Initializing provider ")?;
    let (address, _) = unquote(quoted)?;
    Address::parse(&address, Cli::Terraform).map(Message::ReadsSchemaOf)
}

pub fn phase(message: &str) -> Option<Message<'_>> {
    if let Some(rest) = message.strip_prefix("Building and walking ") {
        let name = rest.split(' ').next()?.trim_matches('\'');
        return Some(Message::BuildsGraph(phase_named(name)));
    }
    match message.strip_prefix("Starting graph walk: walk")? {
        // It only loads modules.
        "Init" => None,
        name => Some(Message::WalksGraph(phase_named(&name.to_lowercase()))),
    }
}

fn phase_named(name: &str) -> PhaseKind {
    match name {
        "validate" => PhaseKind::Validate,
        "plan" | "plandestroy" => PhaseKind::Plan,
        "apply" | "destroy" => PhaseKind::Apply,
        "import" => PhaseKind::Import,
        "eval" => PhaseKind::Eval,
        _ => PhaseKind::Other,
    }
}

fn visit(text: &str) -> Option<Message<'_>> {
    let (node, rest) = unquote(text)?;
    if let Some(ending) = rest.strip_prefix(": visit complete") {
        return Some(Message::Done { node, failed: !ending.is_empty() });
    }
    if let Some(summary) = rest.strip_prefix(" error: ") {
        return Some(Message::Rejects(address_of_node(&node)?.to_owned(), rejection(summary)?));
    }
    let (_package, go_type) = rest.strip_prefix(": starting visit (")?.strip_suffix(')')?.rsplit_once('.')?;
    let task = match go_type {
        "nodeCloseModule" if node == "root" => return Some(Message::ReachedEnd),
        "NodeApplyableProvider" => return Some(Message::ConfiguresProvider(node)),
        "NodePlanDestroyableResourceInstance" => return Some(Message::PlansRemovalsByBlock),
        "NodeValidatableResource" => Task::ValidateBlock,
        "nodeEphemeralResourceClose" | "nodeCloseableResource" => Task::CloseBlock,
        "NodePlannableResourceInstance" | "NodeApplyableResourceInstance" => Task::Instance,
        "graphNodeImportState" | "graphNodeImportStateSub" => Task::Instance,
        _ if go_type.ends_with("DeposedResourceInstanceObject") => Task::DeposedRemoval,
        _ if go_type.ends_with("ResourceInstance") || go_type.ends_with("ResourceInstanceOrphan") => Task::Removal,
        _ => return None,
    };
    Some(Message::Ready(node, task))
}

/// The address in a node's name, such as `a.b (destroy)` or `import a.b result`.
pub fn address_of_node(node: &str) -> Option<&str> {
    address_at_start(node.strip_prefix("import ").unwrap_or(node))
}

/// The provider in a node's name, such as `module.m.provider["registry.terraform.io/hashicorp/aws"].west`.
pub fn provider_of_node(node: &str) -> Option<Address> {
    let (_, quoted) = node.split_once("provider[")?;
    let (address, _) = unquote(quoted)?;
    Address::parse(&address, Cli::Terraform)
}

fn step(message: &str) -> Option<(String, Step)> {
    for (before, after, step) in STEPS {
        if let Some(rest) = message.strip_prefix(before)
            && let Some((resource, rest)) = Resource::at_start_of(rest)
            && rest.starts_with(after)
        {
            return Some((resource.address.to_owned(), step));
        }
    }
    for (before, step) in [("Re-validating config for ", Step::Plans), ("Validating config for ", Step::Began)] {
        if let Some(quoted) = message.strip_prefix(before) {
            let (text, _) = unquote(quoted)?;
            return Some((address_at_start(&text)?.to_owned(), step));
        }
    }
    let (address, step) = step_with_a_word(message)?;
    Some((address.to_owned(), step))
}

/// The lines that name an action or a state as well as the address.
fn step_with_a_word(message: &str) -> Option<(&str, Step)> {
    if let Some((writer, rest)) = message.split_once(".writeResourceInstanceState to ")
        && WRITERS_OF_STATE.contains(&writer)
    {
        let (_, address) = rest.split_once(" for ")?;
        return Some((address_at_start(address)?, Step::WritesState));
    }
    // Terraform 1.16 has no such line, so nothing may depend on it.
    if let Some(rest) = message.strip_prefix("readDiff: Read ") {
        let (_, address) = rest.split_once(" change from plan for ")?;
        return Some((address_at_start(address)?, Step::ReadsPlan));
    }
    if let Some(rest) = message.strip_prefix("writeChange: recorded ") {
        let (action, address) = rest.split_once(" change for ")?;
        return Some((address_at_start(address)?, Step::Planned(planned_action(action))));
    }
    let action = message.strip_suffix(" change")?;
    let (resource, rest) = Resource::at_start_of(action)?;
    let change = match rest.strip_prefix(": applying the planned ")? {
        "Create" => Some(Change::Create),
        "Update" => Some(Change::Update),
        "Delete" => Some(Change::Delete),
        _ => None,
    };
    Some((resource.address, Step::Applies(change)))
}

fn planned_action(action: &str) -> PlannedAction {
    match action {
        "Create" => PlannedAction::Create,
        "Update" | "NoOp" => PlannedAction::Keep,
        "Delete" => PlannedAction::Delete,
        _ => PlannedAction::Other,
    }
}

fn order(message: &str) -> Option<Message<'_>> {
    if let Some(rest) = message.strip_prefix("AttachDependenciesTransformer: ") {
        let (resource, rest) = Resource::at_start_of(rest)?;
        let (_, list) = rest.split_once(" depends on [")?;
        return Some(Message::Ordered(resource.address, list.split(' ').filter_map(address_at_start).collect()));
    }
    let (_, rest) = message.strip_prefix("DestroyEdgeTransformer")?.split_once(": ")?;
    let (resource, rest) = Resource::at_start_of(rest)?;
    let (_, other) = rest.split_once(" has stored dependency of ")?;
    Some(Message::Ordered(resource.address, vec![address_at_start(other)?]))
}

fn address_at_start(text: &str) -> Option<&str> {
    Resource::at_start_of(text).map(|(resource, _)| resource.address)
}

/// An address has only printable characters, and Go quotes those as JSON does.
pub fn unquote(text: &str) -> Option<(String, &str)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    let unquoted = values.next()?.ok()?;
    Some((unquoted, text.get(values.byte_offset()..)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_versions_wording_says_the_same() {
        let step = |address: &str, step| Some(Message::Step(address.into(), step));
        for writer in WRITERS_OF_STATE {
            let line = format!("{writer}.writeResourceInstanceState to workingState for a.b[0]");
            assert_eq!(read(&line), step("a.b[0]", Step::WritesState));
        }
        for start in ["openEphemeralResource", "OpenEphemeralResourceInstance"] {
            let line = format!("{start}: Re-validating config for ephemeral.a.b");
            assert_eq!(read(&line), step("ephemeral.a.b", Step::OpensEphemeral));
        }
        for start in ["terraform.contextPlugins:", "tofu.contextPlugins:", "plugins.providerManager"] {
            let line = format!("{start} Initializing provider \"h.test/a/b\" to read its schema");
            assert_eq!(read(&line), Address::parse("h.test/a/b", Cli::Tofu).map(Message::ReadsSchemaOf));
        }
        assert_eq!(read("tofu: Stop called, initiating interrupt sequence"), Some(Message::Interrupted));
        assert_eq!(read("provider.terraform: Stop called, it says"), None);
    }
}
