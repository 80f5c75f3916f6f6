mod annotations;
mod library;
mod loading;
mod metrics;
mod others;
mod progress;
mod questions;
mod sleeping;
mod sorting;
mod streams;
mod unknown;
mod values;

use std::cell::RefCell;
use std::rc::Rc;

use offramp_sdk::exec::{Command, Output};
use offramp_sdk::http::{Request, Response};
use offramp_sdk::testing::{self, Entered, World};
use offramp_sdk::{Cause, Conclusion, Departure, IoError, IoErrorKind, Outcome, Removal, Result, Verdict};
use serde_json::Value as Json;

use crate::settings::Steps;
use crate::state::State;

fn load(yaml: &str) -> Result<Steps> {
    testing::policy(&serde_saphyr::from_str::<Json>(yaml).unwrap().to_string())
}

/// Scripted replies, and the calls that were made.
#[derive(Default)]
struct App {
    replies: Vec<(String, u16, String)>,
    calls: Vec<String>,
    requests: Vec<Request>,
    commands: Vec<Command>,
}

impl App {
    fn answer(&mut self, call: String) -> Result<(u16, Vec<u8>), IoError> {
        let reply = self.replies.iter().rfind(|(text, ..)| call.contains(text));
        self.calls.push(call);
        let (_, status, body) = reply.ok_or_else(|| IoError::new(IoErrorKind::TimedOut, "timed out"))?;
        Ok((*status, body.clone().into()))
    }
}

/// The scale-down of `db-2`, out of three pods.
struct Case {
    policy: Steps,
    departure: Departure,
    stored: Vec<u8>,
    app: Rc<RefCell<App>>,
    world: Entered,
}

impl Case {
    fn new(yaml: &str) -> Self {
        Self::within(World::new(), yaml)
    }

    fn within(world: World, yaml: &str) -> Self {
        let app = Rc::new(RefCell::new(App::default()));
        let (http, exec) = (app.clone(), app.clone());
        let http = move |request: &Request| {
            let mut app = http.borrow_mut();
            app.requests.push(request.clone());
            let (status, body) = app.answer(format!("{} {} {}", request.endpoint.pod, request.method, request.path))?;
            Ok(Response::new(status, body))
        };
        let exec = move |command: &Command| {
            let mut app = exec.borrow_mut();
            app.commands.push(command.clone());
            let (status, stdout) = app.answer(format!("{} exec {}", command.pod, command.argv.join(" ")))?;
            Ok(Output { exit_code: status.into(), stdout, stderr: Vec::new() })
        };
        let world = world.secret("login", "username", "me").secret("login", "password", "pass\n");
        let world = world.http(http).exec(exec).enter();
        let departure = testing::departure(Cause::ScaleDown, "db-2", testing::stateful_set("db", 3));
        Self { policy: load(yaml).unwrap(), departure, stored: b"{}".into(), app, world }
    }

    /// Answers the calls that have this text, with a status or an exit code.
    fn reply(&mut self, call: &str, status: u16, body: &str) -> &mut Self {
        self.app.borrow_mut().replies.push((call.into(), status, body.into()));
        self
    }

    /// Those made since the last time.
    fn calls(&self) -> Vec<String> {
        std::mem::take(&mut self.app.borrow_mut().calls)
    }

    /// Passes the state through JSON, as the host does.
    fn with_state<T>(&mut self, ask: impl FnOnce(&Steps, &Departure, &mut State) -> T) -> T {
        let mut state = serde_json::from_slice(&self.stored).unwrap();
        let answer = ask(&self.policy, &self.departure, &mut state);
        self.stored = serde_json::to_vec(&state).unwrap();
        answer
    }

    /// Asks again for as long as the policy wants to be asked at once.
    fn prepare(&mut self) -> String {
        match self.with_state(Steps::prepare) {
            Ok(Verdict::Wait(wait)) if wait.retry_after == Some(0) => self.prepare(),
            verdict => describe(verdict),
        }
    }

    fn finish(&mut self, outcome: &Outcome) -> String {
        match self.with_state(|policy, departure, state| policy.finish(departure, outcome, state)) {
            Ok(Conclusion::Wait(wait)) if wait.retry_after == Some(0) => self.finish(outcome),
            Ok(Conclusion::Wait(wait)) => format!("wait: {}", wait.reason),
            Ok(Conclusion::Done) => "done".into(),
            other => format!("{other:?}"),
        }
    }
}

fn describe(verdict: Result<Verdict>) -> String {
    match verdict {
        Ok(Verdict::Go(reason)) => format!("go: {reason}"),
        Ok(Verdict::Wait(wait)) => format!("wait: {}", wait.reason),
        Ok(Verdict::Blocked(reason)) => format!("blocked: {reason}"),
        Ok(Verdict::Failed(reason)) => format!("failed: {reason}"),
        Err(error) => format!("failed: {error}"),
    }
}

#[track_caller]
fn assert_goes(answer: String) {
    assert!(answer.starts_with("go: "), "{answer}");
}

#[track_caller]
fn assert_holds(answer: String, words: &str) {
    assert!(!answer.starts_with("go: ") && answer.contains(words), "expected a hold with {words:?}, found {answer:?}");
}
