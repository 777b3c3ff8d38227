//! Connects to a member of etcd, logs in, and reads a key.

use shoal_backend::{
    net::{self, Dialer, Driver, Multiplexed, Rotation, grpc},
    tls::Tls,
};
use tonic::{Code, Request, metadata::AsciiMetadataValue, transport::Channel};

use super::proto::{
    AuthenticateRequest, KeyValue, RangeRequest, auth_client::AuthClient, kv_client::KvClient,
};
use crate::prelude::*;

type Address = net::Address<2379>;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Endpoint {
    address: Address,
    /// `None` without a scheme.
    pub secure: Option<bool>,
}

impl Value for Endpoint {
    const SENSITIVE: bool = true;

    fn format() -> String {
        "host:port".into()
    }

    fn parse(text: &str) -> Result<Self, Invalid> {
        let (secure, address) = match text.split_once("://") {
            Some(("https", address)) => (Some(true), address),
            Some(("http", address)) => (Some(false), address),
            _ => (None, text),
        };
        let address = Address::parse(address.trim_end_matches('/'))
            .map_err(|_| "must be written as host:port, or with http:// or https://")?;
        Ok(Self { address, secure })
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    pub endpoints: Vec<Endpoint>,
    pub login: Option<(Secret, Secret)>,
    pub tls: Option<Tls>,
}

pub struct Etcd {
    members: Rotation<(Address, Dialer)>,
    login: Option<(Secret, Secret)>,
    pub watches: Multiplexed<Connection>,
}

pub struct Connection {
    pub member: Address,
    pub channel: Channel,
    token: Option<AsciiMetadataValue>,
}

impl Connection {
    pub fn request<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        let metadata = request.metadata_mut();
        // A member that is cut off then says so, and another is tried.
        metadata.insert("hasleader", AsciiMetadataValue::from_static("true"));
        if let Some(token) = &self.token {
            metadata.insert("token", token.clone());
        }
        request
    }

    async fn get(&self, key: &str) -> Result<Option<KeyValue>, tonic::Status> {
        let request = self.request(RangeRequest { key: key.into() });
        let reply = KvClient::new(self.channel.clone()).range(request).await?;
        Ok(reply.into_inner().kvs.pop())
    }
}

impl Etcd {
    pub fn new(key: &Key, backends: &Backends) -> Result<Self, ConfigError> {
        for endpoint in &key.endpoints {
            let tls = key.tls.as_ref().filter(|_| endpoint.secure == Some(true));
            backends.may_dial(&endpoint.address, tls)?;
        }
        let plain = grpc::dialer(None, backends)?;
        let secure = grpc::dialer(key.tls.as_ref(), backends)?;
        let members = key.endpoints.iter().map(|endpoint| {
            let dialer = if endpoint.secure == Some(true) {
                &secure
            } else {
                &plain
            };
            (endpoint.address.clone(), dialer.clone())
        });
        Ok(Self {
            members: Rotation::new(members.collect())?,
            login: key.login.clone(),
            watches: Multiplexed::default(),
        })
    }

    async fn open(&self, (member, dialer): &(Address, Dialer)) -> Result<Connection, ReadError> {
        let mut connection = Connection {
            member: member.clone(),
            channel: grpc::Connector::new(dialer, member).connect().await?,
            token: None,
        };
        let Some((name, password)) = &self.login else {
            // Any answer shows that the member works. If none comes, the next one gets its turn.
            let refusal = connection.get("health").await.err();
            let failure = refusal.map(|status| grpc::explain(member, &status));
            let failure =
                failure.filter(|it| matches!(it.kind(), ErrorKind::Connect | ErrorKind::Tls));
            return failure.map_or(Ok(connection), Err);
        };
        let request = connection.request(AuthenticateRequest {
            name: name.expose().into(),
            password: password.expose().into(),
        });
        match AuthClient::new(connection.channel.clone())
            .authenticate(request)
            .await
        {
            Ok(reply) => connection.token = reply.into_inner().token.parse().ok(),
            // Authentication is off.
            Err(status) if status.code() == Code::FailedPrecondition => {}
            Err(status) if status.code() == Code::InvalidArgument => {
                let message = format!("{member} refused the username or password");
                return Err(ReadError::new(ErrorKind::Auth, message));
            }
            Err(status) => return Err(grpc::explain(member, &status)),
        }
        Ok(connection)
    }
}

#[async_trait]
impl Driver for Etcd {
    type Connection = Connection;
    type Request = String;

    async fn connect(&self) -> Result<Connection, ReadError> {
        self.members.attempt(|member| self.open(member)).await
    }

    async fn ask(&self, connection: &mut Connection, key: &String) -> Result<f64, ReadError> {
        let found = connection.get(key).await.map_err(|status| {
            let error = grpc::explain(&connection.member, &status);
            match status.code() {
                // A new login mends a token that a change of users has outdated, but not a denial.
                Code::InvalidArgument => ReadError::new(ErrorKind::Auth, error),
                Code::PermissionDenied => ReadError::reply(error),
                _ => error,
            }
        })?;
        let found =
            found.ok_or_else(|| ReadError::new(ErrorKind::Empty, "the key does not exist"))?;
        number(&found).ok_or_else(|| ReadError::reply("the key's value is not a number"))
    }
}

pub fn number(entry: &KeyValue) -> Option<f64> {
    f64::parse(str::from_utf8(&entry.value).ok()?.trim()).ok()
}
