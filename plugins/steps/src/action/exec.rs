//! The `exec` of a step.

use offramp_sdk::exec::{Command, Output};
use offramp_sdk::holding::Step;
use offramp_sdk::{Result, Wait, bail};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::{Call, QUOTED, start_of, unanswered};
use crate::expression::{Fields, Names, Scope, TEXT, Template, Type, from_json};
use crate::given::Given;

pub const OUTPUT: Type =
    Type::Record(&[&[("exitCode", Type::Number), ("stdout", TEXT), ("stderr", TEXT), ("json", Type::Any)]]);
const SHELLS: [&str; 7] = ["sh", "ash", "bash", "dash", "ksh", "zsh", "su"];

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a mapping with `container` and `command`")]
pub struct Exec {
    container: String,
    command: Vec<Template>,
    #[serde(default)]
    exit_codes: Given<Vec<i64>>,
    #[serde(default)]
    read_only: Given<bool>,
}

impl Exec {
    pub fn container(&self) -> &str {
        &self.container
    }

    pub fn is_read_only(&self) -> bool {
        *self.read_only == Some(true)
    }

    pub fn identity(&self) -> Json {
        json!([self.container, self.command.iter().map(Template::source).collect::<Vec<_>>()])
    }

    pub fn check(&self, key: &str, names: &Names) -> Result<()> {
        if self.container.is_empty() {
            bail!("{key}.container: name the container in which the command runs");
        }
        if self.command.first().is_none_or(|program| program.source().is_empty() || program.has_values()) {
            bail!("{key}.command: start the list with a program's name, written out, as in [nodetool, drain]");
        }
        if let Some((index, _)) = self.script().filter(|(_, script)| script.has_values()) {
            bail!(
                "{key}.command[{index}]: the shell would run a value in its script as code; pass it as an argument, as \
                 in [sh, -c, 'echo \"$1\"', sh, '${{pod.name}}'], and write the shell's own ${{ as $${{"
            );
        }
        if self.exit_codes.as_ref().is_some_and(Vec::is_empty) {
            bail!("{key}.exitCodes: list the exit codes that count as an answer, such as [0, 1]");
        }
        let mut words = self.command.iter().enumerate();
        words.try_for_each(|(index, word)| word.check(&format!("{key}.command[{index}]"), names))
    }

    /// The word that a shell's `-c` takes.
    fn script(&self) -> Option<(usize, &Template)> {
        let mut words = self.command.iter().enumerate();
        words.find(|(_, word)| word.source().rsplit('/').next().is_some_and(|name| SHELLS.contains(&name)))?;
        let is_dash_c = |word: &str| word.starts_with('-') && !word.starts_with("--") && word.contains('c');
        let mut words = words.skip_while(|(_, word)| !is_dash_c(word.source()));
        while let Some((index, word)) = words.next() {
            match word.source().strip_prefix(['-', '+']) {
                None => return Some((index, word)),
                // Such as `-o pipefail`.
                Some(options) if options.ends_with(['o', 'O']) => drop(words.next()),
                Some(_) => {}
            }
        }
        None
    }

    pub fn run(&self, call: &Call, scope: &Scope) -> Step<Output> {
        let (pod, container, argv) = (call.pod.name.clone(), self.container.clone(), self.words(scope)?);
        let what = format!("`{:.100}` on {pod}", argv.join(" "));
        let timeout = call.time_allowed()?.as_millis().try_into().ok();
        let command = Command { pod, container, argv, stdin: Vec::new(), timeout };
        let output = if self.is_read_only() { command.run_read_only() } else { command.run() };
        let output = output.map_err(|error| unanswered(&what, &error))?;
        if self.exit_codes.as_deref().unwrap_or(&[0]).contains(&output.exit_code.into()) {
            return Ok(output);
        }
        let said = if output.stderr.trim_ascii().is_empty() { &output.stdout } else { &output.stderr };
        Err(Wait::new(format!("{what} exited with {}: {}", output.exit_code, end_of(said))).into())
    }

    fn words(&self, scope: &Scope) -> Result<Vec<String>> {
        let mut words: Vec<String> = Vec::new();
        for word in &self.command {
            let options_ended = words.iter().any(|word| word == "--");
            words.push(word.render_with(scope, |before, value| match value {
                _ if value.contains('\0') => Err("has a NUL, which an argument cannot carry"),
                _ if before.is_empty() && value.starts_with('-') && !options_ended => {
                    Err("starts with -, so the program would read it as an option; put -- before it")
                }
                _ => Ok(value.into()),
            })?);
        }
        Ok(words)
    }
}

/// A program that fails says why last, after its warnings and its traceback. A reason is cut at its end, so this is short.
pub fn end_of(output: &[u8]) -> String {
    let output = output.trim_ascii();
    let (cut, end) = output.split_at(output.len().saturating_sub(QUOTED));
    format!("{}{:?}", if cut.is_empty() { "" } else { "…" }, String::from_utf8_lossy(end))
}

pub fn bind(scope: Scope, output: Output) -> Scope {
    scope.with_reply(start_of(&output.stdout)).with("output", move || {
        (Fields::default().with("exitCode", i64::from(output.exit_code)))
            .with("stdout", &*String::from_utf8_lossy(&output.stdout))
            .with("stderr", &*String::from_utf8_lossy(&output.stderr))
            .with_known("json", from_json(&output.stdout))
    })
}
