//! Asks Event Hubs for a hub's partitions, over AMQP 1.0. Unlike the REST API, this takes a key
//! that may only listen.

use std::{fmt::Display, sync::Arc};

use async_trait::async_trait;
use fe2o3_amqp::{
    Connection, Receiver, Sender, Session,
    connection::ConnectionHandle,
    sasl_profile::SaslProfile,
    session::SessionHandle,
    types::{
        messaging::{AmqpValue, ApplicationProperties, Body, Message, Properties},
        primitives::{OrderedMap, SimpleValue, Value},
    },
};
use parking_lot::Mutex;
use shoal_backend::{
    Backends, ConfigError, ErrorKind, ReadError,
    cloud::azure::{Namespace, bus::Login},
    net::{self, Dialer, Driver},
    params::Value as _,
    tls::Tls,
};
use tokio::io;
use tokio_util::task::AbortOnDropHandle;

const NODE: &str = "$management";
const REPLY_TO: &str = "shoal";
/// Event Hubs allows 2,000.
const MAX_PARTITIONS: usize = 2048;

#[derive(Clone)]
pub struct Partition {
    pub id: String,
    pub first: i64,
    /// -1 if it has never had an event.
    pub last: i64,
}

pub struct Hub {
    name: String,
    /// As of the latest read, whose value is their number.
    pub partitions: Mutex<Vec<Partition>>,
}

impl Hub {
    pub fn new(name: String) -> Self {
        Self {
            name,
            partitions: Mutex::default(),
        }
    }
}

pub struct Management {
    server: net::Address<5671>,
    dialer: Dialer,
    login: Arc<Login>,
}

pub struct Link {
    sender: Sender,
    receiver: Receiver,
    sent: u64,
    _session: SessionHandle<()>,
    _connection: ConnectionHandle<()>,
    /// The client's own tasks would wait for a server that hangs. They end when this does.
    _pipe: AbortOnDropHandle<()>,
}

impl Management {
    pub fn new(namespace: &Namespace, backends: &Backends) -> Result<Self, ConfigError> {
        let mut server = net::Address::parse(&namespace.host)
            .map_err(|_| ConfigError::new("the connection string's Endpoint has no valid host"))?;
        if namespace.is_emulator && !namespace.host.contains(':') {
            server.port = 5672;
        }
        let tls = (!namespace.is_emulator).then(Tls::default);
        Ok(Self {
            server,
            dialer: Dialer::new(tls.as_ref(), backends)?,
            login: namespace.login(backends)?,
        })
    }

    fn broken(&self, why: impl Display) -> ReadError {
        ReadError::new(
            ErrorKind::Connect,
            format!("the connection to {} failed: {why}", self.server),
        )
    }

    /// Reads the hub, or one of its partitions.
    async fn read(
        &self,
        link: &mut Link,
        hub: &str,
        partition: Option<&str>,
    ) -> Result<OrderedMap<Value, Value>, ReadError> {
        let token = self
            .login
            .token(&format!("amqps://{}/{hub}", self.server.host))
            .await?;
        let kind = partition.map_or("com.microsoft:eventhub", |_| "com.microsoft:partition");
        let fields = [
            ("operation", "READ"),
            ("name", hub),
            ("type", kind),
            ("security_token", token.expose()),
        ];
        let fields = fields
            .into_iter()
            .chain(partition.map(|id| ("partition", id)));
        link.sent += 1;
        let request = Message::builder()
            .properties(
                Properties::builder()
                    .message_id(link.sent)
                    .reply_to(REPLY_TO)
                    .build(),
            )
            .application_properties(ApplicationProperties(
                fields
                    .map(|(name, text)| (name.into(), text.into()))
                    .collect(),
            ))
            .value(Value::Null)
            .build();
        link.sender
            .send(request)
            .await
            .map_err(|why| self.broken(why))?;
        let delivery = link
            .receiver
            .recv::<Body<Value>>()
            .await
            .map_err(|why| self.broken(why))?;
        link.receiver
            .accept(&delivery)
            .await
            .map_err(|why| self.broken(why))?;

        let reply = delivery.into_message();
        let status = reply
            .application_properties
            .as_ref()
            .and_then(|it| it.get("status-code"));
        // Its own description is left out, since it may quote the token.
        let why = match (status, reply.body) {
            (Some(SimpleValue::Int(200)), Body::Value(AmqpValue(Value::Map(facts)))) => {
                return Ok(facts);
            }
            (Some(SimpleValue::Int(401)), _) => {
                return Err(ReadError::new(
                    ErrorKind::Auth,
                    format!("{} refused the credentials", self.server),
                ));
            }
            (Some(SimpleValue::Int(404)), _) => "has no such hub".into(),
            (Some(SimpleValue::Int(429 | 503)), _) => "is busy, or limits the rate of calls".into(),
            (Some(SimpleValue::Int(code)), _) => format!("answered {code}"),
            _ => "does not answer as Event Hubs".to_owned(),
        };
        Err(ReadError::reply(format!("{} {why}", self.server)))
    }
}

#[async_trait]
impl Driver for Management {
    type Connection = Link;
    type Request = Hub;

    async fn connect(&self) -> Result<Link, ReadError> {
        let (mut stream, (near, mut far)) = (
            self.dialer.open_capped(&self.server).await?,
            io::duplex(4096),
        );
        let pipe =
            tokio::spawn(async move { drop(io::copy_bidirectional(&mut stream, &mut far).await) });
        let pipe = AbortOnDropHandle::new(pipe);
        let opening = Connection::builder()
            .container_id(format!("shoal-{:x}", fastrand::u64(..)))
            .hostname(&*self.server.host)
            .sasl_profile(SaslProfile::Anonymous);
        let mut connection = opening
            .open_with_stream(near)
            .await
            .map_err(|why| self.broken(why))?;
        let mut session = Session::begin(&mut connection)
            .await
            .map_err(|why| self.broken(why))?;
        let sender = Sender::attach(&mut session, "requests", NODE)
            .await
            .map_err(|why| self.broken(why))?;
        let receiver = Receiver::builder()
            .name("replies")
            .source(NODE)
            .target(REPLY_TO);
        let receiver = receiver
            .attach(&mut session)
            .await
            .map_err(|why| self.broken(why))?;
        Ok(Link {
            sender,
            receiver,
            sent: 0,
            _session: session,
            _connection: connection,
            _pipe: pipe,
        })
    }

    async fn ask(&self, link: &mut Link, hub: &Hub) -> Result<f64, ReadError> {
        let lacks = |name| ReadError::reply(format!("the reply has no valid {name}"));
        let ids = match self
            .read(link, &hub.name, None)
            .await?
            .get(&Value::from("partition_ids"))
        {
            Some(Value::Array(ids)) if (1..=MAX_PARTITIONS).contains(&ids.len()) => ids.to_vec(),
            _ => return Err(lacks("partition_ids")),
        };
        let mut partitions = Vec::new();
        for id in ids {
            let Value::String(id) = id else {
                return Err(lacks("partition_ids"));
            };
            let facts = self.read(link, &hub.name, Some(&id)).await?;
            let number = |name| match facts.get(&Value::from(name)) {
                Some(&Value::Long(number)) => Ok(number),
                _ => Err(lacks(name)),
            };
            let (first, last) = (
                number("begin_sequence_number")?,
                number("last_enqueued_sequence_number")?,
            );
            partitions.push(Partition { id, first, last });
        }
        let count = partitions.len() as f64;
        *hub.partitions.lock() = partitions;
        Ok(count)
    }
}
