//! Counts documents with MongoDB's own driver, which finds the servers and keeps their connections.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use mongodb::{
    Client,
    bson::Document,
    error::{Error, ErrorKind as Cause},
    options::{
        self, AuthMechanism, ClientOptions, ConnectionString, HostInfo, ServerAddress,
        ServerMonitoringMode, TlsOptions,
    },
};

use super::pem_file::PemFile;
use crate::{
    Backends, ConfigError, ErrorKind, ReadError, Secret,
    kind::Context,
    net::{Address, Driver, MAX_CONNECTIONS, Multiplexed},
    tls::Tls,
};

/// Options of other drivers, which this one would refuse.
const FOREIGN: [&str; 8] = [
    "compressors",
    "zlibCompressionLevel",
    "zstdCompressionLevel",
    "timeoutMS",
    "ssl_ca_certs",
    "sslCertificateAuthorityFile",
    "sslVerifyCertificate",
    "tlsAllowInvalidHostnames",
];
/// Those of them that name an authority, and so ask for TLS.
const FOREIGN_AUTHORITIES: [&str; 2] = ["ssl_ca_certs", "sslCertificateAuthorityFile"];
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    url: Secret,
    tls: Option<Tls>,
}

impl Key {
    pub fn new(
        url: Secret,
        secure: bool,
        mut tls: Tls,
        context: &mut Context,
    ) -> Result<Self, ConfigError> {
        let (url, foreign) = without_foreign_options(&url);
        for name in &foreign {
            context.warn(format!(
                "the connection string's option `{name}` has no effect"
            ));
        }
        let parsed = parse(&url)?;
        // The others log in with the operator's own identity, at an address that a tenant chose.
        let mechanism = parsed.credential.and_then(|login| login.mechanism);
        if !matches!(
            mechanism,
            None | Some(
                AuthMechanism::ScramSha1
                    | AuthMechanism::ScramSha256
                    | AuthMechanism::MongoDbX509
                    | AuthMechanism::Plain
            )
        ) {
            return Err(ConfigError::new(
                "`authMechanism` must be SCRAM, MONGODB-X509 or PLAIN",
            ));
        }
        servers(&parsed.host_info)?;
        let asked = match parsed.tls {
            Some(options::Tls::Enabled(own)) => {
                if own.ca_file_path.is_some() || own.cert_key_file_path.is_some() {
                    context.warn(
                        "the connection string's files are not read: use `ca`, `cert` and `key`",
                    );
                }
                tls.unsafe_ssl |= own.allow_invalid_certificates == Some(true);
                true
            }
            Some(options::Tls::Disabled) => false,
            None => implies_tls(&parsed.host_info, &foreign),
        };
        let tls = tls.when(secure || asked, "`tls` is enable", context);
        Ok(Self { url, tls })
    }
}

/// Whether a connection string has no TLS, and does not say so itself.
pub fn is_plain_by_default(url: &Secret) -> bool {
    let (url, foreign) = without_foreign_options(url);
    parse(&url).is_ok_and(|it| it.tls.is_none() && !implies_tls(&it.host_info, &foreign))
}

/// Those that the connection string names. The driver keeps what DNS lists to the same domain.
fn servers(hosts: &HostInfo) -> Result<Vec<Address<27017>>, ConfigError> {
    let address = |server: &ServerAddress| match server {
        ServerAddress::Tcp { host, port } => Address::of(host, *port),
        _ => Err(ConfigError::new(
            "the connection string must not name a socket file",
        )),
    };
    match hosts {
        HostInfo::HostIdentifiers(servers) => servers.iter().map(address).collect(),
        HostInfo::DnsRecord(name) => Ok(vec![Address::of(name, None)?]),
        _ => Err(ConfigError::new("the connection string must name a host")),
    }
}

fn implies_tls(hosts: &HostInfo, foreign: &[&str]) -> bool {
    !matches!(hosts, HostInfo::HostIdentifiers(_))
        || FOREIGN_AUTHORITIES.iter().any(|it| foreign.contains(it))
}

/// The rest of a connection string, and the names of those options.
fn without_foreign_options(url: &Secret) -> (Secret, Vec<&'static str>) {
    let mut dropped = Vec::new();
    let Some((start, options)) = url.expose().split_once('?') else {
        return (url.clone(), dropped);
    };
    let is_kept = |option: &&str| {
        let name = option.split('=').next().unwrap_or_default();
        let foreign = FOREIGN.iter().find(|it| it.eq_ignore_ascii_case(name));
        dropped.extend(foreign.copied());
        foreign.is_none()
    };
    let kept: Vec<_> = options.split('&').filter(is_kept).collect();
    let url = format!("{start}?{}", kept.join("&"));
    (url.trim_end_matches('?').into(), dropped)
}

/// The driver's complaints may quote the password.
fn parse(url: &Secret) -> Result<ConnectionString, ConfigError> {
    ConnectionString::parse(url.expose()).map_err(|_| {
        ConfigError::new(
            "the connection string must be a mongodb:// or mongodb+srv:// URL, with known options \
             and a percent-encoded password",
        )
    })
}

pub struct Request {
    pub database: String,
    pub collection: String,
    pub filter: Document,
    pub timeout: Duration,
}

pub struct Mongo {
    url: ConnectionString,
    tls: options::Tls,
    _files: Vec<PemFile>,
    timeout: Duration,
    session: Multiplexed<Session>,
}

impl Mongo {
    pub fn new(key: &Key, backends: &Backends) -> Result<Self, ConfigError> {
        let url = parse(&key.url)?;
        for server in servers(&url.host_info)? {
            backends.may_dial(&server, key.tls.as_ref())?;
        }
        let mut files = Vec::new();
        let mut path_of = |pem: &str| {
            let file = PemFile::new(pem)
                .map_err(|error| ConfigError::new(format!("cannot hold a certificate: {error}")))?;
            let path = file.path();
            files.push(file);
            Ok::<_, ConfigError>(path)
        };
        let mut tls = options::Tls::Disabled;
        if let Some(settings) = &key.tls {
            let identity = settings.identity_pem()?;
            let options = TlsOptions::builder()
                .allow_invalid_certificates(settings.unsafe_ssl)
                .ca_file_path(path_of(&backends.roots_pem(settings)?)?)
                .cert_key_file_path(identity.map(|pem| path_of(pem.expose())).transpose()?);
            tls = options.build().into();
        }
        Ok(Self {
            url,
            tls,
            _files: files,
            timeout: backends.settings().timeout,
            session: Multiplexed::default(),
        })
    }

    async fn open(&self) -> Result<Session, Error> {
        let mut options = ClientOptions::parse(self.url.clone()).await?;
        options.tls = Some(self.tls.clone());
        options.app_name.get_or_insert_with(|| "shoal".into());
        (options.min_pool_size, options.max_pool_size) = (None, Some(MAX_CONNECTIONS as u32));
        options.max_idle_time = Some(Duration::from_mins(1));
        options.server_monitoring_mode = Some(ServerMonitoringMode::Poll);
        options.connect_timeout = Some(self.timeout);
        // Ends before the read does, so that its error can say what is wrong with each server.
        options.server_selection_timeout = Some(Duration::from_secs(2).min(self.timeout * 2 / 3));
        Client::with_options(options).map(Session)
    }
}

pub struct Session(Client);

impl Drop for Session {
    /// Left alone, the driver would wait on a server that hangs before it lets go.
    fn drop(&mut self) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let shutdown = self.0.clone().shutdown().immediate(true).into_future();
            runtime.spawn(tokio::time::timeout(SHUTDOWN_TIMEOUT, shutdown));
        }
    }
}

#[async_trait]
impl Driver for Mongo {
    type Connection = Arc<Session>;
    type Request = Request;

    async fn connect(&self) -> Result<Arc<Session>, ReadError> {
        let open = async {
            let session = self.open().await?;
            // Logs in, so that a wrong password is retried with the pool's backoff.
            let ping = mongodb::bson::doc! {"ping": 1};
            let anywhere = options::ReadPreference::Nearest { options: None };
            let admin = session.0.database("admin");
            admin
                .run_command(ping)
                .selection_criteria(anywhere.into())
                .await?;
            Ok(session)
        };
        (self.session.get(async { open.await.map_err(explain) })).await
    }

    async fn ask(&self, session: &mut Arc<Session>, request: &Request) -> Result<f64, ReadError> {
        let database = session.0.database(&request.database);
        let collection = database.collection::<Document>(&request.collection);
        let count = collection
            .count_documents(request.filter.clone())
            .max_time(request.timeout);
        Ok(count.await.map_err(explain)? as f64)
    }

    /// The driver follows a failover by itself.
    fn lifetime(&self) -> Duration {
        Duration::MAX
    }
}

fn explain(error: Error) -> ReadError {
    const UNAUTHORIZED: i32 = 13;
    let (kind, why) = match &*error.kind {
        Cause::Authentication { message, .. } => (ErrorKind::Auth, message.clone()),
        Cause::Command(said) if said.code == UNAUTHORIZED => {
            (ErrorKind::Auth, said.message.clone())
        }
        Cause::Command(said) => (ErrorKind::Reply, said.message.clone()),
        // The first server's own error is the useful part of a long description.
        Cause::ServerSelection { message, .. } => {
            let cause = message
                .split_once("Error: Kind: ")
                .map_or(&**message, |(_, it)| it);
            let cause = cause.split(", labels:").next().unwrap_or(cause);
            (
                ErrorKind::Connect,
                format!("no server can be used: {cause}"),
            )
        }
        other => (ErrorKind::Connect, other.to_string()),
    };
    ReadError::new(kind, format!("MongoDB: {why}"))
}
