//! Pod identities, and the AWS role of a workload's service account.

use shoal_api::{self as api, IdentityOwner, PodIdentityProvider};
use shoal_scalers::PodIdentity;

use crate::{
    Error, Request, content::Content, environment::Environment, lookup::Lookup, source::Kind,
};

/// `None` unless the identity asks for it. An error must never fall back on the operator's own role.
pub(crate) async fn workload_role(
    lookup: &mut Lookup<'_>,
    request: &Request<'_>,
    identity: &api::PodIdentity,
) -> Result<Option<String>, Error> {
    let is_required = match (identity.provider, identity.identity_owner) {
        (PodIdentityProvider::Aws, Some(IdentityOwner::Workload)) => true,
        // Its triggers may say `identityOwner: operator`, or have keys.
        (PodIdentityProvider::AwsEks, _) => false,
        _ => return Ok(None),
    };
    let environment = Environment::of(lookup, request).await?;
    let name = environment.account();
    let role = match lookup
        .content(&Kind::Account, request.namespace, name)
        .await?
    {
        Ok(Content::Role(role)) => role,
        _ => None,
    };
    if is_required && role.is_none() {
        let fault = "does not exist, or has no annotation eks.amazonaws.com/role-arn";
        return Err(Error::unusable(Kind::Account.named(name), fault));
    }
    Ok(role)
}

pub(crate) fn pod_identity(identity: &api::PodIdentity) -> PodIdentity {
    let provider = match identity.provider {
        PodIdentityProvider::AzureWorkload => "azure-workload",
        PodIdentityProvider::Gcp => "gcp",
        PodIdentityProvider::Aws => "aws",
        PodIdentityProvider::AwsEks => "aws-eks",
        PodIdentityProvider::None => "none",
    };
    let owner = identity.identity_owner.map(|owner| match owner {
        IdentityOwner::Keda => "keda",
        IdentityOwner::Workload => "workload",
    });
    PodIdentity {
        provider: provider.into(),
        identity_id: identity.identity_id.clone(),
        identity_tenant_id: identity.identity_tenant_id.clone(),
        identity_authority_host: identity.identity_authority_host.clone(),
        role_arn: (identity.role_arn.clone())
            .filter(|_| identity.provider != PodIdentityProvider::AwsEks),
        external_id: identity.external_id.clone(),
        identity_owner: owner.map(String::from),
    }
}
