//! A real Jaeger with every port on loopback.

use std::process::Command;

use serde_json::{Value, json};

use crate::process::{Run as _, Running};
use crate::{eventually, free_addresses, get, list, programs};

pub struct Jaeger {
    pub url: String,
    pub process: Running,
}

impl Jaeger {
    /// conda-forge's build, which has the UI. Also gives its Zipkin endpoint.
    pub fn with_ui() -> (Self, String) {
        let flags = [
            "query.http-server.host-port",
            "collector.zipkin.host-port",
            "admin.http.host-port",
            "collector.grpc-server.host-port",
            "collector.http-server.host-port",
            "query.grpc-server.host-port",
            "http-server.host-port",
            "processor.jaeger-binary.server-host-port",
            "processor.jaeger-compact.server-host-port",
            "processor.zipkin-compact.server-host-port",
        ];
        let mut command = Command::new(programs::jaeger());
        let addresses = free_addresses::<10>();
        command.args(flags.iter().zip(&addresses).map(|(flag, address)| format!("--{flag}={address}")));
        // It would otherwise trace itself, to a fixed port that may be someone else's.
        command.env("JAEGER_DISABLED", "true").arg(format!("--reporter.grpc.host-port={}", addresses[3]));
        (Self::start(&mut command, &addresses[0]), format!("http://{}/api/v2/spans", addresses[1]))
    }

    /// Also gives its OTLP endpoints, for gRPC and for HTTP.
    pub fn current() -> (Self, [String; 2]) {
        let mut command = Command::new(programs::current_jaeger());
        let [query, query_grpc, grpc, http] = free_addresses();
        let config = json!({
            "service": {
                "extensions": ["jaeger_storage", "jaeger_query"],
                "pipelines": { "traces": { "receivers": ["otlp"], "exporters": ["jaeger_storage_exporter"] } },
                "telemetry": { "metrics": { "level": "none" } },
            },
            "extensions": {
                "jaeger_storage": { "backends": { "memory": { "memory": { "max_traces": 100 } } } },
                "jaeger_query": { "storage": { "traces": "memory" }, "http": { "endpoint": query }, "grpc": { "endpoint": query_grpc } },
            },
            "receivers": { "otlp": { "protocols": { "grpc": { "endpoint": grpc }, "http": { "endpoint": http } } } },
            "exporters": { "jaeger_storage_exporter": { "trace_storage": "memory" } },
        });
        command
            .env("JAEGER_CONFIG", config.to_string())
            .env("OTEL_TRACES_SAMPLER", "always_off")
            .arg("--config=env:JAEGER_CONFIG");
        let jaeger = Self::start(&mut command, &query);
        jaeger.process.wait_for("Everything is ready");
        (jaeger, [grpc, http].map(|address| format!("http://{address}")))
    }

    fn start(command: &mut Command, query: &str) -> Self {
        let jaeger = Self { url: format!("http://{query}"), process: command.start() };
        eventually("Jaeger to start", || get(&format!("{}/api/services", jaeger.url)));
        jaeger
    }

    /// Reads a trace back through the query API, once it is what `ready` waits for.
    #[track_caller]
    pub fn trace(&self, id: &str, ready: impl Fn(&[Span]) -> bool) -> Vec<Span> {
        eventually("the trace", || {
            let document = serde_json::from_str(&get(&format!("{}/api/traces/{id}", self.url))?).ok()?;
            Some(spans(&document)).filter(|spans| ready(spans))
        })
    }
}

#[derive(Debug)]
pub struct Span {
    pub id: String,
    pub parent: Option<String>,
    pub service: String,
    pub name: String,
    pub tags: Value,
    pub logs: Vec<Value>,
}

impl Span {
    pub fn is_error(&self) -> bool {
        self.tags["error"] == true
    }

    /// Zipkin's tags are all text, so numbers are compared as text too.
    pub fn tag(&self, key: &str) -> String {
        self.tags[key].as_str().map_or_else(|| self.tags[key].to_string(), String::from)
    }
}

/// The spans of a document in Jaeger's JSON.
pub fn spans(document: &Value) -> Vec<Span> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let fields = |pairs: &Value| list(pairs).iter().map(|pair| (text(&pair["key"]), pair["value"].clone())).collect();
    let trace = &document["data"][0];
    let spans = list(&trace["spans"]).iter().map(|span| Span {
        id: text(&span["spanID"]),
        parent: span["references"][0]["spanID"].as_str().map(String::from),
        service: text(&trace["processes"][text(&span["processID"])]["serviceName"]),
        name: text(&span["operationName"]),
        tags: fields(&span["tags"]),
        logs: list(&span["logs"]).iter().map(|log| fields(&log["fields"])).collect(),
    });
    spans.collect()
}
