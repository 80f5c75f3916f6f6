//! Whether a pod's app is known not to be running, and whether such a pod may go.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Cause, ClaimFate, Container, ContainerState, Departure, Phase, Pod, RestartPolicy, Termination, Verdict};

/// This many restarts make a crash loop.
const LOOP: u32 = 3;
/// A run that lasts this long ends a crash loop, as it ends the kubelet's back-off.
const STEADY_RUN: Duration = Duration::from_secs(600);
/// The kubelet backs off for five minutes at most, so a container that is down for this long cannot start.
const LONGEST_PAUSE: Duration = Duration::from_secs(360);
/// The kubelet writes a pod's start and its first Ready condition together, in whole seconds.
const FIRST_STATUS_MILLIS: u64 = 2000;

/// What it means for a departure that the pod's app is not running. See [`Departure::stopped`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stopped {
    /// It has not run in this pod, it will not run there again, or the replacement gets its claim. The pod may go.
    NothingToLose,
    /// It cannot stay up, so waiting would save nothing. The pod may go, and takes any `emptyDir` with it.
    KeepsCrashing,
    /// The kubelet will start it again, and it will then find the work that it left in the pod. The pod stays.
    Restarting,
    /// After this scale-down nothing would pick up the work on its claim. The pod stays.
    StrandsClaim,
}

impl Stopped {
    /// Whether the pod may go with its app unasked.
    pub fn may_go(self) -> bool {
        matches!(self, Self::NothingToLose | Self::KeepsCrashing)
    }

    /// The answer to `prepare` or `preview`.
    pub fn verdict(self) -> Verdict {
        let reason = match self {
            Self::NothingToLose => "its app is not running, and waiting would save nothing",
            Self::KeepsCrashing => "its app is not running and keeps crashing, so it goes unprepared",
            Self::Restarting => {
                "its app has crashed, and may have left work in the pod; waiting for it to restart, or for \
                 `offramp release`"
            }
            Self::StrandsClaim => {
                "its app is not running, and its volume may hold work, so start it or run `offramp release`"
            }
        };
        if self.may_go() { Verdict::go(reason) } else { Verdict::wait(reason) }
    }
}

/// Whether the app has answered during this departure, which tells a crash in mid-drain from a pod that was broken
/// already. Keep it in the plugin's state. The default is "not yet".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Answered {
    restarts: Option<u32>,
}

impl Answered {
    /// Call this whenever the departing pod's app answers, whatever it says.
    pub fn note(&mut self, pod: &Pod) {
        // The kubelet can lose its restart counts when the node reboots.
        self.restarts = Some(pod.restarts().min(self.restarts.unwrap_or(u32::MAX)));
    }
}

impl Departure {
    /// The rule for a pod whose [app is stopped](Pod::app_is_stopped). `None` means that it may be running, so ask it.
    ///
    /// A plugin cannot see an `emptyDir` or a `hostPath`, so any app that has run may have left work in its pod.
    ///
    /// ```
    /// # use offramp_sdk::{Answered, Cause, Stopped, testing};
    /// # let _world = testing::World::new().enter();
    /// let mut departure = testing::departure(Cause::ScaleDown, "app-2", testing::stateful_set("app", 3));
    /// testing::drop_claims(&mut departure);
    /// assert_eq!(departure.stopped(None, Answered::default()), None);
    /// testing::crash(&mut departure, "app-2");
    /// assert_eq!(departure.stopped(None, Answered::default()), Some(Stopped::Restarting));
    /// ```
    pub fn stopped(&self, container: Option<&str>, answered: Answered) -> Option<Stopped> {
        let pod = &self.pod;
        if self.never_ran || (self.has_no_claims() && pod.is_untouched()) {
            return Some(Stopped::NothingToLose);
        }
        if !pod.app_is_stopped(container) {
            return None;
        }
        if self.cause == Cause::ScaleDown && !self.has_no_claims() {
            return Some(Stopped::StrandsClaim);
        }
        let has_run = |it: &Container| it.restarts > 0 || last_run(it).is_some() || answered.restarts.is_some();
        let crashed: Vec<_> = pod.app(container).filter(|it| has_run(it) && pod.will_restart(it)).collect();
        Some(match crashed.iter().any(|container| self.awaits(container, answered)) {
            true => Stopped::Restarting,
            false if crashed.is_empty() || self.hands_claim_on() => Stopped::NothingToLose,
            false => Stopped::KeepsCrashing,
        })
    }

    /// [That rule](Self::stopped) for the restart of a member whose peers hold copies of its data. `None` means that
    /// the cluster must be asked: the member may be running, or it keeps crashing and may have the last copy.
    pub fn stopped_member(&self, container: Option<&str>) -> Option<Verdict> {
        let stopped = self.stopped(container, Answered::default())?;
        (stopped != Stopped::KeepsCrashing || self.may_be_the_cure()).then(|| stopped.verdict())
    }

    /// Whether the replacement may differ from the pod, and so mend one that keeps crashing.
    pub fn may_be_the_cure(&self) -> bool {
        match self.cause {
            // An operator rolls its pods out by deleting them.
            Cause::Rollout | Cause::Deletion => true,
            Cause::Eviction | Cause::Repair => self.workload.outdated.contains(&self.pod.name),
            Cause::ScaleDown | Cause::Shutdown => false,
        }
    }

    fn hands_claim_on(&self) -> bool {
        self.claims == ClaimFate::Kept && self.pod.ordinal.is_some()
    }

    /// Whether a container that has crashed is worth waiting for.
    fn awaits(&self, container: &Container, answered: Answered) -> bool {
        let (pod, run) = (&self.pod, last_run(container));
        let ended_at = run.and_then(|run| known(run.finished_at)).or(pod.ready_changed_at).unwrap_or(pod.created_at);
        let lasted = run.and_then(|run| known(run.started_at)).map_or(0, |start| ended_at.saturating_sub(start));
        let was_brief = Duration::from_millis(lasted) < STEADY_RUN;
        let gives_up = |restarts| (was_brief && restarts >= LOOP) || crate::since(ended_at) >= LONGEST_PAUSE;
        match answered.restarts {
            Some(_) if !self.hands_claim_on() && !self.may_be_the_cure() => true,
            Some(before) => !gives_up(container.restarts.min(pod.restarts().saturating_sub(before))),
            None if self.hands_claim_on() && ended_at <= self.since => false,
            None if was_brief && pod.was_never_ready() => false,
            None => !gives_up(container.restarts),
        }
    }
}

fn last_run(container: &Container) -> Option<&Termination> {
    match &container.state {
        ContainerState::Terminated(run) => Some(run),
        _ => container.last_termination.as_ref(),
    }
}

/// Runtimes write the epoch for a time that they do not know.
fn known(time: Option<u64>) -> Option<u64> {
    time.filter(|&time| time > 0)
}

impl Pod {
    /// Whether the named container, or with none or an unknown name every container, is known not
    /// to be running. A container that the kubelet has not reported on may be.
    ///
    /// A running init container or native sidecar counts here. [`Pod::app_is_stopped`] leaves them out.
    pub fn is_stopped(&self, container: Option<&str>) -> bool {
        self.all_stopped(container, self.containers.iter())
    }

    /// Whether the app is known not to be running. The app is the named container, or with none or
    /// an unknown name every container but the init containers, which include native sidecars.
    pub fn app_is_stopped(&self, container: Option<&str>) -> bool {
        self.all_stopped(container, self.app_containers())
    }

    /// Whether some container, other than an init container, is known not to be running. That may
    /// be a mere helper, so this needs other evidence too, such as a port that refuses.
    pub fn app_is_partly_stopped(&self) -> bool {
        self.has_ended() || self.app_containers().any(|container| self.has_stopped(container))
    }

    /// For a plugin that learns from its port that the app is down: the container to take for it. `None` stands for
    /// all of them, if all are stopped or none is.
    pub fn stopped_container(&self) -> Option<&str> {
        let stopped = self.app_containers().find(|container| self.has_stopped(container));
        stopped.filter(|_| !self.app_is_stopped(None)).map(|container| container.name.as_str())
    }

    fn app(&self, name: Option<&str>) -> impl Iterator<Item = &Container> {
        let named = self.containers.iter().find(|container| Some(container.name.as_str()) == name);
        named.into_iter().chain(self.app_containers().filter(move |_| named.is_none()))
    }

    fn restarts(&self) -> u32 {
        self.containers.iter().map(|container| container.restarts).fold(0, u32::saturating_add)
    }

    fn will_restart(&self, container: &Container) -> bool {
        !self.has_ended()
            && match (&container.state, self.restart_policy) {
                // A native sidecar restarts whatever the pod's policy.
                (ContainerState::Terminated(_), _) if container.init => true,
                (ContainerState::Terminated(_), RestartPolicy::Never) => false,
                (ContainerState::Terminated(run), RestartPolicy::OnFailure) => run.exit_code != 0,
                _ => true,
            }
    }

    /// Whether no kubelet has taken it on.
    fn is_untouched(&self) -> bool {
        let is_unreported = |container: &Container| container.state == ContainerState::Unknown;
        self.phase == Phase::Pending && self.started_at.is_none() && self.containers.iter().all(is_unreported)
    }

    fn was_never_ready(&self) -> bool {
        let times = self.ready_changed_at.zip(self.started_at);
        !self.ready && times.is_some_and(|(changed, started)| changed.saturating_sub(started) <= FIRST_STATUS_MILLIS)
    }

    fn all_stopped<'a>(&self, name: Option<&str>, otherwise: impl Iterator<Item = &'a Container>) -> bool {
        let mut otherwise = otherwise.peekable();
        self.has_ended()
            || match self.containers.iter().find(|container| Some(container.name.as_str()) == name) {
                Some(named) => self.has_stopped(named),
                None => otherwise.peek().is_some() && otherwise.all(|container| self.has_stopped(container)),
            }
    }

    fn app_containers(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().filter(|container| !container.init)
    }

    fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }

    fn has_stopped(&self, container: &Container) -> bool {
        match container.state {
            ContainerState::Waiting(_) | ContainerState::Terminated(_) => true,
            ContainerState::Unknown => self.phase == Phase::Pending && self.node.is_none(),
            ContainerState::Running(_) => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing;

    const CAUSES: [Cause; 5] = [Cause::ScaleDown, Cause::Eviction, Cause::Repair, Cause::Rollout, Cause::Deletion];

    /// The departure of a pod with no claims, and the note that its app has answered.
    fn draining(cause: Cause) -> (Departure, Answered) {
        let mut departure = testing::departure(cause, "db-2", testing::stateful_set("db", 3));
        testing::drop_claims(&mut departure);
        let mut answered = Answered::default();
        answered.note(&departure.pod);
        (departure, answered)
    }

    #[test]
    fn a_crash_in_mid_drain_is_waited_out_and_only_a_cure_gives_up_on_a_loop() {
        for cause in CAUSES {
            let world = testing::World::new().enter();
            let (mut departure, answered) = draining(cause);
            for _ in 0..3 {
                testing::crash(&mut departure, "db-2");
                assert_eq!(departure.stopped(None, answered), Some(Stopped::Restarting), "{cause:?}");
            }
            testing::crash(&mut departure, "db-2");
            let is_cure = matches!(cause, Cause::Rollout | Cause::Deletion);
            assert_eq!(departure.stopped(None, answered).unwrap().may_go(), is_cure, "{cause:?}");
            world.advance(Duration::from_secs(3600));
            assert_eq!(departure.stopped(None, answered).unwrap().may_go(), is_cure, "{cause:?}");
            departure.workload.outdated.push("db-2".into());
            assert_eq!(departure.stopped(None, answered).unwrap().may_go(), cause != Cause::ScaleDown, "{cause:?}");
        }
    }

    #[test]
    fn restarts_from_before_the_drain_are_no_loop() {
        let _world = testing::World::new().enter();
        let (mut departure, mut answered) = (draining(Cause::Rollout).0, Answered::default());
        departure.pod.containers[0].restarts = 9;
        answered.note(&departure.pod);
        testing::crash(&mut departure, "db-2");
        assert_eq!(departure.stopped(None, Answered::default()), Some(Stopped::Restarting), "it ran for an hour");
        testing::crash(&mut departure, "db-2");
        assert_eq!(departure.stopped(None, answered), Some(Stopped::Restarting));
    }

    #[test]
    fn a_pod_that_was_broken_already_goes_once_it_is_plain_that_it_will_not_stay_up() {
        let signs: [fn(&mut Departure, &testing::Entered); 3] = [
            |it, _| testing::crash_loop(it, "db-2"),
            |_, world| world.advance(LONGEST_PAUSE),
            |it, _| {
                testing::crash(it, "db-2");
                it.pod.ready_changed_at = it.pod.started_at;
            },
        ];
        for (cause, sign) in CAUSES.into_iter().flat_map(|cause| signs.map(|sign| (cause, sign))) {
            let world = testing::World::new().enter();
            let mut departure = draining(cause).0;
            testing::crash(&mut departure, "db-2");
            assert_eq!(departure.stopped(None, Answered::default()), Some(Stopped::Restarting));
            sign(&mut departure, &world);
            assert_eq!(departure.stopped(None, Answered::default()), Some(Stopped::KeepsCrashing));
            assert_eq!(departure.stopped_member(None).is_some(), matches!(cause, Cause::Rollout | Cause::Deletion));
        }
    }

    #[test]
    fn a_claim_lets_a_crashed_pod_restart_unless_it_crashed_in_mid_drain() {
        let world = testing::World::new().enter();
        let mut departure = testing::departure(Cause::Eviction, "db-2", testing::stateful_set("db", 3));
        let answered = draining(Cause::Eviction).1;
        testing::crash(&mut departure, "db-2");
        assert_eq!(departure.stopped(None, Answered::default()), Some(Stopped::NothingToLose));
        assert_eq!(departure.stopped(None, answered), Some(Stopped::Restarting));
        world.advance(Duration::from_secs(1));
        testing::crash(&mut departure, "db-2");
        assert_eq!(departure.stopped(None, Answered::default()), Some(Stopped::Restarting), "the state was lost");
        testing::crash_loop(&mut departure, "db-2");
        assert_eq!(departure.stopped(None, answered), Some(Stopped::NothingToLose));
        departure.cause = Cause::ScaleDown;
        assert_eq!(departure.stopped(None, Answered::default()), Some(Stopped::StrandsClaim));
    }

    #[test]
    fn a_container_that_will_not_restart_is_not_waited_for() {
        let _world = testing::World::new().enter();
        for (phase, policy, exit_code, stopped) in [
            (Phase::Running, RestartPolicy::Always, 0, Stopped::Restarting),
            (Phase::Running, RestartPolicy::OnFailure, 1, Stopped::Restarting),
            (Phase::Running, RestartPolicy::OnFailure, 0, Stopped::NothingToLose),
            (Phase::Running, RestartPolicy::Never, 1, Stopped::NothingToLose),
            (Phase::Failed, RestartPolicy::Always, 1, Stopped::NothingToLose),
        ] {
            let (mut departure, answered) = draining(Cause::Eviction);
            testing::crash(&mut departure, "db-2");
            let pod = &mut departure.pod;
            let run = Termination { exit_code, ..pod.containers[0].last_termination.take().unwrap() };
            (pod.phase, pod.restart_policy, pod.containers[0].state) = (phase, policy, ContainerState::Terminated(run));
            assert_eq!(departure.stopped(None, answered), Some(stopped), "{phase:?} {policy:?} {exit_code}");
        }
    }

    #[test]
    fn a_pod_that_is_pending_again_after_a_reboot_may_hold_work() {
        let _world = testing::World::new().enter();
        let mut departure = draining(Cause::ScaleDown).0;
        testing::crash(&mut departure, "db-2");
        departure.pod.phase = Phase::Pending;
        assert!(!departure.is_pending_without_claims(None));
        departure.pod.containers[0].last_termination = None;
        assert!(departure.is_pending_without_claims(None));
    }

    /// The app waits for its image, and `helper` runs.
    fn with_helper(init: bool) -> Pod {
        let mut pod = testing::pod("db-0");
        pod.containers.push(Container { name: "helper".into(), init, ..pod.containers[0].clone() });
        pod.containers[0].state = ContainerState::Waiting("ImagePullBackOff".into());
        pod
    }

    #[test]
    fn a_native_sidecar_is_not_the_app_unless_it_is_named() {
        let pod = with_helper(true);
        assert!(pod.app_is_stopped(None) && pod.app_is_stopped(Some("unknown")));
        assert!(!pod.app_is_stopped(Some("helper")));
        assert!(!pod.is_stopped(None) && !pod.is_stopped(Some("unknown")));
    }

    #[test]
    fn any_ordinary_container_may_be_the_app_unless_one_is_named() {
        let pod = with_helper(false);
        assert!(!pod.app_is_stopped(None) && !pod.app_is_stopped(Some("unknown")));
        assert!(pod.app_is_stopped(Some("app")) && pod.app_is_partly_stopped());
    }

    #[test]
    fn a_stopped_init_container_says_nothing_of_the_app() {
        let mut pod = with_helper(false);
        pod.containers[0].init = true;
        assert!(!pod.app_is_partly_stopped());
        pod.containers.pop();
        assert!(!pod.app_is_stopped(None));
        pod.phase = Phase::Failed;
        assert!(pod.app_is_stopped(None) && pod.app_is_partly_stopped());
    }
}
