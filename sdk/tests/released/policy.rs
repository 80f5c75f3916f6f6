//! The traits and the macros, as a policy uses them.

use offramp_sdk::*;

/// Implements only what 0.1.0 required, so a new item without a default breaks it.
#[derive(serde::Deserialize)]
pub struct Minimal {}

impl Policy for Minimal {}

impl Removal for Minimal {
    type State = u32;

    fn prepare(&self, departure: &Departure, asked: &mut u32) -> Result<Verdict> {
        *asked += 1;
        self.preview(departure)
    }
}

impl Preview for Minimal {
    fn preview(&self, departure: &Departure) -> Result<Verdict> {
        if departure.peers().next().is_none() {
            bail!("{} is alone", departure.pod.name);
        }
        Ok(Verdict::go(departure.cause.name()))
    }
}

impl Order for Minimal {
    fn next(&self, _: &Workload, candidates: &[String]) -> Result<Choice> {
        Ok(Choice::Pod(candidates.first().context("no candidates")?.clone()))
    }
}

impl Cleanup for Minimal {
    fn review(&self, _: &Pod) -> Result<Disposal> {
        Ok(Disposal::Keep)
    }
}

impl Repair for Minimal {
    fn check_pod(&self, _: &Workload, pod: &Pod) -> Result<Diagnosis> {
        Ok(Diagnosis::replace(pod, "it is broken"))
    }
}

export!(Minimal: Removal, Preview, Order, Cleanup, Repair);
export!(Minimal: Cleanup,);

typed! {
    testing::policy::<Minimal>: fn(&str) -> Result<Minimal>;
    Policy::validate: fn(&Minimal) -> Result<()>;
    Removal::finish: fn(&Minimal, &Departure, &Outcome, &mut u32) -> Result<Conclusion>;
    Repair::check_set: fn(&Minimal, &Workload) -> Result<Diagnosis>;
}

#[test]
fn a_policy_answers_and_the_defaults_object_to_nothing() -> Result<()> {
    let policy: Minimal = testing::policy("{}")?;
    let leaving = |replicas| testing::departure(Cause::Eviction, "db-0", testing::stateful_set("db", replicas));
    let mut asked = 0;
    assert_eq!(policy.prepare(&leaving(2), &mut asked)?, Verdict::go("eviction"));
    assert_eq!(policy.prepare(&leaving(1), &mut asked), Err(Error::new("db-0 is alone")));
    assert_eq!(policy.finish(&leaving(2), &Outcome::Left, &mut asked)?, Conclusion::Done);
    assert_eq!(policy.check_set(&leaving(2).workload)?, Diagnosis::Healthy);
    assert_eq!(asked, 2);
    Ok(())
}
