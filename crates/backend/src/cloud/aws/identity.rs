//! Finds the AWS identity that a trigger asks for.

use crate::{ConfigError, Context, PodIdentity, Secret, choices, cloud::Tenant, parameters};

choices! {
    enum Owner {
        Pod = "pod",
        Workload = "workload",
        Operator = "operator",
        Keda = "keda",
    }
}

parameters! {
    #[derive(Clone)]
    pub struct AwsAuth {
        /// `operator` or `keda` uses the operator's own AWS identity. Pod identity `aws` comes before this and the next four.
        owner: Owner = key("identityOwner").or("pod"),
        /// A role for the operator to assume. Pod identity `aws-eks` takes it from the workload's service account.
        role: Option<String> = auth("awsRoleArn"),
        /// Failing those, an access key's id.
        id: Option<Secret> = key("awsAccessKeyID").alias(&["awsAccessKeyId"]).from(&[Auth, Metadata, Env]),
        /// The key's secret.
        secret: Option<Secret> = key("awsSecretAccessKey").from(&[Auth, Env]),
        /// A temporary key's session token.
        token: Option<Secret> = key("awsSessionToken").from(&[Auth, Env]),
    }
}

/// Triggers with equal identities share their credentials.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Identity {
    Keys(Keys),
    Operator,
    Role {
        arn: String,
        external_id: Option<String>,
        /// Whether the role may trust the operator's service account, rather than the operator's role.
        try_web_identity: bool,
    },
}

impl Identity {
    pub fn of_pod(pod: &PodIdentity, role: Option<String>) -> Self {
        let filled = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        filled(&pod.role_arn)
            .or(role)
            .map_or(Self::Operator, |arn| Self::Role {
                arn,
                external_id: filled(&pod.external_id),
                try_web_identity: true,
            })
    }
}

impl AwsAuth {
    pub fn identity(self, context: &mut Context) -> Result<Identity, ConfigError> {
        self.any_identity(context)?.ok_or_else(|| {
            ConfigError::new(
                "AWS credentials are missing: set pod identity `aws`, or `awsAccessKeyID` and \
                 `awsSecretAccessKey`, in a TriggerAuthentication",
            )
        })
    }

    pub fn any_identity(self, context: &mut Context) -> Result<Option<Identity>, ConfigError> {
        let pod = context.pod_identity(&["aws", "aws-eks"]);
        if let Some(pod) = pod.filter(|pod| pod.provider == "aws") {
            return Ok(Some(Identity::of_pod(pod, self.role)));
        }
        let role = pod.and_then(|pod| pod.role_arn.clone()).or(self.role);
        Ok(Some(match (self.owner, role, self.id, self.secret) {
            (Owner::Operator | Owner::Keda, ..) => Identity::Operator,
            (_, Some(arn), ..) => Identity::Role {
                arn,
                external_id: None,
                try_web_identity: false,
            },
            (_, _, Some(id), Some(secret)) => Identity::Keys(Keys {
                id,
                secret,
                token: self.token,
            }),
            (_, _, None, None) => return Ok(None),
            _ => {
                return Err(ConfigError::new(
                    "`awsAccessKeyID` and `awsSecretAccessKey` must be set together",
                ));
            }
        }))
    }
}

impl Identity {
    /// Whether it comes from the operator's own. If so, the tenant must be allowed it.
    pub fn is_lent_to(&self, tenant: Tenant) -> Result<bool, ConfigError> {
        match self {
            Self::Keys(_) => return Ok(false),
            Self::Operator => tenant.may_use(None)?,
            Self::Role { arn, .. } => tenant.may_use(Some(arn))?,
        }
        Ok(true)
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Keys {
    pub id: Secret,
    pub secret: Secret,
    pub token: Option<Secret>,
}
