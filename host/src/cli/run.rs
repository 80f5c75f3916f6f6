//! `offramp run`: the process's chores, from start to SIGTERM.

use std::io::IsTerminal;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Result, ensure};
use humantime::parse_duration;
use kube::Client;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Semaphore, watch};
use tracing_subscriber::EnvFilter;

use super::local::{Local, SandboxArgs};
use crate::config::exclusions::Exclusions;
use crate::config::names::{HEALTH_PORT, Install, WEBHOOK_PORT};
use crate::controller::{self, Context, Feeds, Standby};
use crate::domain::model::millis;
use crate::k8s::{
    self, Connection, Elector, Guards, Installed, Leadership, NeighbourWatch, NetworkWatch, Throttle, WatchHealth,
    Writer, explain,
};
use crate::plugin::fetch::Modules;
use crate::plugin::io::{ClusterIo, Dialler, Route};
use crate::plugin::record::Recorder;
use crate::plugin::sandbox::Sandbox;
use crate::server::{
    Certificates, EarlyHolds, Health, Judge, Listener, PolicyCheck, ProbeAnswers, Stage, Webhook, keep_probing,
};
use crate::support::own_thread::OwnThread;
use crate::support::supervise::{catch_panic, for_ever};
use crate::support::sync::{Task, lock, spawn};

const REPORTS_AT_ONCE: usize = 4;
/// Several namespaces' share, so that one whose writes hang in a webhook does not stall the rest.
const LABEL_WRITES_AT_ONCE: usize = 64;
/// How long a new leader keeps what it compiled as a standby. After that its loaders read the cache on disk.
const LOADERS_CATCH_UP: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct Args {
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    install: Install,
    #[command(flatten)]
    exclusions: Exclusions,
    /// Hold every guarded pod, start nothing and clean up nothing
    #[arg(long, env = "OFFRAMP_PAUSED")]
    paused: bool,
    /// How plugins reach pods
    #[arg(long, value_enum, default_value_t = Route::Auto)]
    reach: Route,
    /// Where to serve the webhooks
    #[arg(long, value_name = "ADDRESS", default_value_t = any_address(WEBHOOK_PORT))]
    webhook_address: SocketAddr,
    /// Where to serve /healthz, /readyz and /metrics
    #[arg(long, value_name = "ADDRESS", default_value_t = any_address(HEALTH_PORT))]
    health_address: SocketAddr,
    /// Serve tls.crt and tls.key from this folder, in place of a self-managed certificate
    #[arg(long, value_name = "DIR")]
    tls_dir: Option<PathBuf>,
    /// How often the self-managed certificate is replaced
    #[arg(long, value_name = "TIME", default_value = "30d", value_parser = parse_duration)]
    certificate_period: Duration,
    /// How long a silent leader keeps the lease
    #[arg(long, value_name = "TIME", default_value = "15s", value_parser = parse_duration)]
    lease_duration: Duration,
    /// How long to keep answering webhooks after SIGTERM
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = parse_duration)]
    shutdown_delay: Duration,
    /// How long an eviction lasts without being repeated
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = parse_duration)]
    eviction_lapse: Duration,
    /// Overrule a policy that has held an eviction for this long [default: never]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    max_eviction_hold: Option<Duration>,
    /// A node with this taint dies so soon after; may be repeated, and then replaces the defaults
    #[arg(long, value_name = "TAINT=TIME", value_parser = notice)]
    #[arg(default_values = ["aws-node-termination-handler/spot-itn=2m", "cloud.google.com/impending-node-termination=30s"])]
    node_deadline: Vec<(String, Duration)>,
    /// The ceiling on all cleanup policies together
    #[arg(long, value_name = "N", default_value_t = 3000, value_parser = clap::value_parser!(u32).range(1..))]
    max_deletes_per_minute: u32,
    /// Policies in one namespace
    #[arg(long, value_name = "N", default_value_t = 100)]
    max_policies: usize,
    /// Record each decision in this folder, for `offramp replay`
    #[arg(long, value_name = "DIR")]
    record_dir: Option<PathBuf>,
    /// The oldest recordings go once they pass this size
    #[arg(long, value_name = "MIB", default_value_t = 32)]
    record_mib: u16,
    /// RUST_LOG sets the level
    #[arg(long, value_enum, default_value_t = LogFormat::Human)]
    log_format: LogFormat,
    #[command(flatten)]
    sandbox: SandboxArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Human,
    Json,
}

fn any_address(port: u16) -> SocketAddr {
    (std::net::Ipv6Addr::UNSPECIFIED, port).into()
}

/// What lasts as long as the process.
struct Host {
    args: Args,
    client: Client,
    health: Arc<Health>,
    installed: Arc<Installed>,
    network: Arc<NetworkWatch>,
    sandbox: Arc<Sandbox>,
    modules: Arc<Modules>,
    recorder: Option<Arc<Recorder>>,
}

fn notice(text: &str) -> Result<(String, Duration)> {
    let (taint, time) = text.split_once('=').unwrap_or((text, ""));
    let time = parse_duration(time).ok().filter(|_| crate::config::policy::is_label_key(taint));
    anyhow::Context::context(
        time.map(|time| (taint.into(), time)),
        "give a taint's key and a time, as in example.com/spot=2m",
    )
}

pub async fn run(args: Args) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    for (flag, time) in [
        ("lease-duration", args.lease_duration),
        ("eviction-lapse", args.eviction_lapse),
        ("certificate-period", args.certificate_period),
    ]
    .into_iter()
    .chain(args.max_eviction_hold.map(|time| ("max-eviction-hold", time)))
    {
        ensure!((1..=10 * 366 * 86_400).contains(&time.as_secs()), "--{flag} must be between a second and ten years");
    }
    start_logging(args.log_format);
    raise_file_limit();
    let client = args.connection.client().await?;
    let Local { sandbox, modules } = args.sandbox.open(Some((client.clone(), args.install.clone())))?;
    let recorder =
        args.record_dir.as_ref().map(|dir| Recorder::open(dir, u64::from(args.record_mib) << 20)).transpose()?;
    // The webhooks get a thread of their own, so that no amount of other work makes them miss their deadline.
    let answering = OwnThread::start("webhook")?;
    let webhook_listener = answering.spawn(Listener::bind(args.webhook_address, "--webhook-address")).await??;
    let health_listener = Listener::bind(args.health_address, "--health-address").await?;

    let (guards, _guard_watches) = Guards::watch(&client, &args.install);
    let (installed, _install_watches) = Installed::watch(&client, &args.install);
    let (api, parts) = (client.clone(), installed.clone());
    let _path = spawn(for_ever("webhook path", move || crate::server::keep_path_secret(api.clone(), parts.clone())));
    let certificates = Arc::new(Certificates::default());
    let _certificates = keep_certificates(&args, &client, &installed, &certificates);
    let (stage, stages) = watch::channel(Stage::Serving);
    let (metrics, watches, leadership, started) = Default::default();
    let health = Arc::new(Health {
        guards: guards.clone(),
        certificates,
        metrics,
        watches,
        stage: stages.clone(),
        leadership,
        started,
    });
    let (sandbox, modules) = (Arc::new(sandbox), Arc::new(modules));
    let judge = Arc::new(Judge {
        client: client.clone(),
        guards: guards.clone(),
        installed: installed.clone(),
        own_user: Default::default(),
        eviction_lapse: millis(args.eviction_lapse),
        nodes: Default::default(),
    });
    let network = Arc::new(NetworkWatch::new(&client, &args.install));
    let policies = PolicyCheck {
        holds: EarlyHolds {
            client: client.clone(),
            guards,
            network: network.clone(),
            install: args.install.clone(),
            exclusions: args.exclusions.clone(),
        },
        sandbox: sandbox.clone(),
        modules: modules.clone(),
        probes: ProbeAnswers { client: client.clone(), install: args.install.clone(), route: args.reach },
        loads: Default::default(),
    };
    let webhook = Arc::new(Webhook::new(judge.clone(), Some(policies), health.metrics.clone()));

    let (tls, checked) = (Some(health.certificates.acceptor()?), health.clone());
    let webhooks =
        answering.spawn(webhook_listener.serve(tls, stages.clone(), move |request| webhook.clone().handle(request)));
    let probes = spawn(
        health_listener.serve(None, stages, move |request| std::future::ready(checked.answer(request.uri().path()))),
    );

    let mut elector = Elector::new(&client, &args.install.namespace, args.lease_duration);
    let host = Host { args, client, health, installed, network, sandbox, modules, recorder: recorder.map(Arc::new) };
    let _housekeeping = spawn(super::housekeeping::run(host.sandbox.clone()));
    tokio::select! {
        () = host.serve(&judge, &mut elector) => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }

    // Calls in flight have just been abandoned, which is as safe as a crash.
    tracing::info!("shutting down");
    stage.send_replace(Stage::Draining);
    let released = async {
        match tokio::time::timeout(Duration::from_secs(3), elector.release()).await {
            Ok(Ok(())) => {}
            _ => tracing::warn!("could not release the lease, so it will run out"),
        }
    };
    tokio::join!(released, tokio::time::sleep(host.args.shutdown_delay));
    stage.send_replace(Stage::Closing);
    tokio::try_join!(webhooks, probes)?;
    Ok(())
}

impl Host {
    /// Runs for ever: as a standby, as the leader, and as a standby again.
    async fn serve(&self, judge: &Judge, elector: &mut Elector) {
        self.health.guards.health.wait_until_synced().await;
        self.installed.health.wait_until_synced().await;
        let own_user = own_user(&self.client).await;
        judge.own_user.set(own_user.clone()).ok();
        self.health.started.store(true, Ordering::Release);
        tracing::info!(version = env!("CARGO_PKG_VERSION"), "started");
        let (client, namespace) = (self.client.clone(), self.args.install.namespace.clone());
        let (installed, metrics) = (self.installed.clone(), self.health.metrics.clone());
        let probe = move || keep_probing(client.clone(), namespace.clone(), installed.clone(), metrics.clone());
        let _probing = spawn(for_ever("webhook probe", probe));
        loop {
            let mut standby = Standby::new(&self.client, &self.args.install, &self.sandbox, &self.modules);
            let leadership = tokio::select! {
                leadership = elector.acquire() => leadership,
                never = standby.keep_compiling() => match never {},
            };
            let plugins = standby.into_plugins();
            let _kept = spawn(async move {
                tokio::time::sleep(LOADERS_CATCH_UP).await;
                drop(plugins);
            });
            tracing::info!("leading");
            *lock(&self.health.leadership) = leadership.clone();
            let (neighbours, _watch) =
                NeighbourWatch::start(&self.client, &self.args.install, self.args.node_deadline.clone());
            let context = self.context(leadership, neighbours, own_user.clone());
            let _reported = self.health.watches.add(context.health.clone());
            let _tied = spawn(k8s::tie_gates_to_crd(context.writer.clone(), self.installed.changes()));
            let mut work = spawn(catch_panic("controller", controller::run(context)));
            tokio::select! {
                () = elector.keep() => tracing::warn!("lost the lease; standing by"),
                _ = &mut work => {
                    tracing::error!("the controller stopped; starting it again");
                    elector.release().await.ok();
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            }
        }
    }

    fn context(&self, leadership: Leadership, neighbours: Arc<NeighbourWatch>, own_user: String) -> Context {
        let (args, client, install, health) =
            (&self.args, self.client.clone(), self.args.install.clone(), WatchHealth::default());
        let writer = Writer {
            client: client.clone(),
            install: install.clone(),
            leadership: leadership.clone(),
            watches: vec![self.health.guards.health.clone(), health.clone()],
            paused: args.paused,
        };
        let cluster_io = ClusterIo {
            client,
            install,
            dialler: Dialler::new(args.reach),
            kinds: Default::default(),
            leadership: Some(leadership),
        };
        Context {
            writer: Arc::new(writer),
            neighbours,
            network: self.network.clone(),
            own_user,
            exclusions: args.exclusions.clone(),
            guards: self.health.guards.clone(),
            sandbox: self.sandbox.clone(),
            modules: self.modules.clone(),
            cluster_io: Arc::new(cluster_io),
            metrics: self.health.metrics.clone(),
            installed: self.installed.clone(),
            recorder: self.recorder.clone(),
            health,
            tenant_watches: self.health.watches.clone(),
            eviction_lapse: millis(args.eviction_lapse),
            ceiling: Throttle::per_minute(args.max_deletes_per_minute),
            max_policies: args.max_policies,
            max_eviction_hold: args.max_eviction_hold.map(millis),
            feeds: Feeds::new(&self.client, &args.install),
            nodes: Default::default(),
            reports: Semaphore::new(REPORTS_AT_ONCE),
            label_writes: Semaphore::new(LABEL_WRITES_AT_ONCE),
        }
    }
}

fn keep_certificates(args: &Args, client: &Client, installed: &Arc<Installed>, kept: &Arc<Certificates>) -> Task<()> {
    let (client, installed, kept) = (client.clone(), installed.clone(), kept.clone());
    let (namespace, period) = (args.install.namespace.clone(), millis(args.certificate_period));
    match args.tls_dir.clone() {
        Some(dir) => spawn(for_ever("certificates", move || kept.clone().follow_files(dir.clone()))),
        None => spawn(for_ever("certificates", move || {
            kept.clone().keep_issued(client.clone(), namespace.clone(), installed.clone(), period)
        })),
    }
}

/// The webhook must know the host's own deletes, whoever it runs as.
async fn own_user(client: &Client) -> String {
    loop {
        match k8s::user_name(client).await {
            Ok(name) => return name.unwrap_or_default(),
            Err(error) => tracing::warn!("cannot learn who the host runs as: {}", explain(&error.into())),
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

fn start_logging(format: LogFormat) {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "offramp=info,plugin=info".into());
    let logger = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_target(false);
    match format {
        LogFormat::Human => logger.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => logger.json().flatten_event(true).init(),
    }
}

/// Each module and each watch holds a descriptor, and the usual soft limit is 1,024.
fn raise_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).ok();
}

#[cfg(test)]
mod tests {
    use clap::{Args as _, FromArgMatches};

    #[test]
    fn scenarios_and_histories_run_with_the_hosts_default_lapse() {
        let matches = super::Args::augment_args(clap::Command::new("run")).get_matches_from(["run"]);
        let lapse = super::Args::from_arg_matches(&matches).unwrap().eviction_lapse;
        assert_eq!(super::millis(lapse), crate::domain::plan::EVICTION_LAPSES);
    }
}
