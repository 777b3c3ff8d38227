//! Which service accounts' tokens may leave the shard, and for which audience.
//!
//! Whoever is sent a token that the API server accepts can act as its account. So a token leaves
//! only with an audience that the administrator has named.

use std::time::{Duration, SystemTime};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::Deserialize;
use shoal_backend::audit::{Refusal, Setting};
use shoal_cluster::{Key, is_name};
use shoal_service::flag;

/// As an audience, this stands for the API server's own, whatever those are.
pub const API_AUDIENCE: &str = "kube-apiserver";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Mode {
    EnforceAudience,
    /// Tokens have the API server's audience
    Legacy,
}

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct TokenArgs {
    /// Whether a service account's token needs an audience before it is sent anywhere
    #[arg(
        long,
        env = "SHOAL_SERVICE_ACCOUNT_TOKEN_MODE",
        default_value = "enforce-audience"
    )]
    service_account_token_mode: Mode,

    /// The service accounts whose tokens triggers may use, as NAMESPACE/NAME=AUDIENCE, separated by
    /// commas. The audience kube-apiserver gives a token that the API server accepts [default: none]
    #[arg(long, env = "SHOAL_BOUND_SERVICE_ACCOUNTS", value_delimiter = ',', value_parser = account)]
    bound_service_accounts: Vec<Option<Account>>,

    /// How long those tokens last, from 1h to 6h
    #[arg(long, env = "KEDA_BOUND_SERVICE_ACCOUNT_TOKEN_EXPIRY", default_value = "1h", value_parser = expiry)]
    pub bound_service_account_token_expiry: Duration,
}

#[derive(Clone, Debug, PartialEq)]
struct Account {
    key: Key,
    audience: Option<String>,
}

impl TokenArgs {
    pub fn is_legacy(&self) -> bool {
        self.service_account_token_mode == Mode::Legacy
    }

    /// The audience to mint this account's tokens for. `None` is the API server's.
    pub fn audience(&self, key: &Key) -> Result<Option<&str>, Refusal> {
        let listed = self.bound_service_accounts.iter().flatten();
        let listed = listed.filter(|account| account.key == *key);
        let lacks = match listed.max_by_key(|account| account.audience.is_some()) {
            Some(Account {
                audience: Some(audience),
                ..
            }) => return Ok(Some(&**audience).filter(|it| *it != API_AUDIENCE)),
            Some(_) if self.is_legacy() => return Ok(None),
            Some(_) => "has no audience for its tokens",
            None => "is not allowed",
        };
        let message = format!(
            "the ServiceAccount {key} {lacks}: add {{namespace: {}, name: {}, audience: AUDIENCE}} to the \
             chart value permissions.operator.restrict.serviceAccountTokenCreationRoles \
             (--bound-service-accounts)",
            key.namespace(),
            key.name()
        );
        Err(Refusal::new(message).cured_by(Setting::TokenAccounts, key))
    }
}

/// What a token says of itself. Only its receiver checks the signature.
#[derive(Deserialize)]
pub(crate) struct Claims {
    aud: Option<Audiences>,
    exp: Option<u64>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Audiences {
    One(String),
    Many(Vec<String>),
}

impl Claims {
    /// `None` if the text is no JSON Web Token.
    pub fn of(token: &str) -> Option<Self> {
        let decode = |part| BASE64_URL_SAFE_NO_PAD.decode(part).ok();
        let parts: Option<Vec<_>> = token.split('.').map(decode).collect();
        let [_, claims, _] = <[_; 3]>::try_from(parts?).ok()?;
        serde_json::from_slice(&claims).ok()
    }

    pub fn audiences(&self) -> &[String] {
        match &self.aud {
            Some(Audiences::One(audience)) => std::slice::from_ref(audience),
            Some(Audiences::Many(audiences)) => audiences,
            None => &[],
        }
    }

    /// Whether it expires, and has not yet.
    pub fn is_current(&self) -> bool {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        self.exp.is_some_and(|end| now.as_secs() < end)
    }
}

/// `None` for a blank, which is how a chart writes an empty list.
fn account(text: &str) -> Result<Option<Account>, &'static str> {
    let (name, audience) = text.split_once('=').unwrap_or((text, ""));
    match name.trim().split_once('/') {
        Some((namespace, name)) if is_name(namespace) && is_name(name) => Ok(Some(Account {
            key: Key::new(namespace, name),
            audience: Some(audience.trim().to_owned()).filter(|it| !it.is_empty()),
        })),
        None if text.trim().is_empty() => Ok(None),
        _ => Err("must be NAMESPACE/NAME=AUDIENCE"),
    }
}

fn expiry(text: &str) -> Result<Duration, String> {
    let (shortest, longest) = (Duration::from_hours(1), Duration::from_hours(6));
    if text.is_empty() {
        return Ok(shortest);
    }
    Some(flag::duration(text)?)
        .filter(|expiry| (shortest..=longest).contains(expiry))
        .ok_or_else(|| "must be from 1h to 6h".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_service_account_is_named_in_full() {
        let parsed = account(" a/b=https://c/d=e").unwrap().unwrap();
        assert_eq!(parsed.key, Key::new("a", "b"));
        assert_eq!(parsed.audience.unwrap(), "https://c/d=e");
        assert_eq!(account(""), Ok(None));
        for text in ["b", "a/*", "/b", "a/b/c", "=c"] {
            assert!(account(text).is_err(), "{text}");
        }
    }

    #[test]
    fn tokens_last_from_one_hour_to_six() {
        assert_eq!(expiry("90m"), Ok(Duration::from_mins(90)));
        assert!(expiry("59m").is_err() && expiry("7h").is_err());
    }
}
