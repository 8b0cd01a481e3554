//! Holds the files in `proto/` against the descriptors that real providers serve.

use std::collections::HashMap;

use prost::Message as _;
use prost_types::field_descriptor_proto::Type;
use prost_types::{DescriptorProto, FileDescriptorProto};
use tfshim_tests::scripted::{IdleRun, Plugin, field};
use tfshim_tests::{programs, repository};

const RENAMED_IN_6: [(&str, &str); 6] = [
    ("GetSchema", "GetProviderSchema"),
    ("PrepareProviderConfig", "ValidateProviderConfig"),
    ("Configure", "ConfigureProvider"),
    ("ValidateResourceTypeConfig", "ValidateResourceConfig"),
    ("ValidateDataSourceConfig", "ValidateDataResourceConfig"),
    ("Stop", "StopProvider"),
];

#[derive(prost::Message)]
struct Reflected {
    #[prost(message, optional, tag = "4")]
    found: Option<Files>,
}

#[derive(prost::Message)]
struct Files {
    #[prost(message, repeated, tag = "1")]
    files: Vec<FileDescriptorProto>,
}

type Messages<'a> = HashMap<String, &'a DescriptorProto>;

fn index<'a>(prefix: &str, messages: &'a [DescriptorProto]) -> Messages<'a> {
    let with_nested = |message: &'a DescriptorProto| {
        let name = format!("{prefix}.{}", message.name());
        index(&name, &message.nested_type).into_iter().chain([(name, message)])
    };
    messages.iter().flat_map(with_nested).collect()
}

fn compare(ours: (&Messages, &str), theirs: (&Messages, &str), seen: &mut Vec<String>) {
    if seen.contains(&format!("{} {}", ours.1, theirs.1)) {
        return;
    }
    seen.push(format!("{} {}", ours.1, theirs.1));
    for declared in &ours.0[ours.1].field {
        let real = theirs.0[theirs.1].field.iter().find(|real| real.number == declared.number);
        if real.is_none() && declared.name() == "prepared_config" && theirs.1.starts_with(".tfplugin6") {
            continue;
        }
        // It came with Terraform 1.16, and no provider that the tests run declares it yet.
        if real.is_none() && (ours.1, declared.name()) == (".schema.Block", "computed") {
            continue;
        }
        let real = real.unwrap_or_else(|| panic!("{} has no field {}", theirs.1, declared.number()));
        // On the wire an enum is a number, and a message is bytes.
        let real_type = match (real.r#type(), declared.r#type()) {
            (Type::Enum, _) => Type::Int32,
            (Type::Message, Type::Bytes) => Type::Bytes,
            (other, _) => other,
        };
        assert_eq!(
            (declared.name(), declared.r#type(), declared.label()),
            (real.name(), real_type, real.label()),
            "{}",
            theirs.1
        );
        if declared.r#type() == Type::Message {
            compare((ours.0, declared.type_name()), (theirs.0, real.type_name()), seen);
        }
    }
}

async fn reflect(provider: &str, package: &str) -> FileDescriptorProto {
    let lab = crate::lab();
    let idle_run = IdleRun::new(&lab, &programs::provider(provider), "");
    let plugin = Plugin::launch(lab.command(&idle_run.link));
    let client = plugin.connect().await;
    let question = field(4, format!("{package}.Provider"));
    let answer =
        client.unary("/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", &question).await.unwrap();
    plugin.shut_down(client).await;
    Reflected::decode(&answer[5..]).unwrap().found.unwrap().files.remove(0)
}

fn declared(name: &str) -> FileDescriptorProto {
    protox::compile([format!("{name}.proto")], [repository().join("proto")]).unwrap().file.remove(0)
}

#[tokio::test]
async fn every_declared_field_is_a_real_one() {
    let gist = declared("provider");
    let values = declared("values");
    let schema = declared("schema");
    let ours: Messages = [&gist, &values, &schema]
        .iter()
        .flat_map(|file| index(&format!(".{}", file.package()), &file.message_type))
        .collect();
    let mut unchecked: Vec<_> = gist.service[0].method.iter().chain(&values.service[0].method).collect();
    for (provider, protocol) in [("random", 5), ("restapi", 6)] {
        let package = format!("tfplugin{protocol}");
        let real = reflect(provider, &package).await;
        let theirs = index(&format!(".{package}"), &real.message_type);
        let check = |our: &str, their: &str| compare((&ours, our), (&theirs, their), &mut Vec::new());

        for method in &real.service.iter().find(|service| service.name() == "Provider").unwrap().method {
            let name = RENAMED_IN_6.iter().find(|(old, _)| *old == method.name()).map_or(method.name(), |(_, new)| new);
            assert!(gist.service[0].method.iter().any(|our| our.name() == name), "{name} is not declared");
            for our in gist.service[0].method.iter().chain(&values.service[0].method).filter(|our| our.name() == name) {
                assert_eq!(
                    (our.client_streaming(), our.server_streaming()),
                    (method.client_streaming(), method.server_streaming()),
                    "{name}"
                );
                check(our.input_type(), method.input_type());
                check(our.output_type(), method.output_type());
            }
            if name == "GetProviderSchema" {
                check(".schema.Schemas", method.output_type());
                check(".schema.Capable", method.output_type());
                check(&format!(".schema.Attribute{protocol}"), &format!(".{package}.Schema.Attribute"));
            }
            unchecked.retain(|our| our.name() != name);
        }
    }
    // State stores are newer than any protocol 6 provider that conda-forge has.
    let state_stores = [
        "ValidateStateStoreConfig",
        "ConfigureStateStore",
        "ReadStateBytes",
        "WriteStateBytes",
        "LockState",
        "UnlockState",
        "GetStates",
        "DeleteState",
    ];
    assert_eq!(unchecked.iter().map(|method| method.name()).collect::<Vec<_>>(), state_stores);
}
