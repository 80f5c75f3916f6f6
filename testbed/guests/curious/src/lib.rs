//! A policy for tests, which uses one of the imports that came after contract 0.1, and waits with what came of it.

use std::time::Duration;

use offramp_sdk::net::{Port, Tls};
use offramp_sdk::*;

const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Curious {
    #[serde(rename = "do")]
    deed: String,
    /// The port to reach. The host's own check of `port` would refuse what some tests try.
    at: Option<Port>,
    /// A port that `validate` demands of `allow`.
    needs: Option<Port>,
    /// A companion, a Secret or a gRPC method.
    name: String,
    message: Vec<u8>,
    tls: Option<Tls>,
}

impl Policy for Curious {
    fn validate(&self) -> Result<()> {
        let allow = allow::get()?;
        if let Some(port) = self.needs.as_ref().filter(|port| allow.lacks_port(port)) {
            bail!("it needs port {port}, and may see {:?}", allow.companions.keys());
        }
        assert!(self.deed != "panic-on-load", "too soon");
        Ok(())
    }

    fn answers(&self, _: Question) -> bool {
        self.deed != "decline-all"
    }
}

impl Curious {
    fn endpoint(&self, pod: &Pod) -> Result<net::Endpoint> {
        Ok(self.at.as_ref().context("`at` is not set")?.on(pod)?)
    }

    fn describe(departure: &Departure) -> Result<String> {
        let pod = &departure.pod;
        let ports = pods::ports(pod)?.into_iter().map(|it| format!("{}/{}={}", it.container, it.name, it.number));
        let conditions =
            pods::conditions(pod)?.into_iter().map(|it| format!("{}={:?}:{}", it.kind, it.status, it.reason));
        let (ports, mut conditions) = (Vec::from_iter(ports), Vec::from_iter(conditions));
        conditions.sort();
        let (kind, zone) = (departure.workload.kind(), pods::zone(pod)?.unwrap_or("no zone".into()));
        Ok(format!("{kind:?} in {zone}; {}; {}", ports.join(" "), conditions.join(" ")))
    }

    fn poll_companions(&self) -> Result<String> {
        let mut answers = Vec::new();
        for pod in pods::companions(&self.name)? {
            answers.push(format!("{} {}", pod.name, http::get(self.endpoint(&pod)?, "/drained").send()?.status));
        }
        Ok(format!("companions: [{}]", answers.join(", ")))
    }

    /// Speaks as a client of NATS does: the server greets in the clear, and all else is secured.
    fn ping(&self, pod: &Pod, layers: usize) -> Result<String> {
        let mut stream = tcp::connect(&self.endpoint(pod)?, PATIENCE)?;
        let greeting = stream.read_line(4096)?;
        for _ in 0..layers {
            stream = stream.start_tls(self.tls.as_ref().context("`tls` is not set")?)?;
        }
        stream.write(b"CONNECT {\"verbose\":false}\r\nPING\r\n")?;
        let reply = stream.read_line(4096)?;
        Ok(format!("{} then {}", text(greeting.get(..4).unwrap_or_default()), text(&reply)))
    }

    fn act(&self, departure: &Departure) -> Result<String> {
        let pod = &departure.pod;
        match self.deed.as_str() {
            "describe" => Self::describe(departure),
            "poll-companions" => self.poll_companions(),
            "ping" => self.ping(pod, 1),
            "ping-in-two-layers" => self.ping(pod, 2),
            "grpc" => {
                let call = grpc::call(self.endpoint(pod)?.tls(self.tls.as_ref()), &self.name, &self.message);
                Ok(format!("replied {}", call.timeout(PATIENCE).send()?.escape_ascii()))
            }
            "panic" => {
                let secret = secrets::text(&self.name, "password")?;
                log::debug("starting");
                log::warn(&format!("the password is {secret}"));
                panic!("{secret} is\nwrong")
            }
            other => bail!("`{other}` is not a deed"),
        }
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

impl Removal for Curious {
    type State = ();

    fn prepare(&self, departure: &Departure, (): &mut ()) -> Result<Verdict> {
        Ok(Wait { retry_after: Some(1000), ..Wait::new(self.act(departure)?) }.into())
    }
}

impl Order for Curious {
    fn next(&self, _: &Workload, candidates: &[String]) -> Result<Choice> {
        bail!("the candidates are {}", candidates.join(" "))
    }
}

export!(Curious: Removal, Order);
