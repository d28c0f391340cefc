//! What a binary needs around the library: logs, signals, probes and metrics.
//!
//! Only this module reads the environment or installs anything global, and only when called.

use std::io::IsTerminal;
use std::mem::ManuallyDrop;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use axum::serve::ListenerExt;
use metrics_exporter_prometheus::PrometheusBuilder;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::config::Config;
use crate::error::{Error, Result};
use crate::http::{ACCESS_LOG, Problem};
use crate::stream::Health;

/// How long open requests get to finish at shutdown.
const DRAIN: Duration = Duration::from_secs(15);

/// The options that every command takes, for `#[command(flatten)]`.
#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    /// The configuration file
    #[arg(long, global = true, value_name = "FILE", default_value = "lastevent.toml")]
    pub config: PathBuf,
    /// How to write the log [default: text on a terminal, otherwise json]
    #[arg(long, global = true, value_name = "FORMAT")]
    pub log_format: Option<LogFormat>,
    /// The least severe level to log: error, warn, info or debug
    #[arg(long, global = true, value_name = "LEVEL", default_value = "info")]
    pub log_level: Level,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

impl Options {
    /// The file, with the process's `LASTEVENT_…__…` variables applied.
    pub fn load_config(&self) -> Result<Config> {
        Config::load(&self.config, std::env::vars_os())
    }

    /// Sends the log to standard error.
    pub fn init_logging(&self) {
        // The drivers log frames and commands, which hold values and credentials.
        let drivers = ["lapin", "amq_protocol", "mongodb", "hyper", "rustls"]
            .map(|driver| (driver, tracing::level_filters::LevelFilter::OFF));
        let filter =
            Targets::new().with_default(self.log_level).with_targets(drivers).with_target(ACCESS_LOG, Level::INFO);
        let is_terminal = std::io::stderr().is_terminal();
        let layer =
            tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false).with_ansi(is_terminal);
        let is_text = self.log_format.map_or(is_terminal, |format| format == LogFormat::Text);
        let layer = if is_text { layer.boxed() } else { layer.json().flatten_event(true).boxed() };
        tracing_subscriber::registry().with(layer).with(filter).init();
    }
}

/// The option of a long-running command, for `#[command(flatten)]`.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Admin {
    /// Serve /healthz, /readyz and /metrics on this address
    #[arg(long, value_name = "ADDR")]
    pub admin_listen: Option<SocketAddr>,
}

/// A long-running process: its health, its name and its signal to stop.
#[derive(Clone)]
pub struct Host {
    pub health: Health,
    /// The pod's name in Kubernetes.
    pub replica: String,
    stop: CancellationToken,
}

impl Host {
    /// Listens for SIGTERM and Ctrl-C, and starts the probes, metrics and trace export if asked to.
    pub async fn start(admin: &Admin) -> Result<Self> {
        crate::trace::export::start()?;
        let replica = std::env::var("HOSTNAME").unwrap_or_else(|_| format!("pid{}", std::process::id()));
        let host = Self { health: Health::default(), replica, stop: CancellationToken::new() };
        let (signal, stop) = (shutdown_signal()?, host.stop.clone());
        tokio::spawn(async move {
            signal.await;
            tracing::info!("draining");
            stop.cancel();
        });
        if let Some(address) = admin.admin_listen {
            tokio::spawn(axum::serve(crate::http::bind(address).await?, host.admin_routes()?).into_future());
        }
        Ok(host)
    }

    /// Completes when the process is told to stop.
    pub fn shutdown(&self) -> impl Future<Output = ()> + Send + use<> {
        self.stop.clone().cancelled_owned()
    }

    /// Runs a start-up step until it succeeds, or gives `None` if the process is told to stop first.
    pub async fn outlast_outages<T, F: Future<Output = Result<T>>>(&self, work: impl Fn() -> F) -> Result<Option<T>> {
        self.stop.run_until_cancelled(self.health.outlast_outages(work)).await.transpose()
    }

    /// Reports ready, serves `router` until told to stop, and lets open requests finish.
    pub async fn serve(&self, listener: TcpListener, router: Router) -> Result<()> {
        let failed = |error| Error::stop(format!("the server failed: {error}"), "Restart it");
        tracing::info!(address = %listener.local_addr().map_err(failed)?, "listening");
        self.health.set_ready();
        let router = router.fallback(async || Problem::not_found("there is no such route: see /openapi.json"));
        let listener = listener.tap_io(|connection| _ = connection.set_nodelay(true));
        let deadline = async {
            self.shutdown().await;
            tokio::time::sleep(DRAIN).await;
        };
        tokio::select! {
            served = axum::serve(listener, router).with_graceful_shutdown(self.shutdown()).into_future() => served.map_err(failed),
            () = deadline => Ok(()),
        }
    }

    fn admin_routes(&self) -> Result<Router> {
        let metrics = PrometheusBuilder::new()
            .install_recorder()
            .map_err(|error| Error::stop(error, "Start one Host per process"))?;
        let (live, ready) = (self.clone(), self.clone());
        // Always 200: a restart cannot mend a dependency. The body tells what is wrong.
        let healthz = async move || {
            let problems = live.health.problems();
            let status = if problems.is_empty() { "ok" } else { "stalled" };
            axum::Json(serde_json::json!({ "status": status, "streams": live.health.streams(), "problems": problems }))
        };
        let readyz = async move || match (ready.health.is_ready(), ready.stop.is_cancelled()) {
            (_, true) => (StatusCode::SERVICE_UNAVAILABLE, "draining\n"),
            (false, _) => (StatusCode::SERVICE_UNAVAILABLE, "starting\n"),
            (true, _) => (StatusCode::OK, "ready\n"),
        };
        Ok(Router::new()
            .route("/healthz", get(healthz))
            .route("/readyz", get(readyz))
            .route("/metrics", get(async move || metrics.render())))
    }
}

/// Takes the place of `#[tokio::main]`: runs `program`, sends the last spans, and prints an error as one line.
pub fn run(program: impl Future<Output = Result<ExitCode>>) -> ExitCode {
    // Never shut down, because that panics the RabbitMQ client's own thread if it is still connecting.
    let runtime = ManuallyDrop::new(Runtime::new().expect("the system has threads to spare"));
    let result = runtime.block_on(program);
    crate::trace::export::finish();
    result.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        // 1 is for findings, as with `verify`.
        ExitCode::from(2)
    })
}

fn shutdown_signal() -> Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    let terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate());
    #[cfg(windows)]
    let terminate = tokio::signal::windows::ctrl_shutdown();
    let mut terminate = terminate
        .map_err(|error| Error::stop(format!("cannot listen for signals: {error}"), "Check the process's limits"))?;
    Ok(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = tokio::signal::ctrl_c() => {} }
    })
}
