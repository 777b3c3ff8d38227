//! What one namespace may do with the operator's own identities.

use url::Url;
use wildmatch::WildMatch;

use crate::{Backends, ConfigError};

/// The operator's identity itself, as opposed to one that it takes on.
const OPERATOR: &str = "operator";

/// Hosts that only the clouds run, unlike their virtual machines, gateways and functions.
const CLOUDS: &str = "\
    sqs.*.AWS monitoring.*.AWS kinesis.*.AWS dynamodb.*.AWS streams.dynamodb.*.AWS \
    secretsmanager.*.AWS aps-workspaces.*.AWS *.kafka.*.AWS *.kafka-serverless.*.AWS *.vpce.AWS \
    *.googleapis.com \
    management.AZURE *.monitor.AZURE api.loganalytics.AZURE api.applicationinsights.AZURE dev.AZURE \
    *.visualstudio.com *.blob.core.AZURE *.queue.core.AZURE *.servicebus.AZURE *.vault.AZURE \
    *.eventgrid.AZURE *.database.AZURE api.loganalytics.io api.loganalytics.us \
    api.applicationinsights.io api.applicationinsights.us";
const DOMAINS: [(&str, &str); 2] = [
    (".AWS", ".amazonaws.com .amazonaws.com.cn .amazonaws.eu"),
    (
        ".AZURE",
        ".azure.com .azure.net .windows.net .azure.us .usgovcloudapi.net .azure.cn .chinacloudapi.cn",
    ),
];

#[derive(Clone, Copy)]
pub struct Tenant<'a> {
    pub namespace: &'a str,
    pub backends: &'a Backends,
}

impl Tenant<'_> {
    /// `identity` is the role or client that the operator is to act as, if not as itself.
    pub(crate) fn may_use(self, identity: Option<&str>) -> Result<(), ConfigError> {
        let (namespace, identity) = (self.namespace, identity.unwrap_or(OPERATOR));
        let grants = self.backends.settings().cloud.identity_grants.iter();
        let mut grants = grants.map(|grant| grant.split_once('=').unwrap_or((grant, "*")));
        if grants.any(|(who, what)| matches(who, namespace) && matches(what, identity)) {
            return Ok(());
        }
        Err(ConfigError::new(format!(
            "the operator's cloud identity may not be used so: --identity-grants lacks {namespace}={identity}"
        )))
    }

    /// Whether a token or signature of the operator's may go to an address that the tenant chose.
    pub(crate) fn may_show(self, host: &str, is_encrypted: bool) -> Result<(), ConfigError> {
        let host = host.to_ascii_lowercase();
        let allows = |pattern: &String| match &**pattern {
            "clouds" => is_encrypted && is_cloud(&host),
            pattern => matches(pattern, &host),
        };
        if self
            .backends
            .settings()
            .cloud
            .identity_hosts
            .iter()
            .any(allows)
        {
            return Ok(());
        }
        let how = if is_encrypted { "" } else { " without TLS" };
        Err(ConfigError::new(format!(
            "the operator's cloud identity may not be sent to {host}{how}: --identity-hosts lacks it"
        )))
    }

    pub(crate) fn may_call(self, url: &Url) -> Result<(), ConfigError> {
        self.may_show(url.host_str().unwrap_or_default(), url.scheme() == "https")
    }
}

fn matches(pattern: &str, text: &str) -> bool {
    WildMatch::new(pattern.trim()).matches(text)
}

fn is_cloud(host: &str) -> bool {
    let generic = DOMAINS.iter().find_map(|(mark, domains)| {
        let rest = domains
            .split(' ')
            .find_map(|domain| host.strip_suffix(domain))?;
        Some(format!("{rest}{mark}"))
    });
    let host = generic.as_deref().unwrap_or(host);
    // Anyone can have a name under these, such as sqs.x.execute-api.….
    let is_rented = [".execute-api.", ".s3", ".elb.", ".cloudapp."]
        .iter()
        .any(|it| host.contains(it));
    !is_rented && CLOUDS.split(' ').any(|pattern| matches(pattern, host))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_clouds_own_hosts_are_told_from_those_that_they_rent_out() {
        for (hosts, expected) in [
            (
                "sqs.cn-north-1.amazonaws.com.cn b-1.a.c2.kafka.eu-west-1.amazonaws.com",
                true,
            ),
            (
                "a.postgres.database.azure.com a.queue.core.usgovcloudapi.net a.vault.azure.net",
                true,
            ),
            (
                "a.westeurope.prometheus.monitor.azure.com monitoring.googleapis.com",
                true,
            ),
            (
                "a.execute-api.eu-west-1.amazonaws.com sqs.s3.amazonaws.com a.elb.amazonaws.com",
                false,
            ),
            (
                "a.westeurope.cloudapp.azure.com management.azure.com.example xgoogleapis.com",
                false,
            ),
        ] {
            for host in hosts.split(' ') {
                assert_eq!(is_cloud(host), expected, "{host}");
            }
        }
    }
}
