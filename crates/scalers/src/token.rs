//! Keeps one identity's access token: fetched once for all its users, renewed early, retried with backoff.

use std::time::Duration;

use tokio::{sync::Mutex, time::Instant};

use crate::{ErrorKind, ReadError, Secret};

const FIRST_RETRY: Duration = Duration::from_secs(1);
const SLOWEST_RETRY: Duration = Duration::from_secs(30);
/// A read that holds a usable token waits no longer than this for its successor.
const RENEWAL_PATIENCE: Duration = Duration::from_secs(1);
const LONGEST_LIFETIME: Duration = Duration::from_secs(24 * 3600);

/// A token, as its issuer gave it.
pub struct Issued {
    pub token: Secret,
    pub lifetime: Duration,
}

#[derive(Default)]
pub struct TokenCache(Mutex<State>);

#[derive(Default)]
struct State {
    held: Option<Held>,
    /// Set from the start of a fetch until one succeeds, so a cancelled fetch backs off too.
    failure: Option<Failure>,
}

struct Held {
    token: Secret,
    fetched: Instant,
    lifetime: Duration,
}

struct Failure {
    error: ReadError,
    at: Instant,
    pause: Duration,
}

impl TokenCache {
    /// A token that has not expired. One caller at a time runs its `fetch`.
    pub async fn get<F>(&self, fetch: impl FnOnce() -> F) -> Result<Secret, ReadError>
    where
        F: Future<Output = Result<Issued, ReadError>>,
    {
        let mut state = self.0.lock().await;
        let now = Instant::now();
        let usable = match &state.held {
            Some(held) if now < held.fetched + held.lifetime * 4 / 5 => {
                return Ok(held.token.clone());
            }
            Some(held) if now < held.fetched + held.lifetime => Some(held.token.clone()),
            _ => None,
        };
        let pause = match &state.failure {
            Some(last) if now < last.at + last.pause => {
                return usable.ok_or_else(|| last.error.clone());
            }
            Some(last) => SLOWEST_RETRY.min(last.pause * 2),
            None => FIRST_RETRY,
        };

        let silence = ReadError::new(ErrorKind::Timeout, "timed out waiting for an access token");
        state.failure = Some(Failure {
            error: silence.clone(),
            at: now,
            pause,
        });
        let outcome = match usable {
            Some(_) => tokio::time::timeout(RENEWAL_PATIENCE, fetch())
                .await
                .unwrap_or(Err(silence)),
            None => fetch().await,
        };
        match outcome {
            Ok(Issued { token, lifetime }) => {
                let lifetime = lifetime.min(LONGEST_LIFETIME);
                state.held = Some(Held {
                    token: token.clone(),
                    fetched: now,
                    lifetime,
                });
                state.failure = None;
                Ok(token)
            }
            Err(error) => {
                state.failure = Some(Failure {
                    error: error.clone(),
                    at: Instant::now(),
                    pause,
                });
                usable.ok_or(error)
            }
        }
    }

    /// Drops the token after a backend refused it. A young one is kept, or a backend that refuses
    /// every token would cause a fetch per read.
    pub async fn refused(&self) {
        self.0
            .lock()
            .await
            .held
            .take_if(|held| held.fetched.elapsed() >= SLOWEST_RETRY);
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use futures::FutureExt;

    use super::*;

    /// Asks for a token after `seconds`, from an issuer that would give `next`, good for 100 s.
    async fn after(seconds: u64, cache: &TokenCache, next: Option<&str>) -> Option<String> {
        tokio::time::advance(Duration::from_secs(seconds)).await;
        let lifetime = Duration::from_secs(100);
        let issued = next.map(|token| Issued {
            token: token.into(),
            lifetime,
        });
        let token = cache
            .get(|| ready(issued.ok_or(ReadError::reply("down"))))
            .await;
        token.ok().map(|token| token.expose().to_owned())
    }

    #[tokio::test(start_paused = true)]
    async fn a_token_is_renewed_early_and_serves_until_it_expires() {
        let cache = TokenCache::default();
        assert_eq!(after(0, &cache, Some("a")).await.unwrap(), "a");
        assert_eq!(after(79, &cache, Some("b")).await.unwrap(), "a");
        assert_eq!(after(2, &cache, Some("b")).await.unwrap(), "b");
        assert_eq!(after(85, &cache, None).await.unwrap(), "b");
        tokio::time::advance(Duration::from_secs(5)).await;
        assert_eq!(cache.get(pending).await.unwrap().expose(), "b");
        assert_eq!(after(20, &cache, None).await, None);
    }

    #[tokio::test(start_paused = true)]
    async fn failed_and_cancelled_fetches_back_off() {
        let cache = TokenCache::default();
        assert!(cache.get(pending).now_or_never().is_none());
        assert_eq!(after(0, &cache, Some("too soon")).await, None);
        assert_eq!(after(1, &cache, None).await, None);
        assert_eq!(after(1, &cache, Some("too soon")).await, None);
        assert_eq!(after(1, &cache, Some("a")).await.unwrap(), "a");
    }

    #[tokio::test(start_paused = true)]
    async fn a_refused_token_is_replaced_unless_it_is_new() {
        let cache = TokenCache::default();
        after(0, &cache, Some("a")).await;
        cache.refused().await;
        assert_eq!(after(30, &cache, Some("b")).await.unwrap(), "a");
        cache.refused().await;
        assert_eq!(after(0, &cache, Some("b")).await.unwrap(), "b");
    }
}
