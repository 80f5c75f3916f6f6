//! Turns what a plugin returned into an [`Answer`], verdict for verdict. All of it is still untrusted.

use super::bindings::{cleanup, joining, order, removal, repair, types};
use crate::domain::model::{Answer, Bytes, Progress, Verdict};

fn said(verdict: Verdict, reason: String) -> Answer {
    Answer { verdict, reason, ..Answer::default() }
}

fn wait(wait: types::Wait) -> Answer {
    let progress = wait.progress.map(|types::Progress { done, total, unit }| {
        // The API server reads larger numbers as floats.
        Progress { done: done.min(1 << 53), total: total.min(1 << 53), unit }
    });
    Answer { retry_after: wait.retry_after, progress, ..said(Verdict::Wait, wait.reason) }
}

pub fn validation(result: Result<(), String>) -> Answer {
    result.map_or_else(|why| said(Verdict::Blocked, why), |()| said(Verdict::Done, String::new()))
}

pub fn verdict(verdict: types::Verdict) -> Answer {
    match verdict {
        types::Verdict::Go(why) => said(Verdict::Go, why),
        types::Verdict::Wait(waiting) => wait(waiting),
        types::Verdict::Blocked(why) => said(Verdict::Blocked, why),
        types::Verdict::Failed(why) => said(Verdict::Failed, why),
    }
}

pub fn prepared(prepared: removal::Prepared) -> Answer {
    Answer { state: Some(Bytes(prepared.state)), ..verdict(prepared.verdict) }
}

pub fn finished(finished: removal::Finished) -> Answer {
    let answer = match finished.conclusion {
        removal::Conclusion::Done => said(Verdict::Done, String::new()),
        removal::Conclusion::Wait(waiting) => wait(waiting),
        removal::Conclusion::Blocked(why) => said(Verdict::Blocked, why),
        removal::Conclusion::CannotReturn(why) => said(Verdict::CannotReturn, why),
        removal::Conclusion::Failed(why) => said(Verdict::Failed, why),
    };
    Answer { state: Some(Bytes(finished.state)), ..answer }
}

pub fn joined(joined: joining::Joined) -> Answer {
    let answer = verdict(joined.verdict);
    let verdict = if answer.verdict == Verdict::Go { Verdict::Done } else { answer.verdict };
    Answer { verdict, state: Some(Bytes(joined.state)), ..answer }
}

pub fn choice(choice: order::Choice) -> Answer {
    match choice {
        order::Choice::Pod(name) => Answer { pod: Some(name), ..said(Verdict::Next, String::new()) },
        order::Choice::Wait(waiting) => wait(waiting),
        order::Choice::Failed(why) => said(Verdict::Failed, why),
    }
}

pub fn disposal(disposal: cleanup::Disposal) -> Answer {
    match disposal {
        cleanup::Disposal::Keep => said(Verdict::Keep, String::new()),
        cleanup::Disposal::AskAgain(after) => Answer { retry_after: Some(after), ..said(Verdict::Keep, String::new()) },
        cleanup::Disposal::Delete(why) => said(Verdict::Delete, why),
        cleanup::Disposal::Failed(why) => said(Verdict::Failed, why),
    }
}

pub fn diagnosis(diagnosis: repair::Diagnosis) -> Answer {
    match diagnosis {
        repair::Diagnosis::Healthy => said(Verdict::Healthy, String::new()),
        repair::Diagnosis::Wait(waiting) => wait(waiting),
        repair::Diagnosis::Replace(fault) => Answer { pod: Some(fault.pod), ..said(Verdict::Replace, fault.reason) },
        repair::Diagnosis::Failed(why) => said(Verdict::Failed, why),
    }
}
