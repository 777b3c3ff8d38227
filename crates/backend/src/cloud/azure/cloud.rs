//! Azure's public and sovereign clouds.

use url::Url;

use crate::{
    ConfigError,
    params::{Invalid, Reader, Value},
};

pub struct Endpoints {
    names: &'static [&'static str],
    pub authority: &'static str,
    pub management: &'static str,
    pub logs: &'static str,
    pub insights: &'static str,
    pub prometheus: &'static str,
    pub vault: &'static str,
    pub postgresql: &'static str,
    pub sql: &'static str,
    pub storage_suffix: &'static str,
    pub bus_suffix: &'static str,
}

pub(super) static CLOUDS: [Endpoints; 3] = [
    Endpoints {
        names: &["AzurePublicCloud", "AzureCloud"],
        authority: "https://login.microsoftonline.com",
        management: "https://management.azure.com",
        logs: "https://api.loganalytics.io",
        insights: "https://api.applicationinsights.io",
        prometheus: "https://prometheus.monitor.azure.com",
        vault: "https://vault.azure.net",
        postgresql: "https://ossrdbms-aad.database.windows.net",
        sql: "https://database.windows.net",
        storage_suffix: "core.windows.net",
        bus_suffix: "servicebus.windows.net",
    },
    Endpoints {
        names: &["AzureUSGovernmentCloud", "AzureUSGovernment"],
        authority: "https://login.microsoftonline.us",
        management: "https://management.usgovcloudapi.net",
        logs: "https://api.loganalytics.us",
        insights: "https://api.applicationinsights.us",
        prometheus: "https://prometheus.monitor.azure.us",
        vault: "https://vault.usgovcloudapi.net",
        postgresql: "https://ossrdbms-aad.database.usgovcloudapi.net",
        sql: "https://database.usgovcloudapi.net",
        storage_suffix: "core.usgovcloudapi.net",
        bus_suffix: "servicebus.usgovcloudapi.net",
    },
    Endpoints {
        names: &["AzureChinaCloud"],
        authority: "https://login.chinacloudapi.cn",
        management: "https://management.chinacloudapi.cn",
        logs: "https://api.loganalytics.azure.cn",
        insights: "https://api.applicationinsights.azure.cn",
        prometheus: "https://prometheus.monitor.azure.cn",
        vault: "https://vault.azure.cn",
        postgresql: "https://ossrdbms-aad.database.chinacloudapi.cn",
        sql: "https://database.chinacloudapi.cn",
        storage_suffix: "core.chinacloudapi.cn",
        bus_suffix: "servicebus.chinacloudapi.cn",
    },
];

#[derive(Clone, Copy)]
pub enum Cloud {
    Known(&'static Endpoints),
    /// Its endpoints are further parameters.
    Private,
}

impl Value for Cloud {
    fn format() -> String {
        "`AzurePublicCloud`, `AzureUSGovernmentCloud`, `AzureChinaCloud`, `Private`".into()
    }

    fn parse(text: &str) -> Result<Self, Invalid> {
        let known = CLOUDS
            .iter()
            .find(|it| it.names.iter().any(|name| name.eq_ignore_ascii_case(text)));
        (known.map(Self::Known))
            .or(text
                .eq_ignore_ascii_case("private")
                .then_some(Self::Private))
            .ok_or_else(|| format!("must be one of {}", Self::format()).into())
    }
}

impl Cloud {
    pub fn of_vault(url: &Url) -> Self {
        let host = url.host_str().unwrap_or_default();
        let has = |it: &&Endpoints| host.ends_with(it.vault.trim_start_matches("https://"));
        Self::Known(CLOUDS.iter().find(has).unwrap_or(&CLOUDS[0]))
    }

    /// One of the cloud's endpoints, which for a private one is `own`, the value of `parameter`.
    pub fn pick<'a>(
        self,
        known: fn(&Endpoints) -> &'static str,
        parameter: &str,
        own: Option<&'a str>,
    ) -> Result<&'a str, ConfigError> {
        match (self, own) {
            (Self::Known(endpoints), _) => Ok(known(endpoints)),
            (Self::Private, Some(own)) => Ok(own),
            (Self::Private, None) => Err(ConfigError::new(format!(
                "`{parameter}` is missing: it is needed in a private cloud"
            ))),
        }
    }

    /// `parameter` must be set for a private cloud, and means nothing for any other.
    pub fn check(self, parameter: &str, is_set: bool, reader: &mut Reader) {
        match self {
            Self::Known(_) => reader.ignore("unless `cloud` is Private", &[(parameter, is_set)]),
            Self::Private => reader.require("in a private cloud", &[(parameter, is_set)]),
        }
    }
}
