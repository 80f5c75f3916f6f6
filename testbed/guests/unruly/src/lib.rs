//! A policy for tests, which does whatever its settings say, however unwise.

use std::hint::black_box;
use std::time::Duration;

use offramp_sdk::*;

#[derive(Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Unruly {
    #[serde(rename = "do")]
    deed: String,
    /// Pods in the order of their rollout.
    order: Vec<String>,
    /// The pod to reach or to accuse, if not the one in question.
    pod: Option<String>,
    port: u16,
    path: String,
    name: String,
    kind: String,
    text: String,
    millis: u64,
    /// What to log while validating, at each level.
    notes: Vec<String>,
    warnings: Vec<String>,
    tls: Option<net::Tls>,
}

impl Policy for Unruly {
    fn validate(&self) -> Result<()> {
        self.notes.iter().for_each(|line| log::info(line));
        self.warnings.iter().for_each(|line| log::warn(line));
        if self.deed == "start-large" {
            black_box(vec![1u8; 16 << 20]);
        }
        Ok(())
    }
}

fn recurse(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX { 0 } else { black_box(recurse(depth + 1)) + 1 }
}

impl Unruly {
    /// Returns what came of it.
    fn act(&self, subject: &Pod, state: &mut String) -> Result<String> {
        let pod = Pod { name: self.pod.clone().unwrap_or(subject.name.clone()), ..subject.clone() };
        let (to, patience) = (pod.port(self.port).tls(self.tls.as_ref()), Duration::from_secs(2));
        let get = || http::get(to.clone(), &self.path).timeout(patience);
        let show =
            |response: http::Response| format!("{} {}", response.status, String::from_utf8_lossy(&response.body));
        Ok(match self.deed.as_str() {
            "spin" => loop {
                black_box(());
            },
            "recurse" => recurse(0).to_string(),
            "panic" => panic!("on purpose"),
            "grow" => loop {
                std::mem::forget(black_box(vec![1u8; 1 << 20]));
            },
            "sleep" => {
                wasip2::clocks::monotonic_clock::subscribe_duration(u64::MAX / 2).block();
                "woke".into()
            }
            "look-around" => {
                let (environment, files) =
                    (wasip2::cli::environment::get_environment(), wasip2::filesystem::preopens::get_directories());
                let socket = wasip2::sockets::tcp_create_socket::create_tcp_socket(
                    wasip2::sockets::network::IpAddressFamily::Ipv4,
                );
                format!("{} variables, {} folders, socket: {}", environment.len(), files.len(), socket.is_ok())
            }
            "huge-reason" => "x".repeat(8 << 20),
            "huge-state" => {
                *state = "x".repeat(100_000);
                "stored".into()
            }
            "flood-log" => loop {
                log::info(&"x".repeat(5000));
            },
            "flood-calls" => loop {
                secrets::get("none", "none").ok();
            },
            "flood-streams" => {
                std::iter::repeat_with(|| tcp::connect(&to, patience)).collect::<Result<Vec<_>, _>>()?.len().to_string()
            }
            "say" => {
                log::warn(&self.text);
                self.text.clone()
            }
            "get" => show(get().send()?),
            "keep-getting" => loop {
                if let Some(error) = get().send().err().filter(|error| error.kind == IoErrorKind::Unreachable) {
                    return Err(error.into());
                }
                wasip2::clocks::monotonic_clock::subscribe_duration(100_000_000).block();
            },
            "get-with-header" => show(get().header("X-Note", &self.text).send()?),
            "post" => show(http::post(to, &self.path).send()?),
            "read-line" => String::from_utf8_lossy(&tcp::connect(&to, patience)?.read_line(1 << 30)?).into(),
            "leak-secret" => {
                let secret = secrets::text(&self.name, "password")?;
                log::warn(&secret);
                let scrambled: String = secret.chars().rev().collect();
                format!("{secret} {}", show(get().header("Authorization", format!("Bearer {scrambled}")).send()?))
            }
            "read" => format!("found: {}", objects::get::<serde_json::Value>(&self.kind, &self.name)?.is_some()),
            "exec" => {
                String::from_utf8_lossy(&exec::run(&pod, &self.name, &["sh", "-c", &self.text], patience * 5)?.stdout)
                    .into()
            }
            _ => "waiting".into(),
        })
    }
}

impl Removal for Unruly {
    type State = String;

    fn prepare(&self, departure: &Departure, state: &mut String) -> Result<Verdict> {
        if self.deed == "agree" {
            return Ok(Verdict::go("agreed"));
        }
        let wait = Wait::new(self.act(&departure.pod, state)?);
        Ok(Wait { retry_after: Some(if self.deed == "wait" { self.millis } else { 1000 }), ..wait }.into())
    }
}

impl Preview for Unruly {
    fn preview(&self, departure: &Departure) -> Result<Verdict> {
        self.prepare(departure, &mut String::new())
    }
}

impl Order for Unruly {
    fn next(&self, _: &Workload, candidates: &[String]) -> Result<Choice> {
        let listed = self.order.iter().find(|name| candidates.contains(name));
        Ok(Choice::Pod(self.pod.as_ref().or(listed).or(candidates.last()).cloned().unwrap_or_default()))
    }
}

impl Repair for Unruly {
    fn check_pod(&self, _: &Workload, pod: &Pod) -> Result<Diagnosis> {
        let accused = self.pod.clone().unwrap_or(pod.name.clone());
        Ok(match pod.annotation("sick") {
            Some(_) => Diagnosis::Replace(Fault { pod: accused, reason: "it says that it is sick".into() }),
            None => Diagnosis::Healthy,
        })
    }
}

export!(Unruly: Removal, Preview, Order, Repair);
