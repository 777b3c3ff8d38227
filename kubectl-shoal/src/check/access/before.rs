//! What a Shoal allows that has no token audiences yet, and so is about to be upgraded.

use shoal_backend::{audit::Setting, cloud::matches};

use super::settings::{ACCOUNTS, GRANTS, HOSTS, Settings};

/// Its `clouds` covered these, with or without verified TLS.
const ONCE_COVERED: &str = "*.servicebus.windows.net *.servicebus.usgovcloudapi.net *.servicebus.chinacloudapi.cn \
    *.database.windows.net *.database.usgovcloudapi.net *.database.chinacloudapi.cn *.database.azure.com \
    *.sql.azuresynapse.net *.visualstudio.com";

/// What it refuses is no present use, and may be a tenant's bait.
pub struct Before {
    pub grants_all: bool,
    hosts: Vec<String>,
    accounts: Vec<String>,
}

impl Before {
    pub fn of(settings: &Settings) -> Self {
        let mut hosts = settings.list(HOSTS);
        if settings.get(HOSTS).is_none() || hosts.contains(&"clouds") {
            hosts.extend(ONCE_COVERED.split(' '));
        }
        Self {
            grants_all: matches!(settings.get(GRANTS), None | Some("*=*")),
            hosts: hosts.into_iter().map(String::from).collect(),
            accounts: settings
                .list(ACCOUNTS)
                .into_iter()
                .map(String::from)
                .collect(),
        }
    }

    pub fn allows(&self, setting: &Setting, entry: &str) -> bool {
        match setting {
            Setting::IdentityGrants => self.grants_all,
            Setting::IdentityHosts => {
                let host = entry.strip_prefix("unverified:").unwrap_or(entry);
                self.hosts.iter().any(|pattern| matches(pattern, host))
            }
            Setting::TokenAccounts => self.accounts.iter().any(|it| it == entry),
            Setting::VaultAddresses => false,
            Setting::AllowedHosts(_)
            | Setting::SecretNames
            | Setting::VaultAudiences
            | Setting::VaultProjection => true,
        }
    }
}
