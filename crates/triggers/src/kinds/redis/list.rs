//! The length of a list, or of another collection.

use shoal_backend::params::{Declared, Parameters};

use super::access::Access;
use crate::{
    plan::{Plan, redis::Count},
    prelude::*,
};

parameters! {
    struct Config {
        /// The key.
        name: String = key("listName"),
        /// The target length.
        target: Target = key("listLength").or("5"),
        /// The trigger is active above this length.
        activation: f64 = key("activationListLength").or("0"),
        access: Access,
    }
}

pub struct List<const TOPOLOGY: u8>(Config);

impl<const TOPOLOGY: u8> Parameters for List<TOPOLOGY> {
    fn declared() -> Vec<Declared> {
        Config::declared()
    }

    fn parse(reader: &mut Reader) -> Option<Self> {
        let config = Config::parse(reader)?;
        config.access.validate_as(TOPOLOGY, reader);
        Some(Self(config))
    }
}

impl<const TOPOLOGY: u8> Planner for List<TOPOLOGY> {
    fn plan(self, context: &mut Context) -> Result<Plan, ConfigError> {
        let Self(config) = self;
        let metric = Metric::new(&format!("redis-{}", config.name), config.target.get());
        let query = (config.access).query(TOPOLOGY, config.name, Count::Items, context)?;
        Ok(Plan::gauge(metric, config.activation, query))
    }
}
