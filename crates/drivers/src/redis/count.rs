//! The commands that count a collection's items, or what a consumer group has yet to do.

use std::collections::HashMap;

use redis::{Value, from_redis_value_ref};
use shoal_backend::{ReadError, quoted, stats};

use super::node::Node;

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

pub async fn pending(node: &mut Node, key: &str, group: &str) -> Result<u64, ReadError> {
    let summary: Option<(u64, Value, Value, Value)> = node
        .call_unless("NOGROUP", &["XPENDING", key, group])
        .await?;
    if let Some((pending, ..)) = summary {
        return Ok(pending);
    }
    // Redis gives the same error for a missing stream as for a missing group.
    let length: u64 = node.call(&["XLEN", key]).await?;
    let (key, group) = (quoted(key), quoted(group));
    if length > 0 {
        // Nothing is pending, but work is waiting, so 0 would stop those who are to take it.
        return Err(ReadError::reply(format!(
            "the stream {key} has entries, but no consumer group {group}"
        )));
    }
    stats::warning(&format!(
        "the stream {key} counts as 0: it does not exist, or is empty and has no consumer group {group}"
    ));
    Ok(0)
}

pub async fn lag(node: &mut Node, key: &str, group: &str) -> Result<u64, ReadError> {
    let length = node.call(&["XLEN", key]).await?;
    if length == 0 {
        return Ok(0);
    }
    let groups: Vec<HashMap<String, Value>> = node.call(&["XINFO", "GROUPS", key]).await?;
    let name = Value::BulkString(group.into());
    let Some(group) = groups.iter().find(|it| it.get("name") == Some(&name)) else {
        return Ok(length);
    };
    let lag = (group.get("lag")).ok_or_else(|| ReadError::reply("`lagCount` needs Redis 7"))?;
    from_redis_value_ref(lag).map_err(|_| {
        ReadError::reply(
            "Redis cannot tell the group's lag, as entries were deleted or its position was set by id",
        )
    })
}
