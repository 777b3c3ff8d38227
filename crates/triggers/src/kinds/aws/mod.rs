//! The AWS triggers.

pub(super) mod cloudwatch;
pub(super) mod dynamodb;
pub(super) mod shards;
pub(super) mod sqs;

const TESTED_AGAINST: &str = "the emulator moto 5.1, and never AWS itself";
