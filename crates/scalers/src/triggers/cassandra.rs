//! The `cassandra` trigger: the number that a query gives.

use std::{ops::ControlFlow, sync::Arc, time::Duration};

use async_trait::async_trait;
use rustls::ClientConfig;
use scylla::{
    client::{PoolSize, session::Session, session_builder::SessionBuilder},
    errors::{ExecutionError, RequestAttemptError},
    response::PagingState,
    statement::{Consistency, Statement},
    value::{CqlValue, Row},
};

use crate::{
    ConfigError, ErrorKind, Metric, ReadError, Secret, Source,
    gauge::gauge,
    kind::{About, Context, Definition, Kind},
    net::{self, Driver, Multiplexed, Query},
    parameters,
    params::{Invalid, Reader, Target, Value},
    tls::{Switch, Tls},
};

pub(super) const KIND: Kind = Kind::of::<Config>(About {
    name: "cassandra",
    keda_name: "cassandraScaler",
    summary: "The integer in the first row of a query's result. No row, and null, count as 0. Unlike \
              KEDA, Shoal verifies the server's certificate: one from `ca` may be for any name, since \
              nodes are reached by address. Triggers share one connection to each node, and one more \
              to the cluster. Cassandra cannot cancel a query, and ends it at its own timeout. The \
              metric is named `cassandra-KEYSPACE`.",
    tested_against: "a real Cassandra 5.0, with TLS",
});

type Address = net::Address<9042>;

impl Value for Consistency {
    fn format() -> String {
        "consistency level".into()
    }

    fn parse(text: &str) -> Result<Self, Invalid> {
        Ok(match &*text.to_ascii_lowercase() {
            "any" => Self::Any,
            "one" => Self::One,
            "two" => Self::Two,
            "three" => Self::Three,
            "quorum" => Self::Quorum,
            "all" => Self::All,
            "local_quorum" => Self::LocalQuorum,
            "each_quorum" => Self::EachQuorum,
            "local_one" => Self::LocalOne,
            "serial" => Self::Serial,
            "local_serial" => Self::LocalSerial,
            _ => return Err("must be a consistency level, such as one or local_quorum".into()),
        })
    }
}

parameters! {
    struct Config {
        /// Any node, with or without its port.
        node: String = key("clusterIPAddress"),
        /// Its port, if the address has none, instead of 9042.
        port: Option<u16> = key("port"),
        /// The user.
        user: String = key("username"),
        /// The password.
        password: Secret = auth("password"),
        /// Names the metric. The query must name its table's keyspace itself.
        keyspace: String = key("keyspace"),
        /// The query.
        query: String = key("query"),
        /// How many replicas must answer.
        consistency: Consistency = key("consistency").or("one"),
        /// Version 4 is spoken, and any other gets a warning.
        version: u16 = key("protocolVersion").or("4"),
        /// The target value.
        target: Target = key("targetQueryValue"),
        /// The trigger is active above this value.
        activation: f64 = key("activationTargetQueryValue").or("0"),
        /// How long a read may take, instead of five times the operator's default.
        timeout: Option<Duration> = key("timeout"),
        /// Use TLS.
        switch: Switch = auth("tls").or("disable"),
        tls: Tls,
    }
    validate = Self::validate;
}

impl Config {
    fn validate(&self, reader: &mut Reader) {
        if self.switch == Switch::Disable {
            reader.without_tls("set `tls` to enable in the TriggerAuthentication");
        }
    }
}

impl Definition for Config {
    fn build(self, context: &mut Context) -> Result<Source, ConfigError> {
        context.allow_query(self.timeout);
        if self.version != 4 {
            context.warn("`protocolVersion` has no effect: version 4 is spoken");
        }
        let node = Address::of(&self.node, self.port).or_else(|_| {
            Address::parse(&self.node)
                .map_err(|why| ConfigError::new(format!("`clusterIPAddress` {why}")))
        })?;
        let tls = self
            .tls
            .when(self.switch == Switch::Enable, "`tls` is enable", context);
        let mut statement = Statement::new(self.query);
        statement.set_consistency(self.consistency);

        let key = (node, self.user, self.password, tls);
        let query = Query::new(statement, key, context, |(node, user, password, tls)| {
            context.backends.may_dial(node, tls.as_ref())?;
            let tls = tls
                .as_ref()
                .map(|tls| context.backends.tls_for_any_name(tls));
            Ok(Cassandra {
                node: node.clone(),
                login: (user.clone(), password.clone()),
                tls: tls.transpose()?.map(Arc::new),
                session: Multiplexed::default(),
            })
        })?;
        let metric = Metric::new(&format!("cassandra-{}", self.keyspace), self.target.get());
        Ok(gauge(metric, self.activation, query))
    }
}

struct Cassandra {
    node: Address,
    login: (String, Secret),
    tls: Option<Arc<ClientConfig>>,
    session: Multiplexed<Session>,
}

impl Cassandra {
    async fn open(&self) -> Result<Session, ReadError> {
        let builder = SessionBuilder::new()
            .known_node(self.node.to_string())
            .user(&self.login.0, self.login.1.expose())
            .tls_context(self.tls.clone())
            .pool_size(PoolSize::PerHost(std::num::NonZeroUsize::MIN))
            .fetch_schema_metadata(false);
        builder.build().await.map_err(|error| {
            // The driver's errors do not give their causes as sources.
            let why = error.to_string();
            let why = why.rsplit("Last error: ").next().unwrap_or(&why);
            let message = format!("the connection to {} failed: {why}", self.node);
            ReadError::new(ErrorKind::Connect, message)
        })
    }
}

#[async_trait]
impl Driver for Cassandra {
    type Connection = Arc<Session>;
    type Request = Statement;

    async fn connect(&self) -> Result<Arc<Session>, ReadError> {
        self.session.get(Box::pin(self.open())).await
    }

    async fn ask(&self, session: &mut Arc<Session>, query: &Statement) -> Result<f64, ReadError> {
        let mut page = PagingState::start();
        loop {
            let (result, next) = match session.query_single_page(query.clone(), (), page).await {
                Ok(reply) => reply,
                Err(ExecutionError::LastAttemptError(RequestAttemptError::DbError(_, why))) => {
                    return Err(ReadError::reply(format!("Cassandra answered: {why}")));
                }
                Err(error) => {
                    // Every node may have a new address, which only the name leads to.
                    self.session.forget(session).await;
                    return Err(ReadError::new(
                        ErrorKind::Connect,
                        format!("Cassandra: {error}"),
                    ));
                }
            };
            let rows = (result.into_rows_result())
                .map_err(|_| ReadError::reply("the query must be a SELECT"))?;
            let first = rows.maybe_first_row::<Row>().map_err(ReadError::reply)?;
            match (first, next.into_paging_control_flow()) {
                (Some(row), _) => return integer(&row.columns),
                // A filter can leave a page empty.
                (None, ControlFlow::Continue(next)) => page = next,
                (None, ControlFlow::Break(())) => return Ok(0.0),
            }
        }
    }

    /// The driver follows the cluster's changes by itself.
    fn lifetime(&self) -> Duration {
        Duration::MAX
    }
}

fn integer(row: &[Option<CqlValue>]) -> Result<f64, ReadError> {
    Ok(match row {
        [None] => 0.0,
        [Some(CqlValue::BigInt(value))] => *value as f64,
        [Some(CqlValue::Counter(value))] => value.0 as f64,
        [Some(CqlValue::Int(value))] => f64::from(*value),
        [Some(CqlValue::SmallInt(value))] => f64::from(*value),
        [Some(CqlValue::TinyInt(value))] => f64::from(*value),
        [Some(CqlValue::Varint(value))] => {
            let bytes = value.as_signed_bytes_be_slice();
            let sign = bytes.first().map_or(0.0, |&first| -f64::from(first >> 7));
            bytes
                .iter()
                .fold(sign, |sum, &byte| sum * 256.0 + f64::from(byte))
        }
        [_] => return Err(ReadError::reply("the query's result is not an integer")),
        cells => {
            let message = format!("the query gives {} columns, but must give one", cells.len());
            return Err(ReadError::reply(message));
        }
    })
}
