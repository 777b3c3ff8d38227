//! Finds the Redis server that holds a key, and talks to it.

use std::{collections::HashMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;
use redis::{AsyncConnectionConfig, FromRedisValue, RedisError, aio::MultiplexedConnection};
use tokio_util::task::AbortOnDropHandle;

use super::{list, stream};
use crate::{
    Backends, ConfigError, ErrorKind, ReadError, Secret,
    lending::{AllowedHosts, Destination},
    net::{self, Dialer, Driver, Rotation},
    params::Value,
    tls::Tls,
};

pub type Address = net::Address<6379>;

const MAX_REDIRECTS: usize = 4;
/// The nodes of a cluster that one connection of the pool keeps open.
const MAX_NODES: usize = 32;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Login {
    pub username: Option<Secret>,
    pub password: Option<Secret>,
    pub database: u32,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Topology {
    Single,
    Cluster,
    Sentinel { master: String, login: Login },
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    pub addresses: Vec<Address>,
    pub login: Login,
    pub topology: Topology,
    pub tls: Option<Tls>,
}

/// What to count. The texts are consumer groups.
pub enum Count {
    Items,
    Entries,
    Pending(String),
    Lag(String),
}

pub struct Request {
    key: String,
    count: Count,
    /// The node of a cluster that answered last time.
    owner: Mutex<Option<Address>>,
}

impl Request {
    pub fn new(key: String, count: Count) -> Self {
        let owner = Mutex::default();
        Self { key, count, owner }
    }

    async fn send(&self, node: &mut Node) -> Result<u64, ReadError> {
        match &self.count {
            Count::Items => list::length(node, &self.key).await,
            Count::Entries => node.call(&["XLEN", &self.key]).await,
            Count::Pending(group) => stream::pending(node, &self.key, group).await,
            Count::Lag(group) => stream::lag(node, &self.key, group).await,
        }
    }
}

pub struct Redis {
    addresses: Rotation<Address>,
    login: Login,
    topology: Topology,
    dialer: Dialer,
    /// Sentinels may watch the tenant's own server too, so a lent password needs a master that is allowed.
    masters: Option<(Arc<AllowedHosts>, Option<Tls>)>,
}

pub struct Connection {
    first: Node,
    /// Those that a cluster redirected to.
    others: HashMap<Address, Node>,
}

impl Redis {
    pub fn new(key: &Key, backends: &Backends) -> Result<Self, ConfigError> {
        for address in &key.addresses {
            backends.may_dial(address, key.tls.as_ref())?;
        }
        let is_sentinel = matches!(key.topology, Topology::Sentinel { .. });
        let masters = backends.allowed_hosts().filter(|_| is_sentinel);
        if masters.is_some() {
            backends.doubt(
                "the master that the sentinels name must be in shoal.dev/allowed-hosts too, unless \
                 the ClusterTriggerAuthentication supplies both the address and `sentinelMaster`",
            );
        }
        Ok(Self {
            masters: masters.map(|allowed| (allowed, key.tls.clone())),
            addresses: Rotation::new(key.addresses.clone())?,
            login: key.login.clone(),
            topology: key.topology.clone(),
            dialer: Dialer::new(key.tls.as_ref(), backends)?,
        })
    }

    async fn first_node(&self, address: &Address) -> Result<Node, ReadError> {
        let Topology::Sentinel { master, login } = &self.topology else {
            return Node::open(&self.dialer, address, &self.login).await;
        };
        let mut sentinel = Node::open(&self.dialer, address, login).await?;
        let question = ["SENTINEL", "GET-MASTER-ADDR-BY-NAME", master];
        let Some((host, port)): Option<(String, u16)> = sentinel.call(&question).await? else {
            let message = format!("the sentinel {address} knows no master named {master:?}");
            return Err(ReadError::reply(message));
        };
        drop(sentinel);
        let master = Address::advertised(&host, port)?;
        if let Some((allowed, tls)) = &self.masters {
            (allowed.allow(Destination::new(&master, tls.as_ref())))
                .map_err(|why| ReadError::new(ErrorKind::Refused, why))?;
        }
        Node::open(&self.dialer, &master, &self.login).await
    }

    async fn node<'a>(
        &self,
        connection: &'a mut Connection,
        address: Option<&Address>,
    ) -> Result<&'a mut Node, ReadError> {
        let Connection { first, others } = connection;
        let Some(address) = address.filter(|&address| *address != first.address) else {
            return Ok(first);
        };
        let node = match others.remove(address) {
            Some(node) => node,
            None => Node::open(&self.dialer, address, &self.login).await?,
        };
        if others.len() >= MAX_NODES {
            others.clear();
        }
        Ok(others.entry(address.clone()).or_insert(node))
    }
}

#[async_trait]
impl Driver for Redis {
    type Connection = Connection;
    type Request = Request;

    async fn connect(&self) -> Result<Connection, ReadError> {
        Ok(Connection {
            first: self.addresses.attempt(|at| self.first_node(at)).await?,
            others: HashMap::new(),
        })
    }

    async fn ask(&self, connection: &mut Connection, request: &Request) -> Result<f64, ReadError> {
        // Taken, so that a node that fails or hangs is not asked first again.
        let mut owner = request.owner.lock().take();
        let mut asking = false;
        for _ in 0..=MAX_REDIRECTS {
            let node = self.node(connection, owner.as_ref()).await?;
            node.asking = asking;
            match (request.send(node).await, node.redirect.take()) {
                (Ok(count), _) => {
                    *request.owner.lock() = owner;
                    return Ok(count as f64);
                }
                (Err(_), Some(redirect)) if self.topology == Topology::Cluster => {
                    (owner, asking) = (Some(redirect.to), redirect.asking);
                }
                (Err(error), _) => return Err(error),
            }
        }
        Err(ReadError::reply("the cluster's nodes keep redirecting"))
    }

    fn lifetime(&self) -> Duration {
        Duration::from_mins(1)
    }
}

struct Redirect {
    to: Address,
    /// The key's slot is on the move, and its new node answers only after `ASKING`.
    asking: bool,
}

/// A connection to one server.
pub struct Node {
    address: Address,
    link: MultiplexedConnection,
    _task: AbortOnDropHandle<()>,
    asking: bool,
    /// Where the last error pointed to.
    redirect: Option<Redirect>,
}

impl Node {
    async fn open(dialer: &Dialer, address: &Address, login: &Login) -> Result<Self, ReadError> {
        let stream = dialer.open_capped(address).await?;
        let silent = redis::RedisConnectionInfo::default().set_skip_set_lib_name();
        let config = AsyncConnectionConfig::new().set_response_timeout(None);
        let (link, task) = MultiplexedConnection::new_with_config(&silent, stream, config)
            .await
            .map_err(|error| ReadError::transport(address, &error))?;
        let mut node = Self {
            address: address.clone(),
            link,
            _task: AbortOnDropHandle::new(tokio::spawn(task)),
            asking: false,
            redirect: None,
        };
        if let Some(password) = &login.password {
            let username = login.username.as_ref().map_or("default", Secret::expose);
            let mut outcome = node
                .call::<()>(&["AUTH", username, password.expose()])
                .await;
            // Before Redis 6 there are no users.
            if login.username.is_none()
                && outcome
                    .as_ref()
                    .is_err_and(|it| it.kind() == ErrorKind::Reply)
            {
                outcome = node.call(&["AUTH", password.expose()]).await;
            }
            // A server that does not know the command repeats its arguments.
            outcome.map_err(|error| match error.kind() {
                ErrorKind::Connect | ErrorKind::Tls => error,
                _ => {
                    let message = format!("{address} refused the username or password");
                    ReadError::new(ErrorKind::Auth, message)
                }
            })?;
        } else {
            // A server that hangs then fails here, where the next address gets its turn.
            match node.call::<()>(&["PING"]).await {
                Err(error) if error.kind() != ErrorKind::Reply => return Err(error),
                _ => {}
            }
        }
        if login.database != 0 {
            (node.call::<()>(&["SELECT", &login.database.to_string()])).await?;
        }
        Ok(node)
    }

    pub async fn call<T: FromRedisValue>(&mut self, words: &[&str]) -> Result<T, ReadError> {
        self.query(words)
            .await
            .map_err(|error| self.explain(&error))
    }

    /// Like [`call`](Self::call), with `None` for the error that has this `code`.
    pub async fn call_unless<T: FromRedisValue>(
        &mut self,
        code: &str,
        words: &[&str],
    ) -> Result<Option<T>, ReadError> {
        match self.query(words).await {
            Ok(reply) => Ok(Some(reply)),
            Err(error) if error.code() == Some(code) => Ok(None),
            Err(error) => Err(self.explain(&error)),
        }
    }

    async fn query<T: FromRedisValue>(&mut self, words: &[&str]) -> Result<T, RedisError> {
        if self.asking {
            redis::cmd("ASKING").exec_async(&mut self.link).await?;
        }
        let mut command = redis::Cmd::new();
        command.arg(words).query_async(&mut self.link).await
    }

    fn explain(&mut self, error: &RedisError) -> ReadError {
        let address = &self.address;
        let Some(code) = error.code() else {
            return ReadError::transport(address, error);
        };
        self.redirect = error.redirect_node().and_then(|(to, _slot)| {
            // A node that does not know the host means its own.
            let (host, port) = to.rsplit_once(':')?;
            let host = if host.is_empty() { &address.host } else { host };
            let to = Address::of(host, Some(u16::parse(port).ok()?)).ok()?;
            let asking = code == "ASK";
            Some(Redirect { to, asking })
        });
        let kind = match code {
            "NOAUTH" | "WRONGPASS" => ErrorKind::Auth,
            "LOADING" | "MASTERDOWN" | "CLUSTERDOWN" => ErrorKind::Connect,
            _ => ErrorKind::Reply,
        };
        let detail = error.detail().unwrap_or_default();
        ReadError::new(kind, format!("{address} answered {code} {detail}"))
    }
}
