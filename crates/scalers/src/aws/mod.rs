//! What the AWS triggers share: identities, their credentials, signatures and the JSON protocol.

mod credentials;
mod identity;
mod region;
mod service;
mod signer;

pub(crate) use credentials::Keys;
pub(crate) use identity::{AwsAuth, Identity};
pub(crate) use region::Region;
pub(crate) use service::{
    Account, CLOUDWATCH, DYNAMODB, KINESIS, SECRETS_MANAGER, SQS, STREAMS, Service,
};
pub(crate) use signer::SigV4;
