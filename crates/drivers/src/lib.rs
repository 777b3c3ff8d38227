//! The clients of databases and brokers, which only the operator links.
//!
//! Each module carries out one kind of [`Plan`]. The parameters behind a plan, and the rules on
//! where its credentials may go, are in `shoal-triggers`.

mod amqp;
mod cassandra;
mod event_hub;
mod kafka;
mod mongodb;
mod mssql;
mod mysql;
mod postgresql;
mod redis;
mod sql;

use std::hash::Hash;

use shoal_backend::{
    Backends, ConfigError, Context, Metric, Source, Trigger,
    gauge::gauge,
    net::{self, Driver},
};
use shoal_triggers::{
    Built,
    plan::{Plan, Query},
};

/// Builds a trigger of any type. This calls no backend, so it succeeds while the backend is down.
pub fn build(trigger: &Trigger, backends: &Backends) -> Result<Built, ConfigError> {
    shoal_triggers::build(trigger, backends, open)
}

fn open(plan: Plan, context: &Context) -> Result<Source, ConfigError> {
    let backends = context.backends;
    let (gauge, query) = match plan {
        Plan::Ready(source) => return Ok(source),
        Plan::EventHub(plan) => return event_hub::open(plan, backends),
        Plan::Kafka(plan) => return kafka::open(plan, backends),
        Plan::Gauge {
            metric,
            activation,
            query,
        } => (
            Gauge {
                metric,
                activation,
                backends,
            },
            query,
        ),
    };
    match query {
        Query::Amqp(server, queue) => gauge.of(amqp::name(&queue)?, server, amqp::Amqp::new),
        Query::Cassandra(server, query, consistency) => {
            let statement = cassandra::statement(query, consistency);
            gauge.of(statement, server, cassandra::Cassandra::new)
        }
        Query::MongoDb(server, count) => {
            let request = mongodb::Request::new(count, context.timeout())?;
            gauge.of(request, server, mongodb::Mongo::new)
        }
        Query::Mssql(server, query) => gauge.of(query, server, mssql::SqlServer::new),
        Query::MySql(server, query) => gauge.of(query, server, mysql::MySql::new),
        Query::PostgreSql(server, query) => gauge.of(query, server, postgresql::Postgres::new),
        Query::Redis(server, key, count) => {
            gauge.of(redis::Request::new(key, count), server, redis::Redis::new)
        }
    }
}

struct Gauge<'a> {
    metric: Metric,
    activation: f64,
    backends: &'a Backends,
}

impl Gauge<'_> {
    fn of<S: Clone + Eq + Hash + Send + 'static, D: Driver>(
        self,
        request: D::Request,
        server: S,
        driver: fn(&S, &Backends) -> Result<D, ConfigError>,
    ) -> Result<Source, ConfigError> {
        let query = net::Query::new(request, server, self.backends, driver)?;
        Ok(gauge(self.metric, self.activation, query))
    }
}
