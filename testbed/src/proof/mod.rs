//! The proof for every real server: a client writes while pods are rolled, evicted and scaled away, and each step must
//! end with the server at rest and taking writes. The test then looks for every write that was acknowledged.

mod writer;

use std::cell::Cell;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::Bed;
use writer::Writer;
pub use writer::Writes;

/// Generous, because it only bounds a failure.
pub const PATIENCE: Duration = Duration::from_secs(400);
/// With no policy nothing waits for a fault to pass, so one that lasts this long is reported.
const PATIENCE_WITH_TROUBLE: Duration = Duration::from_secs(60);

/// The error says what went wrong.
pub type Finding = Result<(), String>;

pub struct Proof<'a> {
    bed: &'a Bed,
    sets: Vec<String>,
    faults: Box<dyn Fn() -> Vec<String> + 'a>,
    writer: Writer,
    allows_trouble: Cell<bool>,
}

impl<'a> Proof<'a> {
    pub fn of(bed: &'a Bed, sets: &[impl ToString]) -> Self {
        let sets = sets.iter().map(ToString::to_string).collect();
        Self { bed, sets, faults: Box::new(Vec::new), writer: Writer::default(), allows_trouble: Cell::new(false) }
    }

    /// `faults` says what is wrong with the server at rest. Each step must end with nothing.
    pub fn judged_by(self, faults: impl Fn() -> Vec<String> + 'a) -> Self {
        Self { faults: Box::new(faults), ..self }
    }

    /// `write` stores a key, and says whether the server acknowledged it.
    pub fn while_writing(&self, write: impl FnMut(u32) -> bool + Send, steps: impl FnOnce()) -> Writes {
        self.writer.during(write, || {
            self.step("start", || Ok(()));
            steps();
        });
        let writes = self.writer.so_far();
        let (acknowledged, gap) = (writes.acknowledged.len(), writes.longest_gap.as_secs_f32());
        println!("  {acknowledged} writes acknowledged, {} refused, at most {gap:.1} s between two", writes.refused);
        writes
    }

    /// From now on what goes wrong is printed, and does not fail the test. That is for a server with no policy.
    pub fn allow_trouble(&self) {
        self.allows_trouble.set(true);
    }

    pub fn step(&self, name: &str, act: impl FnOnce() -> Finding) {
        let (began, refused) = (Instant::now(), self.writer.so_far().refused);
        let finding = act().and_then(|()| self.come_to_rest());
        println!(
            "  {name}: {} s, {} writes refused",
            began.elapsed().as_secs(),
            self.writer.so_far().refused - refused
        );
        self.note(name, finding);
    }

    pub fn note(&self, when: &str, finding: Finding) {
        if let Err(why) = finding {
            assert!(self.allows_trouble.get(), "{when}: {why}");
            println!("  WENT WRONG {when}: {why}");
        }
    }

    /// Tries until the probe succeeds or patience runs out, and returns its last result.
    pub fn retry<T>(&self, mut probe: impl FnMut() -> Result<T, String>) -> Result<T, String> {
        let give_up_at = Instant::now() + if self.allows_trouble.get() { PATIENCE_WITH_TROUBLE } else { PATIENCE };
        loop {
            match probe() {
                Err(_) if Instant::now() < give_up_at => std::thread::sleep(Duration::from_millis(250)),
                result => return result,
            }
        }
    }

    pub fn wait(&self, or_else: &str, mut condition: impl FnMut() -> bool) -> Finding {
        self.retry(|| if condition() { Ok(()) } else { Err(or_else.into()) })
    }

    /// Whether each set is at its size, up to date and ready, with no pod leaving.
    pub fn is_settled(&self) -> bool {
        let is_terminating = |pod: &Value| !pod["metadata"]["deletionTimestamp"].is_null();
        self.sets.iter().all(|set| self.bed.is_settled(set)) && !self.bed.list("pods").iter().any(is_terminating)
    }

    fn come_to_rest(&self) -> Finding {
        self.wait("the pods did not all become ready", || self.is_settled())?;
        let enough = self.writer.so_far().acknowledged.len() + 10;
        self.wait("it takes no writes", || self.writer.so_far().acknowledged.len() >= enough)?;
        self.retry(|| match (self.faults)().as_slice() {
            [] => Ok(()),
            faults => Err(faults.join("; ")),
        })
    }

    fn spec(&self, set: &str) -> Value {
        self.bed.get("statefulsets", set).expect("the set")["spec"].take()
    }

    fn replicas(&self, set: &str) -> u32 {
        serde_json::from_value(self.spec(set)["replicas"].take()).expect("a number of replicas")
    }

    /// Changes every set at once, as an upgrade of a chart does.
    pub fn roll_out(&self) {
        let bed = self.bed;
        let pods = self.sets.iter().flat_map(|set| (0..self.replicas(set)).map(move |n| (set, format!("{set}-{n}"))));
        let before: Vec<_> = pods.map(|(set, pod)| (set, bed.uid(&pod), pod)).collect();
        let change = json!({"spec": {"template": {"metadata": {"annotations": {"release": "2"}}}}});
        self.step("rollout", || {
            for set in &self.sets {
                bed.patch("statefulsets", set, &change);
            }
            before.iter().rev().try_for_each(|(set, uid, pod)| {
                // Such a set leaves its rollout to a person.
                if bed.get("guards", set).is_none() && self.spec(set)["updateStrategy"]["type"] == "OnDelete" {
                    bed.delete("pods", pod);
                }
                self.wait_for_replacement(pod, uid)
            })
        });
    }

    pub fn evict(&self, pod: &str) {
        let (bed, uid) = (self.bed, self.bed.uid(pod));
        self.step("eviction", || {
            self.retry(|| match bed.uid(pod) == uid {
                true => bed.evict(pod).map(drop).map_err(|(_, why)| format!("{pod} was not let go: {why}")),
                false => Ok(()),
            })?;
            self.wait_for_replacement(pod, &uid)
        });
    }

    fn wait_for_replacement(&self, pod: &str, old: &Option<String>) -> Finding {
        let is_new = || self.bed.uid(pod).is_some_and(|uid| Some(uid) != *old) && self.bed.is_ready(pod);
        self.wait(&format!("no new {pod} became ready"), is_new)
    }

    pub fn scale_down(&self, set: &str, replicas: u32) {
        self.step("scale-down", || self.shrink(set, replicas));
    }

    /// With nothing to hold it, the last pod has gone before anyone can think again.
    pub fn call_off_a_scale_down_too_late(&self, set: &str) {
        let replicas = self.replicas(set);
        self.step("called-off scale-down", || {
            let finding = self.shrink(set, replicas - 1);
            self.bed.scale(set, replicas);
            finding
        });
    }

    fn shrink(&self, set: &str, replicas: u32) -> Finding {
        let pod = format!("{set}-{replicas}");
        self.bed.scale(set, replicas);
        self.wait(&format!("{pod} did not go"), || self.bed.get("pods", &pod).is_none())
    }
}
