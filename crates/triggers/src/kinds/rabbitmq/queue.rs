//! Which queues to read.

use shoal_backend::{choices, parameters};

choices! {
    pub enum Operation {
        Sum = "sum",
        Average = "avg",
        Max = "max",
    }
}

parameters! {
    pub struct Queue {
        /// The queue, or with `useRegex` a regular expression.
        pub name: String = key("queueName"),
        /// The virtual host, instead of the last segment of `host`.
        pub vhost: Option<String> = key("vhostName").from(&[Metadata, Auth]),
        /// HTTP only: read all the queues that match `queueName`.
        pub regex: bool = key("useRegex").or("false"),
        /// With `useRegex`: how the queues are combined.
        pub operation: Operation = key("operation").or("sum"),
        /// With `useRegex`: the most queues that may match. RabbitMQ allows up to 500.
        pub page_size: u16 = key("pageSize").or("100"),
        /// HTTP only: count only ready messages.
        pub only_ready: bool = key("excludeUnacknowledged").or("false"),
    }
}
