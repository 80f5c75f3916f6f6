//! Writes each call to a folder of bounded size, without its Secrets. A recording that fails never changes an answer.

use std::collections::VecDeque;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use cap_std::fs::Dir;

use super::{Exchange, FORMAT, Recording, scrub};
use crate::domain::model::{Answer, Time};
use crate::plugin::sandbox::{Call, Effect, ImportTimer, IoError, LogLevel, PluginIo, Redactor, Reply, Sandbox};
use crate::support::sync::{lock, now};

/// What one recording's exchanges may hold.
const MAX_EXCHANGE_BYTES: usize = 1 << 20;
const MAX_TIMES: usize = 20_000;
const SUFFIX: &str = ".recording.json";

pub struct Recorder {
    /// Calls queue here, so that a slow disk takes up one blocking thread and no more.
    folder: Arc<tokio::sync::Mutex<Folder>>,
}

struct Folder {
    dir: Dir,
    max_bytes: u64,
    /// Names and sizes, oldest first.
    files: VecDeque<(String, u64)>,
    /// Tells apart the calls of one millisecond.
    count: u64,
}

impl Recorder {
    pub fn open(path: &Path, max_bytes: u64) -> Result<Self> {
        let open = || {
            std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path)?;
            let dir = Dir::open_ambient_dir(path, cap_std::ambient_authority())?;
            let describe = |entry: cap_std::fs::DirEntry| {
                Some((entry.file_name().into_string().ok()?, entry.metadata().ok()?.len()))
            };
            let mut files: Vec<_> = dir
                .entries()?
                .filter_map(|entry| describe(entry.ok()?))
                .filter(|(name, _)| name.ends_with(SUFFIX))
                .collect();
            files.sort();
            let folder = Folder { dir, max_bytes, files: files.into(), count: 0 };
            std::io::Result::Ok(Self { folder: Arc::new(folder.into()) })
        };
        open().with_context(|| format!("cannot open --record-dir {}", path.display()))
    }

    pub async fn ask(&self, sandbox: &Sandbox, call: Call<'_>, io: Box<dyn PluginIo>) -> Answer {
        let captured = Arc::new(Mutex::new(Captured::default()));
        let answer = sandbox.ask(call, Box::new(RecordingIo { io, captured: captured.clone() })).await;
        let Captured { times, exchanges, size, redactor } = std::mem::take(&mut *lock(&captured));
        let mut recording = Recording {
            format: FORMAT,
            namespace: call.policy.namespace.clone(),
            policy: call.policy.name.clone(),
            spec: call.policy.text.clone(),
            module: call.policy.plugin.digest.clone(),
            read_only: call.read_only,
            question: call.question.clone(),
            times,
            exchanges,
            truncated: size > MAX_EXCHANGE_BYTES || redactor.withholds_all(),
            answer: answer.clone(),
        };
        let mut folder = self.folder.clone().lock_owned().await;
        let written = tokio::task::spawn_blocking(move || {
            scrub::scrub(&mut recording, &redactor);
            folder.write(&recording)
        });
        if let Err(error) = written.await.unwrap_or_else(|error| Err(error.into())) {
            tracing::warn!("cannot write a recording: {error}");
        }
        answer
    }
}

impl Folder {
    fn write(&mut self, recording: &Recording) -> Result<()> {
        let bytes = serde_json::to_vec_pretty(recording)?;
        let (files, count) = (&mut self.files, &mut self.count);
        *count += 1;
        let policy = &recording.policy[..recording.policy.floor_char_boundary(100)];
        let name = format!(
            "{}-{:03}-{}-{policy}-{}{SUFFIX}",
            now().0,
            *count % 1000,
            recording.namespace,
            recording.question.name()
        );
        let mut file = cap_tempfile::TempFile::new(&self.dir)?;
        std::io::Write::write_all(&mut file, &bytes)?;
        file.replace(&name)?;
        files.push_back((name, bytes.len() as u64));
        let mut total: u64 = files.iter().map(|(_, size)| size).sum();
        while let Some((oldest, size)) = files.pop_front_if(|_| total > self.max_bytes) {
            self.dir.remove_file(oldest).ok();
            total -= size;
        }
        Ok(())
    }
}

#[derive(Default)]
struct Captured {
    times: Vec<Time>,
    exchanges: Vec<Exchange>,
    size: usize,
    redactor: Redactor,
}

impl Captured {
    fn add(&mut self, effect: &Effect, result: &Result<Reply, IoError>) {
        self.redactor.learn(effect, result.as_ref().ok());
        if self.size <= MAX_EXCHANGE_BYTES {
            self.size += serde_json::to_vec(&(effect, result)).map_or(MAX_EXCHANGE_BYTES, |json| json.len());
        }
        if self.size <= MAX_EXCHANGE_BYTES {
            self.exchanges.push(Exchange { effect: effect.clone(), result: Some(result.clone()), masked: false });
        }
    }
}

struct RecordingIo {
    io: Box<dyn PluginIo>,
    captured: Arc<Mutex<Captured>>,
}

#[async_trait::async_trait]
impl PluginIo for RecordingIo {
    async fn perform(&mut self, effect: &Effect, timer: &ImportTimer) -> Result<Reply, IoError> {
        let result = self.io.perform(effect, timer).await;
        lock(&self.captured).add(effect, &result);
        result
    }

    fn now(&mut self) -> Time {
        let (time, mut captured) = (self.io.now(), lock(&self.captured));
        if captured.times.len() < MAX_TIMES {
            captured.times.push(time);
        }
        time
    }

    fn close(&mut self, stream: u32) {
        self.io.close(stream);
    }

    fn abandoned(&mut self, effect: &Effect, error: &IoError) {
        lock(&self.captured).add(effect, &Err(error.clone()));
    }

    fn logged(&mut self, level: LogLevel, line: &str) {
        self.io.logged(level, line);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    struct SlowApiServer;

    #[async_trait::async_trait]
    impl PluginIo for SlowApiServer {
        async fn perform(&mut self, _: &Effect, timer: &ImportTimer) -> Result<Reply, IoError> {
            timer.api_request(tokio::time::sleep(Duration::from_secs(2))).await;
            Ok(Reply::Done)
        }

        fn now(&mut self) -> Time {
            Time(0)
        }
    }

    #[tokio::test(start_paused = true)]
    async fn recording_does_not_charge_the_api_servers_time_to_the_app() {
        let mut io = RecordingIo { io: Box::new(SlowApiServer), captured: Arc::default() };
        let (timer, effect) = (ImportTimer::default(), Effect::Read { stream: 1, max: 1 });
        assert!(timer.run(Duration::from_secs(1), io.perform(&effect, &timer)).await.is_ok());
        assert_eq!(lock(&io.captured).exchanges.len(), 1);
    }
}
