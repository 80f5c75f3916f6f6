//! Times one import. The plugin's timeout measures the app alone, and the API server has an allowance of its own, so
//! a slow control plane never reads as a silent app.

use std::time::Duration;

use humantime::format_duration;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::limits::API_TIMEOUT;

/// Knows whom an import is waiting for.
#[derive(Default)]
pub struct ImportTimer {
    on_api_server: watch::Sender<bool>,
}

/// Whose time ran out.
#[derive(Debug, thiserror::Error)]
pub enum Expired {
    #[error("got no answer in {}", format_duration(*.0))]
    App(Duration),
    #[error("waited {} for the API server", format_duration(API_TIMEOUT))]
    ApiServer,
}

impl ImportTimer {
    /// Charges a request's time to the API server.
    pub(crate) async fn api_request<T>(&self, request: impl Future<Output = T>) -> T {
        let before = self.on_api_server.send_replace(true);
        let answer = request.await;
        self.on_api_server.send_replace(before);
        answer
    }

    pub(crate) async fn run<T>(&self, timeout: Duration, import: impl Future<Output = T>) -> Result<T, Expired> {
        tokio::select! {
            biased;
            done = import => Ok(done),
            expired = self.expiry(timeout) => Err(expired),
        }
    }

    async fn expiry(&self, timeout: Duration) -> Expired {
        let (mut app_left, mut api_left, mut changes) = (timeout, API_TIMEOUT, self.on_api_server.subscribe());
        loop {
            let (left, expired) = match *changes.borrow_and_update() {
                true => (&mut api_left, Expired::ApiServer),
                false => (&mut app_left, Expired::App(timeout)),
            };
            let since = Instant::now();
            tokio::select! {
                biased;
                _ = changes.changed() => *left = left.saturating_sub(since.elapsed()),
                () = sleep(*left) => return expired,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn each_party_is_charged_the_sum_of_its_own_waits() {
        let rounds = async |api: u64, app: u64| {
            let timer = ImportTimer::default();
            let import = async {
                for _ in 0..3 {
                    timer.api_request(sleep(Duration::from_millis(api))).await;
                    sleep(Duration::from_millis(app)).await;
                }
            };
            timer.run(Duration::from_secs(2), import).await
        };
        assert!(rounds(9000, 600).await.is_ok());
        assert!(matches!(rounds(9000, 700).await, Err(Expired::App(_))));
        assert!(matches!(rounds(11_000, 600).await, Err(Expired::ApiServer)));
    }
}
