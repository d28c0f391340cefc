//! Export of spans over OTLP, set up from OpenTelemetry's standard variables.

use std::collections::HashMap;
use std::sync::OnceLock;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span, SpanBuilder, SpanKind, Status, TraceContextExt, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider};

use super::Role;
use crate::error::{Error, Result};

const TRACEPARENT: &str = "traceparent";

static EXPORT: OnceLock<(SdkTracerProvider, SdkTracer)> = OnceLock::new();

/// Turns export on if the environment names an endpoint.
pub(crate) fn start() -> Result<()> {
    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    let setting = |name: &str| {
        variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
            .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
    };
    let says = |name: &str, word: &str| variable(name).is_some_and(|value| value.eq_ignore_ascii_case(word));
    if setting("ENDPOINT").is_none() || says("OTEL_SDK_DISABLED", "true") || says("OTEL_TRACES_EXPORTER", "none") {
        return Ok(());
    }
    if setting("PROTOCOL").is_some_and(|protocol| protocol.eq_ignore_ascii_case("grpc")) {
        let remedy = "Set it to http/json, and the endpoint to the collector's HTTP port, usually 4318";
        return Err(Error::stop("OTEL_EXPORTER_OTLP_PROTOCOL is grpc, but traces are sent over HTTP", remedy));
    }
    let exporter = SpanExporter::builder().with_http().build().map_err(|error| {
        Error::stop(format!("traces cannot be exported: {error}"), "Correct the OTEL_EXPORTER_OTLP_ variables")
    })?;
    let provider = SdkTracerProvider::builder().with_batch_exporter(exporter).with_resource(resource()).build();
    let tracer = provider.tracer("lastevent");
    EXPORT.get_or_init(|| (provider, tracer));
    Ok(())
}

/// Sends the spans that are still waiting, giving up after a few seconds.
pub(crate) fn finish() {
    if EXPORT.get().is_some_and(|(provider, _)| provider.shutdown().is_err()) {
        tracing::warn!("the last spans did not reach the collector");
    }
}

/// What the environment says about this process, with the program's name if it gives no other.
fn resource() -> Resource {
    let detected = Resource::builder().build();
    let name = detected.get(&"service.name".into()).map_or_default(|name| name.to_string());
    match name.strip_prefix("unknown_service:") {
        Some(program) => Resource::builder().with_service_name(program.to_owned()).build(),
        None => detected,
    }
}

pub(super) struct Recording(opentelemetry_sdk::trace::Span);

impl Recording {
    pub fn is_on() -> bool {
        EXPORT.get().is_some()
    }

    pub fn start(
        role: Role,
        name: [&str; 2],
        attributes: &[(&'static str, &str)],
        parent: Option<&str>,
    ) -> Option<Box<Self>> {
        let (_, tracer) = EXPORT.get()?;
        let carrier: HashMap<String, String> =
            parent.map(|parent| (TRACEPARENT.into(), parent.into())).into_iter().collect();
        let parent = TraceContextPropagator::new().extract_with_context(&Context::new(), &carrier);
        let kind = match role {
            Role::Server => SpanKind::Server,
            Role::Producer => SpanKind::Producer,
            Role::Consumer => SpanKind::Consumer,
        };
        let attributes = attributes.iter().map(|(key, value)| KeyValue::new(*key, value.to_string()));
        let span = SpanBuilder::from_name(name.join(" ")).with_kind(kind).with_attributes(attributes);
        Some(Box::new(Self(span.start_with_context(tracer, &parent))))
    }

    pub fn traceparent(&self) -> Option<String> {
        let (context, mut carrier) =
            (Context::new().with_remote_span_context(self.0.span_context().clone()), HashMap::new());
        TraceContextPropagator::new().inject_context(&context, &mut carrier);
        carrier.remove(TRACEPARENT)
    }

    pub fn fail(&mut self, kind: &'static str) {
        self.0.set_attribute(KeyValue::new("error.type", kind));
        self.0.set_status(Status::error(kind));
    }
}
