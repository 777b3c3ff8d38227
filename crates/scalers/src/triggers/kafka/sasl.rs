//! Logs in to a broker by SASL PLAIN, SCRAM or OAUTHBEARER.

use std::{fmt::Display, sync::Arc, time::Duration};

use kafka_protocol::{
    ResponseError,
    messages::{SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest},
};
use rsasl::prelude::{Mechname, SASLClient, SASLConfig};

use super::Address;
use super::connection::Greeting;
use crate::{
    Backends, ConfigError, ErrorKind, ReadError, Secret,
    aws::{Identity, Region, SigV4},
    cloud::{Audience, Hosts},
    http::{Grant, Tokens},
    lending::{AllowedHosts, Destination},
    params::Pairs,
    tls::Tls,
};

/// The broker chooses how much work the client does. Kafka itself allows 16,384.
const MAX_SCRAM_ITERATIONS: u32 = 100_000;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Login {
    pub user: Secret,
    pub password: Secret,
}

impl Login {
    pub fn new(user: Secret, password: Secret) -> Result<Self, ConfigError> {
        if user.expose().contains('\0') || password.expose().contains('\0') {
            return Err(ConfigError::new(
                "`username` and `password` must hold no NUL",
            ));
        }
        Ok(Self { user, password })
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Hash {
    Sha256,
    Sha512,
}

/// A way to log in. `T` is where tokens come from.
#[derive(PartialEq, Eq, Hash)]
pub enum Sasl<T = Box<Issuer>> {
    Plain(Login),
    Scram(Hash, Login),
    /// The extensions are as they are sent.
    Bearer {
        tokens: T,
        extensions: Secret,
    },
}

#[derive(PartialEq, Eq, Hash)]
pub enum Issuer<O = Grant, M = Msk> {
    OAuth(O),
    Msk(M),
}

#[derive(PartialEq, Eq, Hash)]
pub struct Msk {
    pub identity: Identity,
    pub region: Region,
    /// Set if the identity is the operator's, to whether the brokers are verified by its own roots.
    pub lent: Option<bool>,
}

pub struct MskTokens {
    signer: Arc<SigV4>,
    lent: Option<(Hosts, bool)>,
    allowed: Option<Arc<AllowedHosts>>,
}

impl MskTokens {
    /// Each broker is checked, since a cluster may advertise any host.
    async fn get(&self, broker: &Address) -> Result<Secret, ReadError> {
        if let Some((hosts, is_secure)) = &self.lent {
            (hosts.allow(&broker.host, *is_secure, Audience::Msk))
                .map_err(|why| ReadError::new(ErrorKind::Refused, why))?;
        }
        // MSK's names need no entry, so the cluster that advertised this one may be the tenant's.
        let is_msks = Audience::Msk.runs(&broker.host.to_ascii_lowercase());
        if let Some(allowed) = self.allowed.as_ref().filter(|_| !is_msks) {
            (allowed.allow(Destination::new(broker, Some(&Tls::default()))))
                .map_err(|why| ReadError::new(ErrorKind::Refused, why))?;
        }
        self.signer.kafka_token().await
    }
}

type Issuing = Issuer<Arc<Tokens>, MskTokens>;

pub type Authenticator = Sasl<Issuing>;

impl Sasl {
    pub fn bearer(grant: Grant, extensions: &Pairs) -> Result<Self, ConfigError> {
        let mut encoded = String::new();
        for (name, value) in extensions {
            let pair = format!("{name}={value}");
            if name == "auth" || pair.contains(char::is_control) {
                return Err(ConfigError::new(
                    "`oauthExtensions` must hold no control character, and no extension named `auth`",
                ));
            }
            encoded.extend([&pair, "\x01"]);
        }
        Ok(Self::Bearer {
            tokens: Box::new(Issuer::OAuth(grant)),
            extensions: encoded.into(),
        })
    }

    pub fn msk(&self) -> Option<&Msk> {
        let Self::Bearer { tokens, .. } = self else {
            return None;
        };
        match &**tokens {
            Issuer::Msk(msk) => Some(msk),
            Issuer::OAuth(_) => None,
        }
    }

    pub fn authenticator(&self, backends: &Backends) -> Result<Authenticator, ConfigError> {
        Ok(match self {
            Self::Plain(login) => Sasl::Plain(login.clone()),
            Self::Scram(hash, login) => Sasl::Scram(*hash, login.clone()),
            Self::Bearer { tokens, extensions } => Sasl::Bearer {
                tokens: match &**tokens {
                    Issuer::OAuth(grant) => Issuer::OAuth(Tokens::shared(grant.clone(), backends)?),
                    Issuer::Msk(msk) => Issuer::Msk(MskTokens {
                        signer: SigV4::shared(
                            &msk.identity,
                            &msk.region,
                            "kafka-cluster",
                            backends,
                        )?,
                        lent: msk.lent.map(|is_secure| (Hosts::of(backends), is_secure)),
                        allowed: backends.allowed_hosts(),
                    }),
                },
                extensions: extensions.clone(),
            },
        })
    }
}

impl Authenticator {
    /// Returns how long the session lasts, if the broker limits it.
    pub async fn log_in(&self, greeting: &mut Greeting<'_>) -> Result<Option<Duration>, ReadError> {
        let mechanism = match self {
            Self::Plain(_) => "PLAIN",
            Self::Scram(Hash::Sha256, _) => "SCRAM-SHA-256",
            Self::Scram(Hash::Sha512, _) => "SCRAM-SHA-512",
            Self::Bearer { .. } => "OAUTHBEARER",
        };
        let mut exchange = Exchange {
            greeting,
            mechanism,
        };
        exchange.begin().await?;
        let last = match self {
            Self::Plain(Login { user, password }) => {
                let message = format!("\0{}\0{}", user.expose(), password.expose());
                exchange.send(message.into()).await?
            }
            Self::Scram(_, login) => exchange.scram(login).await?,
            Self::Bearer { tokens, extensions } => exchange.bearer(tokens, extensions).await?,
        };
        let lifetime = u64::try_from(last.session_lifetime_ms).ok();
        Ok(lifetime.filter(|&ms| ms > 0).map(Duration::from_millis))
    }
}

struct Exchange<'a, 'b> {
    greeting: &'a mut Greeting<'b>,
    mechanism: &'static str,
}

impl Exchange<'_, '_> {
    async fn begin(&mut self) -> Result<(), ReadError> {
        let request = SaslHandshakeRequest::default().with_mechanism(self.mechanism.into());
        let reply = self.greeting.ask(request).await?;
        match ResponseError::try_from_code(reply.error_code) {
            None => Ok(()),
            Some(ResponseError::UnsupportedSaslMechanism) => {
                let offered: Vec<_> = reply.mechanisms.iter().map(|name| name.as_str()).collect();
                Err(self.failed(format!("it offers only {}", offered.join(", "))))
            }
            Some(ResponseError::IllegalSaslState) => Err(self.failed("it does not use SASL")),
            Some(error) => Err(self.failed(format!("{error:?}"))),
        }
    }

    /// The broker's own words are not repeated, as they may quote what it was sent.
    async fn send(&mut self, message: Vec<u8>) -> Result<SaslAuthenticateResponse, ReadError> {
        let request = SaslAuthenticateRequest::default().with_auth_bytes(message.into());
        let reply = self.greeting.ask(request).await?;
        match ResponseError::try_from_code(reply.error_code) {
            None => Ok(reply),
            Some(ResponseError::SaslAuthenticationFailed) => Err(self.refused()),
            Some(error) => Err(self.failed(format!("{error:?}"))),
        }
    }

    /// RFC 5802.
    async fn scram(&mut self, login: &Login) -> Result<SaslAuthenticateResponse, ReadError> {
        let (user, password) = (login.user.expose().into(), login.password.expose().into());
        let config =
            SASLConfig::with_credentials(None, user, password).map_err(|why| self.failed(why))?;
        let name = Mechname::parse(self.mechanism.as_bytes()).map_err(|why| self.failed(why))?;
        let mut session = SASLClient::new(config)
            .start_suggested(&[name])
            .map_err(|why| self.failed(why))?;

        let mut hello = Vec::new();
        session
            .step(None, &mut hello)
            .map_err(|why| self.failed(why))?;
        let challenge = self.send(hello).await?.auth_bytes;
        if iterations(&challenge).is_none_or(|count| count > MAX_SCRAM_ITERATIONS) {
            let why =
                format!("its challenge must ask for at most {MAX_SCRAM_ITERATIONS} iterations");
            return Err(self.failed(why));
        }

        let prove = move || {
            let mut proof = Vec::new();
            session.step(Some(&challenge), &mut proof).ok()?;
            Some((session, proof))
        };
        let Ok(Some((mut session, proof))) = tokio::task::spawn_blocking(prove).await else {
            return Err(self.failed("its challenge is not valid"));
        };
        let last = self.send(proof).await?;
        match session.step(Some(&last.auth_bytes), &mut Vec::new()) {
            Ok(state) if state.is_finished() => Ok(last),
            _ => Err(self.failed("it did not prove that it knows the password")),
        }
    }

    /// RFC 7628.
    async fn bearer(
        &mut self,
        issuer: &Issuing,
        extensions: &Secret,
    ) -> Result<SaslAuthenticateResponse, ReadError> {
        let token = match issuer {
            Issuer::OAuth(tokens) => tokens.get().await?,
            Issuer::Msk(tokens) => tokens.get(self.greeting.broker).await?,
        };
        let (token, extensions) = (token.expose(), extensions.expose());
        if token.contains(char::is_control) {
            return Err(self.failed("the token holds a control character"));
        }
        let message = format!("n,,\x01auth=Bearer {token}\x01{extensions}\x01");
        let error = match self.send(message.into()).await {
            Ok(reply) if reply.auth_bytes.is_empty() => return Ok(reply),
            // A challenge is this mechanism's way to refuse.
            Ok(_) => self.refused(),
            Err(error) => error,
        };
        if let (Issuer::OAuth(tokens), ErrorKind::Auth) = (issuer, error.kind()) {
            tokens.refused().await;
        }
        Err(error)
    }

    fn refused(&self) -> ReadError {
        self.failed("it refused the credentials")
    }

    fn failed(&self, why: impl Display) -> ReadError {
        let (broker, mechanism) = (self.greeting.broker, self.mechanism);
        ReadError::new(
            ErrorKind::Auth,
            format!("cannot log in to {broker} by SASL {mechanism}: {why}"),
        )
    }
}

/// The count in a challenge, `r=nonce,s=salt,i=count`.
fn iterations(challenge: &[u8]) -> Option<u32> {
    let field = str::from_utf8(challenge).ok()?.split(',').nth(2)?;
    field.strip_prefix("i=")?.parse().ok()
}
