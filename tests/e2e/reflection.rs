//! Holds `proto/provider.proto` against the descriptors that real providers serve.

use std::collections::HashMap;

use prost::Message as _;
use prost_types::field_descriptor_proto::Type;
use prost_types::{DescriptorProto, FileDescriptorProto};
use tfshim_tests::scripted::{Plugin, Stage, field};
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
        let real = real.unwrap_or_else(|| panic!("{} has no field {}", theirs.1, declared.number()));
        let real_type = if real.r#type() == Type::Enum { Type::Int32 } else { real.r#type() };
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

#[tokio::test]
async fn every_declared_field_is_a_real_one() {
    let declared = protox::compile(["provider.proto"], [repository().join("proto")]).unwrap().file.remove(0);
    let ours = index(".provider", &declared.message_type);
    let mut unchecked: Vec<_> = declared.service[0].method.iter().map(|method| method.name()).collect();
    for (provider, package) in [("random", "tfplugin5"), ("restapi", "tfplugin6")] {
        let lab = crate::lab();
        let stage = Stage::new(&lab, &programs::provider(provider), "");
        let plugin = Plugin::launch(lab.command(&stage.link));
        let client = plugin.connect().await;
        let question = field(4, format!("{package}.Provider"));
        let answer =
            client.unary("/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", &question).await.unwrap();
        plugin.shut_down(client).await;
        let real = Reflected::decode(&answer[5..]).unwrap().found.unwrap().files.remove(0);
        let theirs = index(&format!(".{package}"), &real.message_type);

        for method in &real.service.iter().find(|service| service.name() == "Provider").unwrap().method {
            let name = RENAMED_IN_6.iter().find(|(old, _)| *old == method.name()).map_or(method.name(), |(_, new)| new);
            let our = declared.service[0].method.iter().find(|our| our.name() == name);
            let our = our.unwrap_or_else(|| panic!("{name} is not declared"));
            assert_eq!(
                (our.client_streaming(), our.server_streaming()),
                (method.client_streaming(), method.server_streaming()),
                "{name}"
            );
            compare((&ours, our.input_type()), (&theirs, method.input_type()), &mut Vec::new());
            compare((&ours, our.output_type()), (&theirs, method.output_type()), &mut Vec::new());
            unchecked.retain(|unchecked| *unchecked != name);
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
    assert_eq!(unchecked, state_stores);
}
