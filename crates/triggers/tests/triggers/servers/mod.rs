//! The triggers on brokers and databases. A server is slow to start, so each has few, long tests.

mod activemq;
mod artemis;
mod beanstalkd;
mod cassandra;
mod database_tokens;
mod etcd;
mod loki;
mod mongodb;
mod mssql;
mod mysql;
mod nats;
mod postgresql;
mod pulsar;
mod rabbitmq;
mod redis;
mod search;
mod tds;
mod temporal;

use crate::checks::{self, PASSWORD, WRONG, http, send};
