//! Prints each of a plugin's calls as it is made, without its Secrets.

use std::io::Write;

use crate::domain::model::{Bytes, Time};
use crate::domain::text;
use crate::plugin::io::CallIo;
use crate::plugin::sandbox::{Effect, ImportTimer, IoError, LogLevel, PluginIo, Redactor, Reply};

/// A whole script may be one argument.
const MAX_ARGUMENT: usize = 120;

/// Prints a line. A reader that has gone must not end the command, which may still owe an undo.
pub fn say(line: &str) {
    writeln!(std::io::stdout(), "{}", text::lines(line)).ok();
}

pub struct Shown {
    io: CallIo,
    redactor: Redactor,
}

impl Shown {
    pub fn new(io: CallIo) -> Self {
        Self { io, redactor: Redactor::default() }
    }

    fn show(&mut self, effect: &Effect, result: Result<&Reply, &IoError>) {
        self.redactor.learn(effect, result.ok());
        let quote = |bytes: &Bytes| self.redactor.line(&String::from_utf8_lossy(&bytes.0), 200);
        let outcome = match result {
            Ok(Reply::Done) => "done".into(),
            Ok(Reply::Response { status, body, .. }) => format!("{status} {}", quote(body)),
            Ok(Reply::Output { code, stdout, stderr }) => format!("{code} {} {}", quote(stdout), quote(stderr)),
            // This is a Secret, or a raw stream that may carry a token.
            Ok(Reply::Data(data)) => data.as_ref().map_or("not found".into(), |data| format!("{} bytes", data.0.len())),
            Ok(Reply::Objects(objects)) => format!("{} found", objects.len()),
            Ok(Reply::Pods(pods)) => pods.iter().map(|pod| pod.name.as_str()).collect::<Vec<_>>().join(" "),
            Ok(Reply::Ports(ports)) => ports.iter().map(|port| format!("{}={} ", port.name, port.number)).collect(),
            Ok(Reply::Conditions(conditions)) => format!("{} found", conditions.len()),
            Ok(Reply::Zone(zone)) => zone.clone().unwrap_or("none".into()),
            Err(error) => self.redactor.line(&error.to_string(), 400),
        };
        let arguments = match effect {
            Effect::Exec { argv, .. } => argv.get(1..).unwrap_or_default(),
            _ => &[],
        };
        let shown = |word: &String| match self.redactor.line(word, MAX_ARGUMENT) {
            word if word.is_empty() || word.contains([' ', '"']) => format!(" {word:?}"),
            word => format!(" {word}"),
        };
        let arguments: String = arguments.iter().map(shown).collect();
        say(&format!("  {}{arguments} → {}", self.redactor.line(&effect.to_string(), 200), outcome.trim_end()));
    }
}

#[async_trait::async_trait]
impl PluginIo for Shown {
    async fn perform(&mut self, effect: &Effect, timer: &ImportTimer) -> Result<Reply, IoError> {
        let result = self.io.perform(effect, timer).await.map_err(|error| match error {
            // The advice to lend it to the host would not help here.
            IoError::Denied(_) => IoError::Denied(format!("your own rights in the cluster do not cover: {effect}")),
            other => other,
        });
        self.show(effect, result.as_ref());
        result
    }

    fn now(&mut self) -> Time {
        self.io.now()
    }

    fn close(&mut self, stream: u32) {
        self.io.close(stream);
    }

    fn abandoned(&mut self, effect: &Effect, error: &IoError) {
        self.show(effect, Err(error));
    }

    fn logged(&mut self, level: LogLevel, line: &str) {
        say(&format!("  log {level}: {line}"));
    }
}
