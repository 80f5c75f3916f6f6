//! A rate limit that admits a second's worth at once.

use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

pub struct Throttle {
    interval: Duration,
    /// When the next turn is due. Waiting with the lock held keeps turns in order, and a waiter
    /// that gives up has used none.
    next: Mutex<Instant>,
}

impl Throttle {
    pub fn per_minute(count: u32) -> Self {
        Self { interval: Duration::from_secs(60) / count.max(1), next: Mutex::new(Instant::now()) }
    }

    pub async fn take(&self) {
        let mut next = self.next.lock().await;
        let now = Instant::now();
        let burst = Duration::from_secs(1).saturating_sub(self.interval);
        if *next > now + burst {
            tokio::time::sleep_until(*next - burst).await;
        }
        *next = (*next).max(now) + self.interval;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_second_of_turns_comes_at_once_and_the_rest_at_the_rate() {
        let (throttle, start) = (Throttle::per_minute(600), Instant::now());
        for _ in 0..10 {
            throttle.take().await;
        }
        assert_eq!(start.elapsed(), Duration::ZERO);
        for _ in 0..600 {
            throttle.take().await;
        }
        assert_eq!(start.elapsed().as_secs(), 60);
    }
}
