//! The `rabbitmq` trigger: a queue's length or rates.

mod amqp;
mod config;
mod management;

use async_trait::async_trait;

use self::{
    config::{Config, Mode},
    management::{Management, Stats},
};
use crate::{
    Metric, Read, ReadError, Reading, Scaler,
    gauge::Measure,
    kind::{About, Kind},
    net::Query,
};

pub(super) const KIND: Kind = Kind::of::<Config>(About {
    name: "rabbitmq",
    keda_name: "rabbitMQScaler",
    summary: "A queue's length over AMQP 0-9-1, which counts only ready messages, or its length or \
              rates from the management API. A missing queue is an error, and a regular expression \
              that matches none counts as 0. A matching queue that has no statistics yet is left out, or is an error \
              if the others are idle. The metric is named `rabbitmq-QUEUE`.",
    tested_against: "a real RabbitMQ 4.2, over AMQP and HTTP, with TLS and certificate login; OAuth \
                     only against a local server",
});

enum Broker {
    Amqp(Query<amqp::Amqp>),
    Management(Box<Management>),
}

struct RabbitMq {
    metric: Metric,
    mode: Mode,
    activation: f64,
    broker: Broker,
}

#[async_trait]
impl Scaler for RabbitMq {
    async fn metrics(&self) -> Result<Vec<Metric>, ReadError> {
        Ok(vec![self.metric.clone()])
    }

    async fn read(&self, _: Read<'_>) -> Result<Reading, ReadError> {
        let stats = match &self.broker {
            Broker::Management(api) => api.stats().await?,
            Broker::Amqp(query) => Stats {
                messages: query.value().await?,
                ..Stats::default()
            },
        };
        Ok(reading(self.mode, stats, self.activation))
    }
}

/// Where a mode would divide by a delivery rate of zero, its value is the activation threshold.
fn reading(mode: Mode, stats: Stats, activation: f64) -> Reading {
    let Stats {
        messages,
        published,
        delivered,
    } = stats;
    let (value, active_anyway) = match mode {
        Mode::QueueLength => (messages, false),
        Mode::MessageRate => (published, messages > activation),
        Mode::DeliverGetRate => (delivered, false),
        Mode::Ratio if published <= 0.0 => (0.0, false),
        Mode::Ratio | Mode::ConsumptionTime if delivered == 0.0 => (activation, true),
        Mode::Ratio => (published / delivered, false),
        Mode::ConsumptionTime => ((published - delivered + messages) / delivered, false),
    };
    let active = active_anyway || value > activation;
    Reading { value, active }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_mode_has_kedas_value_and_activation() {
        for (mode, [messages, published, delivered], value, active) in [
            (Mode::QueueLength, [2.0, 9.0, 9.0], 2.0, false),
            (Mode::MessageRate, [3.0, 1.0, 0.0], 1.0, true),
            (Mode::MessageRate, [0.0, 1.0, 0.0], 1.0, false),
            (Mode::DeliverGetRate, [9.0, 9.0, 1.0], 1.0, false),
            (Mode::Ratio, [0.0, 9.0, 3.0], 3.0, true),
            (Mode::Ratio, [0.0, 9.0, 0.0], 2.0, true),
            (Mode::Ratio, [9.0, 0.0, 0.0], 0.0, false),
            (Mode::ConsumptionTime, [10.0, 4.0, 2.0], 6.0, true),
            (Mode::ConsumptionTime, [0.0, 0.0, 0.0], 2.0, true),
        ] {
            let stats = Stats {
                messages,
                published,
                delivered,
            };
            assert_eq!(reading(mode, stats, 2.0), Reading { value, active });
        }
    }
}
