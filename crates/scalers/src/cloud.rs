//! Recognises a trigger that asks for a cloud's identity, which Shoal cannot present yet.

use crate::{ConfigError, Credentials, Secret, parameters};

parameters! {
    /// What the managed forms of a backend take in place of `authModes`.
    pub(crate) struct CloudIdentity {
        /// For AWS SigV4, which is not available.
        aws_region: Option<String> = key("awsRegion").from(&[Metadata, Auth]).warn("has no effect: AWS SigV4 is not available"),
        /// For AWS SigV4, which is not available.
        identity_owner: Option<String> = key("identityOwner").warn("has no effect: AWS SigV4 is not available"),
        /// For AWS SigV4, which is not available.
        aws_key: Option<Secret> = key("awsAccessKeyID").alias(&["awsAccessKeyId"]).from(&[Auth, Metadata, Env]),
        /// For AWS SigV4, which is not available.
        aws_role: Option<String> = auth("awsRoleArn"),
        /// For Google Cloud credentials, which are not available.
        google_key: Option<Secret> = auth("GoogleApplicationCredentials"),
        /// For Google Cloud credentials, which are not available.
        google_variable: Option<String> = key("credentialsFromEnv").alias(&["credentialsFromEnvFile"]),
    }
}

impl CloudIdentity {
    /// Fails rather than let the trigger go without the identity that it asks for.
    pub fn refuse(&self) -> Result<(), ConfigError> {
        let as_operator = self.identity_owner.as_deref() == Some("operator");
        if self.aws_region.is_some()
            && (as_operator || self.aws_key.is_some() || self.aws_role.is_some())
        {
            return Err(ConfigError::new(
                "AWS SigV4 authentication is not available",
            ));
        }
        if self.google_key.is_some() || self.google_variable.is_some() {
            return Err(ConfigError::new(
                "Google Cloud credentials are not available",
            ));
        }
        Ok(())
    }
}

pub(crate) fn refuse_pod_identity(credentials: &Credentials) -> Result<(), ConfigError> {
    match credentials
        .pod_identity
        .as_ref()
        .map(|identity| identity.provider.as_str())
    {
        None | Some("" | "none") => Ok(()),
        Some(provider) => Err(ConfigError::new(format!(
            "pod identity `{provider}` is not available"
        ))),
    }
}
