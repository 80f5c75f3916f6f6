//! Checks the settings on load.

use std::time::Duration;

use offramp_sdk::net::Tls;
use offramp_sdk::{Error, Policy, Question, Result, Span, allow, bail, flaws};

use crate::action::Action;
use crate::expression::{Expression, Field, Names, Need, Type, is_name};
use crate::settings::{List, Step, Steps};
use crate::{facts, sleep, stale};

/// The state has room to remember this many.
pub const MAX_STEPS: usize = 32;
const LISTS: [List; 4] = [List::Prepare, List::Restore, List::AfterLeaving, List::AfterJoining];

impl Policy for Steps {
    fn validate(&self) -> Result<()> {
        if self.prepare.as_ref().is_some_and(Vec::is_empty) {
            bail!("prepare: the list is empty, so nothing is waited for; add a step, or remove the key");
        }
        if !self.answers(Question::Removal) && self.order.is_none() && self.delete.is_none() {
            bail!(
                "there is nothing to do; give `prepare`, `restore`, `afterLeaving`, `afterJoining`, `order` or `delete`"
            );
        }
        self.values.validate()?;
        let values = self.values.fields();
        let values = Type::Record(&[&values]);
        self.never_names_peers.set(true);
        LISTS.into_iter().try_for_each(|list| self.check_list(list, values))?;
        if let Some(order) = &*self.order {
            let names =
                check_action("order", order.actions(), *order.timeout, facts::member_names().with("values", values))?;
            if order.last.is_none() && order.lowest.is_none() {
                bail!("order: nothing ranks the pods; give `last`, `lowest` or both");
            }
            check_condition("order.last", order.last.as_ref(), &names)?;
            if let Some(lowest) = &*order.lowest {
                lowest.check_value("order.lowest", &names, Need::Number)?;
            }
        }
        check_condition("delete", self.delete.as_ref(), &facts::pod_names())?;
        self.tls.as_ref().map_or(Ok(()), Tls::validate)?;
        self.report_what_allow_lacks()
    }

    fn answers(&self, question: Question) -> bool {
        match question {
            Question::Removal | Question::Preview => LISTS.iter().any(|list| !self.list(*list).is_empty()),
            Question::Order => self.order.is_some(),
            Question::Cleanup => self.delete.is_some(),
            Question::Joining => !self.list(List::AfterJoining).is_empty(),
            Question::Repair => false,
        }
    }

    /// `afterLeaving` always calls a peer.
    fn ignores_peers(&self) -> bool {
        let calls_others = LISTS.iter().flat_map(|list| self.list(*list)).any(Step::names_other_pods);
        self.never_names_peers.get() && !calls_others && self.list(List::AfterLeaving).is_empty()
    }
}

impl Steps {
    /// A step of `restore` that is denied would otherwise show only after the app has been changed.
    fn report_what_allow_lacks(&self) -> Result<()> {
        let allow = allow::get()?;
        let report = |key: &str, action: Option<Action>, companion| {
            if let Some(problem) = action.and_then(|action| action.lacking_from(&allow, companion)) {
                flaws::report(&format!("settings.{key} {problem}"));
            }
        };
        for list in LISTS {
            for (index, step) in self.list(list).iter().enumerate() {
                report(&format!("{}[{index}]", list.key()), step.action(), step.companion.as_ref());
            }
        }
        report("order", self.order.as_ref().and_then(|order| order.actions().next()), None);
        Ok(())
    }

    fn check_list(&self, list: List, values: Type) -> Result<()> {
        let steps = self.list(list);
        if steps.len() > MAX_STEPS {
            bail!("{}: a list may have {MAX_STEPS} steps; join some conditions with &&", list.key());
        }
        if steps.iter().filter(|step| step.sleep.is_some()).count() > sleep::MAX_IN_LIST {
            bail!("{}: a list may have {} sleeps; join some", list.key(), sleep::MAX_IN_LIST);
        }
        let prepared = if matches!(list, List::Prepare | List::AfterJoining) { &[] } else { self.list(List::Prepare) };
        let mut kept: Vec<Field> =
            prepared.iter().flat_map(Step::keeps).map(|(name, _)| (&**name, Type::Any)).collect();
        for (index, step) in steps.iter().enumerate() {
            let key = format!("{}[{index}]", list.key());
            let names = facts::departure_names(list).with("values", values).watching("peers", &self.never_names_peers);
            check_step(&key, step, list, names.with("kept", Type::Record(&[&kept])))?;
            // The same expression only reads the value afresh.
            let earlier = || steps[..index].iter().flat_map(Step::keeps);
            let is_new = |(name, value): &(&String, &Expression)| {
                !earlier().any(|(known, its)| known == *name && its.source() == value.source())
            };
            for (name, _) in step.keeps().filter(is_new) {
                if kept.iter().any(|(known, _)| known == name) {
                    bail!("{key}.keep.{name}: an earlier step keeps a value of this name; choose another");
                }
                kept.push((name, Type::Any));
            }
        }
        stale::report(list, steps);
        Ok(())
    }
}

fn check_step(key: &str, step: &Step, list: List, mut names: Names) -> Result<()> {
    if let Some(time) = &*step.sleep {
        sleep::check(key, step, time, &names)?;
    } else if step.action().is_none() && step.until.is_none() && step.keeps().next().is_none() {
        bail!("{key}: the step does nothing; give it `http`, `tcp`, `exec`, `metrics`, `sleep`, `until` or `keep`");
    }
    check_targets(key, step)?;
    if step.metrics.is_some() && step.until.is_none() && step.keeps().next().is_none() {
        bail!("{key}: nothing reads the metrics; add a condition, such as `until: metric('open_streams') == 0`");
    }
    if step.connections.is_some() && step.until.is_none() && step.keeps().next().is_none() {
        bail!("{key}: nothing reads the count; add a condition, such as `until: connections.count == 0`");
    }
    check_span(key, "interval", *step.interval)?;
    check_condition(&format!("{key}.when"), step.when.as_ref(), &names)?;
    if step.is_on_peer(list) {
        names = names.with("peer", facts::MEMBER);
    }
    for (name, wanted) in [("peer", &step.peer), ("peers", &step.peers)] {
        check_condition(&format!("{key}.{name}"), wanted.as_ref(), &names)?;
        if wanted.as_ref().is_some_and(|wanted| wanted.source() == "false") {
            bail!("{key}.{name}: no pod would ever match; remove the key to call the pod itself");
        }
    }
    let names = check_action(key, step.actions(), *step.timeout, names)?;
    check_condition(&format!("{key}.until"), step.until.as_ref(), &names)?;
    for (name, value) in step.keeps() {
        if !is_name(name) {
            bail!("{key}.keep: an expression could not name {name:?}; use a letter, then letters, digits and _");
        }
        value.check_value(&format!("{key}.keep.{name}"), &names, Need::Json)?;
    }
    step.reason.as_ref().map_or(Ok(()), |reason| reason.check(&format!("{key}.reason"), &names))
}

fn check_targets(key: &str, step: &Step) -> Result<()> {
    if step.action().is_none() && step.names_other_pods() {
        bail!("{key}: there is nothing to send to another pod; add `http`, `tcp`, `exec` or `metrics`");
    }
    if step.peer.is_some() && step.peers.is_some() {
        bail!("{key}: give `peer` for any one pod or `peers` for every one, not both");
    }
    if step.companion.is_some() && (step.exec.is_some() || step.connections.is_some()) {
        bail!("{key}: commands run only in the policy's own pods; call a companion with `http`, `tcp` or `metrics`");
    }
    if step.peers.is_some() && step.is_sent_once() && step.keep.is_some() {
        bail!("{key}.keep: a change reaches its peers over several tries; keep from a check, with `once: false`");
    }
    Ok(())
}

fn check_action<'a, 'n>(
    key: &str,
    mut actions: impl Iterator<Item = Action<'a>>,
    timeout: Option<Span>,
    names: Names<'n>,
) -> Result<Names<'n>> {
    check_span(key, "timeout", timeout)?;
    match (actions.next(), actions.next()) {
        (Some(_), Some(_)) => {
            bail!(
                "{key}: give only one of `http`, `tcp`, `exec`, `metrics` and `connections`; start a new step with `-`"
            )
        }
        (Some(action), None) => action.check(key, names),
        (None, _) if timeout.is_some() => {
            bail!("{key}.timeout: it bounds one request or command, and there is none; for the wait, set `deadline`")
        }
        (None, _) => Ok(names),
    }
}

fn check_span(key: &str, name: &str, span: Option<Span>) -> Result<()> {
    if span.is_some_and(|span| span.0 < Duration::from_millis(1)) {
        bail!("{key}.{name}: it is 0; give a time such as 30s");
    }
    Ok(())
}

fn check_condition(key: &str, condition: Option<&Expression>, names: &Names) -> Result<()> {
    let Some(condition) = condition else { return Ok(()) };
    condition.check_condition(names).map_err(|fault| Error::new(fault.locate(key, condition.source())))
}
