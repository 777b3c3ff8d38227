//! The `rabbitmq` trigger: a queue's length or rates.

mod amqp;
mod config;
mod management;
mod mode;
mod queue;

use self::config::Config;
use crate::kind::{About, Kind};

pub(super) const KIND: Kind = Kind::planned::<Config>(About {
    name: "rabbitmq",
    keda_name: "rabbitMQScaler",
    summary: "A queue's length over AMQP 0-9-1, which counts only ready messages, or its length or \
              rates from the management API. A missing queue is an error, and a regular expression \
              that matches none counts as 0. A matching queue that has no statistics yet is left out, or is an error \
              if the others are idle. The metric is named `rabbitmq-QUEUE`.",
    tested_against: "a real RabbitMQ 4.2, over AMQP and HTTP, with TLS and certificate login; OAuth \
                     only against a local server",
});
