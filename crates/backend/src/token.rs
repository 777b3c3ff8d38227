//! Keeps one identity's access token: fetched once for all its users, renewed early, retried with backoff.

use std::time::Duration;

use serde::Deserialize;
use shoal_backoff::Backoff;
use tokio::{sync::Mutex, time::Instant};

use crate::{ErrorKind, ReadError, Secret, breaker::Breaker};

const RETRY: Backoff = Backoff {
    first: Duration::from_secs(1),
    longest: Duration::from_secs(30),
};
/// A read that holds a usable token waits no longer than this for its successor.
const RENEWAL_PATIENCE: Duration = Duration::from_secs(1);
const LONGEST_LIFETIME: Duration = Duration::from_secs(24 * 3600);

/// A token, as its issuer gave it.
pub struct Issued<T = Secret> {
    pub token: T,
    pub lifetime: Duration,
}

impl Issued {
    /// From the reply of an OAuth token endpoint.
    pub(crate) fn from_oauth(body: &[u8]) -> Result<Self, ReadError> {
        #[derive(Deserialize)]
        struct Token {
            access_token: String,
            expires_in: u64,
        }

        serde_json::from_slice::<Token>(body)
            .ok()
            .filter(|token| !token.access_token.is_empty() && token.expires_in > 0)
            .map(|token| Self {
                token: token.access_token.into(),
                lifetime: Duration::from_secs(token.expires_in),
            })
            .ok_or_else(|| ReadError::reply("the reply holds no token with a lifetime"))
    }
}

impl<T> Issued<T> {
    /// `end` is a time as RFC 3339 writes it.
    pub fn until(token: T, end: &str) -> Result<Self, ReadError> {
        let end = end.parse::<jiff::Timestamp>().ok();
        let lifetime =
            end.and_then(|end| end.duration_since(jiff::Timestamp::now()).try_into().ok());
        let lifetime =
            lifetime.ok_or_else(|| ReadError::reply("the token has expired, or has no end"))?;
        Ok(Self { token, lifetime })
    }
}

/// A failure to get `what`. An issuer's refusal must not pass for the backend's own answer.
pub fn failure(what: &str, error: &ReadError) -> ReadError {
    let kind = match error.kind() {
        kind @ (ErrorKind::Connect | ErrorKind::Timeout | ErrorKind::Status(429 | 500..)) => kind,
        _ => ErrorKind::Auth,
    };
    ReadError::new(kind, format!("cannot get {what}: {error}"))
}

/// Reads a token that Kubernetes keeps fresh in the operator's pod.
pub(crate) async fn from_file(path: &std::path::Path) -> Result<String, ReadError> {
    match tokio::fs::read_to_string(path).await {
        Ok(text) => Ok(text.trim().into()),
        Err(why) => Err(ReadError::reply(format!(
            "cannot read {}: {why}",
            path.display()
        ))),
    }
}

pub struct TokenCache<T = Secret>(Mutex<State<T>>);

impl<T> Default for TokenCache<T> {
    fn default() -> Self {
        Self(Mutex::new(State {
            held: None,
            breaker: Breaker::new(&RETRY),
        }))
    }
}

struct State<T> {
    held: Option<Held<T>>,
    breaker: Breaker,
}

struct Held<T> {
    token: T,
    fetched: Instant,
    lifetime: Duration,
}

impl<T: Clone> TokenCache<T> {
    /// A token that has not expired. One caller at a time runs its `fetch`.
    pub async fn get<F>(&self, fetch: impl FnOnce() -> F) -> Result<T, ReadError>
    where
        F: Future<Output = Result<Issued<T>, ReadError>>,
    {
        let mut state = self.0.lock().await;
        let now = Instant::now();
        let usable = match &state.held {
            Some(held) if now < held.fetched + held.lifetime * 4 / 5 => {
                return Ok(held.token.clone());
            }
            // The last of its life is left for calls under way, and for a slow issuer.
            Some(held) if now < held.fetched + held.lifetime * 19 / 20 => Some(held.token.clone()),
            _ => None,
        };
        if let Err(error) = state.breaker.check() {
            return usable.ok_or(error);
        }

        // A fetch counts as failed until it succeeds, so that one that is cancelled backs off too.
        let silence = ReadError::new(ErrorKind::Timeout, "timed out waiting for an access token");
        state.breaker.failed(silence.clone());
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
                state.breaker.succeeded();
                Ok(token)
            }
            Err(error) => {
                state.breaker.failed(error.clone());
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
            .take_if(|held| held.fetched.elapsed() >= RETRY.longest);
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
