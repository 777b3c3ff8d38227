//! The hosts that a token or signature of the operator's may be sent to.

use wildmatch::WildMatch;

use crate::{Backends, ConfigError};

/// Whom a credential is meant for.
#[derive(Clone, Copy)]
pub(crate) enum Audience {
    Aws,
    Google,
    Azure,
    /// Apart from the rest of Azure, since Relay shares its domain and passes requests on.
    ServiceBus,
}

const AWS_DOMAINS: &str =
    "amazonaws.com amazonaws.com.cn amazonaws.eu api.aws c2s.ic.gov sc2s.sgov.gov";
const AZURE_DOMAINS: &str =
    "azure.com azure.net windows.net azure.us usgovcloudapi.net azure.cn chinacloudapi.cn";

impl Audience {
    /// The names that only the cloud runs, unlike its virtual machines, gateways and functions, and
    /// the domains that they are under.
    fn hosts(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Aws => &[(
                "sqs.* sqs-fips.* monitoring.* monitoring-fips.* kinesis.* kinesis-fips.* dynamodb.* dynamodb-fips.* \
                 streams.dynamodb.* secretsmanager.* aps-workspaces.* aps-workspaces-fips.* *.kafka.* *.kafka-serverless.*",
                AWS_DOMAINS,
            )],
            Self::Google => &[("*", "googleapis.com")],
            Self::Azure => &[
                (
                    "management dev *.monitor *.blob.core *.queue.core *.vault *.eventgrid *.database",
                    AZURE_DOMAINS,
                ),
                (
                    "api.loganalytics api.applicationinsights",
                    "io us azure.com azure.cn",
                ),
                ("*", "visualstudio.com sql.azuresynapse.net"),
            ],
            Self::ServiceBus => &[("*.servicebus", AZURE_DOMAINS)],
        }
    }

    fn runs(self, host: &str) -> bool {
        // Anyone can have a name under these, such as sqs.x.execute-api.….
        let is_rented = |label: &str| {
            ["execute-api", "s3", "elb", "vpce"].contains(&label) || label.starts_with("s3-")
        };
        let is_rented = matches!(self, Self::Aws) && host.rsplit('.').take(5).any(is_rented);
        let is_listed = self.hosts().iter().any(|(names, domains)| {
            let name = domains
                .split(' ')
                .find_map(|domain| host.strip_suffix(domain)?.strip_suffix('.'));
            name.is_some_and(|name| names.split(' ').any(|pattern| matches(pattern, name)))
        });
        is_listed && !is_rented
    }
}

/// The administrator's patterns.
pub(crate) struct Hosts(Vec<String>);

impl Hosts {
    pub fn of(backends: &Backends) -> Self {
        Self(backends.settings().cloud.identity_hosts.clone())
    }

    /// `is_secure` is whether TLS keeps anyone but that host from seeing the credential.
    pub fn allow(
        &self,
        host: &str,
        is_secure: bool,
        audience: Audience,
    ) -> Result<(), ConfigError> {
        let host = host.to_ascii_lowercase();
        let allows = |pattern: &String| match pattern.trim() {
            "clouds" => is_secure && audience.runs(&host),
            pattern => matches(pattern, &host),
        };
        if self.0.iter().any(allows) {
            return Ok(());
        }
        let how = if is_secure {
            ""
        } else {
            " without TLS that the operator's own roots verify"
        };
        Err(ConfigError::new(format!(
            "the operator's cloud identity may not be sent to {host}{how}: --identity-hosts lacks it"
        )))
    }
}

pub(super) fn matches(pattern: &str, text: &str) -> bool {
    WildMatch::new(pattern.trim()).matches(text)
}

#[cfg(test)]
mod tests {
    use super::Audience::*;

    #[test]
    fn the_clouds_own_hosts_are_told_from_those_that_they_rent_out() {
        for (audience, own, others) in [
            (
                Aws,
                "sqs.cn-north-1.amazonaws.com.cn b-1.s3events.a.c2.kafka.eu-west-1.amazonaws.com \
                 sqs.us-iso-east-1.c2s.ic.gov sqs-fips.us-east-1.api.aws",
                "sqs.a.execute-api.eu-west-1.amazonaws.com sqs.s3.amazonaws.com a.elb.amazonaws.com \
                 sqs.a.vpce.amazonaws.com dev.azure.com",
            ),
            (
                Azure,
                "a.postgres.database.azure.com a.queue.core.usgovcloudapi.net a.vault.azure.net \
                 a.westeurope.prometheus.monitor.azure.com api.loganalytics.io",
                "a.westeurope.cloudapp.azure.com management.azure.com.example a.servicebus.windows.net",
            ),
            (ServiceBus, "a.servicebus.windows.net", "dev.azure.com"),
            (Google, "monitoring.googleapis.com", "xgoogleapis.com"),
        ] {
            assert_eq!(own.split(' ').find(|host| !audience.runs(host)), None);
            assert_eq!(others.split(' ').find(|host| audience.runs(host)), None);
        }
    }
}
