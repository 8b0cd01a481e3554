//! The attributes that the spans of one service share.

use opentelemetry::KeyValue;
use opentelemetry_sdk::Resource;
use os::environment::text_variable;

use super::destination::pairs;

pub fn resource(service: &str) -> Resource {
    Resource::builder_empty().with_attributes(listed_attributes()).with_service_name(service.to_owned()).build()
}

/// The name that the user has given to the service of the run's own spans.
pub fn chosen_service() -> Option<String> {
    let listed = || listed_attributes().into_iter().rfind(|pair| pair.key.as_str() == "service.name");
    text_variable("OTEL_SERVICE_NAME").or_else(|| Some(listed()?.value.to_string()))
}

/// `OTEL_RESOURCE_ATTRIBUTES` is read here because the SDK does not undo its percent-encoding.
fn listed_attributes() -> Vec<KeyValue> {
    pairs(&text_variable("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default())
        .map(|(key, value)| KeyValue::new(key, value))
        .collect()
}
