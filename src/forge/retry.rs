//! How long a forge wants a client to wait.

use std::collections::VecDeque;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};
use ureq::http::HeaderMap;

pub const MOST_ATTEMPTS: u32 = 4;
/// Past this, it is better to stop and be run again.
pub const LONGEST_WAIT: Duration = Duration::from_secs(300);
const MINUTE: Duration = Duration::from_secs(60);
/// GitHub allows 80.
const WRITES_A_MINUTE: usize = 75;

/// The wait, if the answer is a rate limit. GitHub gives those as 403 too.
pub fn rate_limit(status: u16, headers: &HeaderMap, message: &str) -> Option<Duration> {
    let number = |name: &str| headers.get(name)?.to_str().ok()?.trim().parse::<u64>().ok();
    let reset = ["x-ratelimit", "ratelimit"].into_iter().find_map(|prefix| {
        let at = number(&format!("{prefix}-reset")).filter(|_| number(&format!("{prefix}-remaining")) == Some(0))?;
        Some(Duration::from_secs(at).saturating_sub(SystemTime::now().duration_since(UNIX_EPOCH).ok()?))
    });
    let stated = number("retry-after").map(Duration::from_secs).or(reset.map(|wait| wait.max(Duration::from_secs(1))));
    let is_limit = status == 429 || status == 403 && (stated.is_some() || message.contains("rate limit"));
    is_limit.then(|| stated.unwrap_or(MINUTE))
}

/// The wait after a server's or a network's failure. Attempts count from 1.
pub fn backoff(attempt: u32) -> Duration {
    Duration::from_millis(250 * 3u64.pow(attempt - 1))
}

/// The times of the latest writes.
#[derive(Default)]
pub struct Pace(VecDeque<Instant>);

impl Pace {
    /// The wait that keeps one more write within the limit.
    pub fn before_write(&mut self, now: Instant) -> Duration {
        let oldest = (self.0.len() >= WRITES_A_MINUTE).then(|| self.0.pop_front()).flatten();
        let wait = oldest.map_or(Duration::ZERO, |oldest| (oldest + MINUTE).saturating_duration_since(now));
        self.0.push_back(now + wait);
        wait
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_is_told_from_a_limit() {
        let none = HeaderMap::new();
        assert_eq!(rate_limit(403, &none, "Resource not accessible by integration"), None);
        assert_eq!(rate_limit(403, &none, "You have exceeded a secondary rate limit"), Some(MINUTE));
        let stated = HeaderMap::from_iter([("retry-after".parse().unwrap(), 7.into())]);
        assert_eq!(rate_limit(429, &stated, ""), Some(Duration::from_secs(7)));
    }

    #[test]
    fn writes_wait_once_the_minute_is_full() {
        let (mut pace, now) = (Pace::default(), Instant::now());
        assert!((0..WRITES_A_MINUTE).all(|_| pace.before_write(now).is_zero()));
        assert_eq!(pace.before_write(now + Duration::from_secs(20)), Duration::from_secs(40));
    }
}
