//! Keeps procedures from beginning outside their policies' windows.

use crate::domain::model::*;
use crate::domain::plan::Hold;
use crate::domain::plan::deployment::recreate;
use crate::domain::plan::facts::Facts;

/// Windows repeat each week. The second allows for a change of daylight saving.
const LOOKS_AHEAD: Millis = 15 * 24 * HOUR;

pub fn window_hold(facts: &Facts, pod: &Pod, cause: Cause) -> Option<Hold> {
    if facts.is_hurried(pod) || recreate::must_follow(facts, pod) {
        return None;
    }
    // Under `Recreate` a pod that is down gets no fix by leaving before the others, and may yet recover.
    let waits_with_others = cause == Cause::Rollout && !pod.ready && recreate::takes(facts, pod);
    let pod = waits_with_others.then(|| recreate::first_pod(facts)).flatten().unwrap_or(pod);
    let (hold, opens) = closed_window(&Vec::from_iter(facts.view.rules_in_force()), pod, cause, facts.view.now)?;
    facts.clock.wake_at(opens);
    Some(hold)
}

/// Why the pod waits for a window, and when to look again. A pod that is down waits for none, since it has nothing to
/// lose and needs its fix.
pub fn closed_window(rules: &[&Rule], pod: &Pod, cause: Cause, now: Time) -> Option<(Hold, Time)> {
    let rules: Vec<&Rule> = rules.iter().copied().filter(|rule| pod.ready && rule.selects(pod)).collect();
    let closed_at = |time| rules.iter().find_map(|rule| Some((*rule, next_opening(rule, cause, time)?)));
    let (first, (mut opens, mut window)) = closed_at(now)?;
    while let Some((_, later)) = closed_at(opens) {
        (opens, window) = later;
        if opens > now + LOOKS_AHEAD {
            let with_windows =
                rules.iter().filter(|rule| rule.windows.iter().any(|window| window.causes.contains(cause)));
            return Some((Hold::WindowsApart(with_windows.map(|rule| rule.name.clone()).collect()), now + 24 * HOUR));
        }
    }
    Some((Hold::Window { policy: first.name.clone(), cause, opens: window.spell(opens) }, opens))
}

/// None if the policy lets such a procedure begin at this time.
fn next_opening(rule: &Rule, cause: Cause, time: Time) -> Option<(Time, &Window)> {
    let windows = || rule.windows.iter().filter(|window| window.causes.contains(cause));
    if windows().any(|window| window.is_open(time)) {
        return None;
    }
    windows()
        .map(|window| (window.next_opening(time).unwrap_or(time + LOOKS_AHEAD), window))
        .min_by_key(|(opens, _)| *opens)
}
