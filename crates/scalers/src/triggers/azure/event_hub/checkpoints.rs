//! Finds a partition's checkpoint, wherever each of Azure's libraries keeps it.

use serde_json::Value;

use crate::{ConfigError, ErrorKind, ReadError, azure::Storage, http::Request, parameters};

const FUNCTIONS_CONTAINER: &str = "azure-webjobs-eventhub";
/// As .NET, Python and Go write it.
const FIELDS: [&str; 4] = [
    "/SequenceNumber",
    "/sequenceNumber",
    "/sequence_number",
    "/checkpoint/sequenceNumber",
];

parameters! {
    pub struct Layout {
        /// The consumer group.
        pub group: String = key("consumerGroup").or("$Default"),
        /// The checkpoints' container. Without it, they are where Azure Functions keeps them.
        container: Option<String> = key("blobContainer"),
        /// `blobMetadata` for the current libraries, `azureFunction`, `goSdk` or `dapr`. Without it, the older .NET, Java and Python libraries'.
        strategy: Option<String> = key("checkpointStrategy"),
    }
}

impl Layout {
    pub fn checkpoints(
        &self,
        storage: Storage,
        host: &str,
        hub: &str,
    ) -> Result<Checkpoints, ConfigError> {
        let (group, strategy) = (&self.group, self.strategy.as_deref());
        let prefix = match (strategy, &self.container) {
            (Some("azureFunction"), _) | (None, None) => {
                format!("{FUNCTIONS_CONTAINER}/{host}/{hub}/{group}/")
            }
            (Some("blobMetadata"), Some(container)) => format!(
                "{container}/{host}/{hub}/{}/checkpoint/",
                group.to_lowercase()
            ),
            (Some("goSdk"), Some(container)) => format!("{container}/"),
            (Some("dapr"), Some(container)) => format!("{container}/dapr-{hub}-{group}-"),
            (None | Some("default"), Some(container)) => format!("{container}/{group}/"),
            _ => {
                return Err(ConfigError::new(
                    "`checkpointStrategy` must be azureFunction, or with a `blobContainer` blobMetadata, goSdk or dapr",
                ));
            }
        };
        Ok(Checkpoints {
            storage,
            prefix,
            in_metadata: strategy == Some("blobMetadata"),
        })
    }
}

pub struct Checkpoints {
    storage: Storage,
    /// A blob's path, up to its partition's id.
    prefix: String,
    in_metadata: bool,
}

impl Checkpoints {
    /// The number of the last event that is done. A consumer that has never run has none, and no container.
    pub async fn of(&self, partition: &str) -> Result<Option<i64>, ReadError> {
        let url = self
            .storage
            .address
            .join(format!("{}{partition}", self.prefix).split('/'));
        let reply = match self.storage.call(Request::get(url)).await {
            Err(error) if error.kind() == ErrorKind::Status(404) => return Ok(None),
            reply => reply?,
        };
        let number = if self.in_metadata {
            let header = reply.headers.get("x-ms-meta-sequencenumber");
            header.and_then(|number| number.to_str().ok()?.parse().ok())
        } else {
            let json: Value = reply.json()?;
            // A lease is written before the first checkpoint.
            json.is_object().then(|| {
                FIELDS
                    .iter()
                    .find_map(|at| json.pointer(at)?.as_i64())
                    .unwrap_or(0)
            })
        };
        let missing = || {
            ReadError::reply(format!(
                "the checkpoint of partition {partition} has no sequence number"
            ))
        };
        number.map(Some).ok_or_else(missing)
    }
}
