//! The Redis triggers: a list or a stream, on one server, in a cluster or behind sentinels.

mod access;
mod list;
mod stream;

use self::{
    access::{CLUSTER, SENTINEL, SINGLE},
    list::List,
    stream::Stream,
};
use crate::kind::{About, Kind};

const TESTED_AGAINST: &str = "a real Redis 8.8, with ACL users and TLS";

pub(super) const LIST: Kind = Kind::planned::<List<SINGLE>>(About {
    name: "redis",
    keda_name: "redisScaler",
    summary: "The length of a list, set, sorted set or hash. A key that does not exist counts as 0. \
              Only the first address is used. The metric is named `redis-LIST`.",
    tested_against: TESTED_AGAINST,
});

pub(super) const CLUSTER_LIST: Kind = Kind::planned::<List<CLUSTER>>(About {
    name: "redis-cluster",
    keda_name: "redisScaler",
    summary: "As [`redis`](redis.md), from the node of a Redis Cluster that holds the key. The limit on \
              connections applies to each node.",
    tested_against: "a real Redis 8.8 cluster of three nodes",
});

pub(super) const SENTINEL_LIST: Kind = Kind::planned::<List<SENTINEL>>(About {
    name: "redis-sentinel",
    keda_name: "redisScaler",
    summary: "As [`redis`](redis.md), from the master that the sentinels at the addresses name. They are \
              asked again when a connection breaks, and every minute.",
    tested_against: "a real Redis 8.8 master, replica and sentinel, through a failover",
});

pub(super) const STREAM: Kind = Kind::planned::<Stream<SINGLE>>(About {
    name: "redis-streams",
    keda_name: "redisStreamsScaler",
    summary: "A stream's length, or with `consumerGroup` that group's pending entries, or with \
              `lagCount` too its lag. A missing stream counts as 0, for pending entries with a \
              warning. A missing group lags by the whole stream; for pending entries it is an error, \
              unless the stream is empty. A lag that Redis cannot tell, as after `XDEL`, is an error. \
              The metric is named `redis-streams-STREAM`.",
    tested_against: TESTED_AGAINST,
});

pub(super) const CLUSTER_STREAM: Kind = Kind::planned::<Stream<CLUSTER>>(About {
    name: "redis-cluster-streams",
    keda_name: "redisStreamsScaler",
    summary: "As [`redis-streams`](redis-streams.md), in a [cluster](redis-cluster.md).",
    tested_against: CLUSTER_LIST.about.tested_against,
});

pub(super) const SENTINEL_STREAM: Kind = Kind::planned::<Stream<SENTINEL>>(About {
    name: "redis-sentinel-streams",
    keda_name: "redisStreamsScaler",
    summary: "As [`redis-streams`](redis-streams.md), behind [sentinels](redis-sentinel.md).",
    tested_against: SENTINEL_LIST.about.tested_against,
});
