//! The length of a list, or of another collection.

use super::{
    config::Server,
    server::{Count, Node},
};
use crate::{
    ConfigError, Metric, ReadError, Source,
    gauge::gauge,
    kind::{Context, Definition},
    parameters,
    params::{Declared, Parameters, Reader, Target},
};

parameters! {
    struct Config {
        /// The key.
        name: String = key("listName"),
        /// The target length.
        target: Target = key("listLength").or("5"),
        /// The trigger is active above this length.
        activation: f64 = key("activationListLength").or("0"),
        server: Server,
    }
}

pub struct List<const TOPOLOGY: u8>(Config);

impl<const TOPOLOGY: u8> Parameters for List<TOPOLOGY> {
    fn declared() -> Vec<Declared> {
        Config::declared()
    }

    fn parse(reader: &mut Reader) -> Option<Self> {
        let config = Config::parse(reader)?;
        config.server.validate_as(TOPOLOGY, reader);
        Some(Self(config))
    }
}

impl<const TOPOLOGY: u8> Definition for List<TOPOLOGY> {
    fn build(self, context: &mut Context) -> Result<Source, ConfigError> {
        let Self(config) = self;
        let metric = Metric::new(&format!("redis-{}", config.name), config.target.get());
        let query = (config.server).query(TOPOLOGY, config.name, Count::Items, context)?;
        Ok(gauge(metric, config.activation, query))
    }
}

pub async fn length(node: &mut Node, key: &str) -> Result<u64, ReadError> {
    let command = match &*node.call::<String>(&["TYPE", key]).await? {
        "none" => return Ok(0),
        "list" => "LLEN",
        "set" => "SCARD",
        "zset" => "ZCARD",
        "hash" => "HLEN",
        other => {
            return Err(ReadError::reply(format!(
                "the key holds a {other}, but must hold a list, set, sorted set or hash"
            )));
        }
    };
    node.call(&[command, key]).await
}
