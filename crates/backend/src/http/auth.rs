//! The authentication parameters that KEDA's HTTP triggers have in common.

use super::{Address, Endpoint, Grant};
use crate::{
    ConfigError, Secret, choices, parameters,
    params::{Invalid, Reader},
    tls::{Demand, Tls},
};

choices! {
    pub enum AuthMode {
        Bearer = "bearer",
        Basic = "basic",
        Custom = "custom",
        Tls = "tls",
        OAuth = "oauth",
        ApiKey = "apiKey",
    }
}

choices! {
    enum KeyPlace {
        Header = "header",
        Query = "query",
    }
}

parameters! {
    pub struct HttpAuth {
        /// How to authenticate. At most one of `bearer`, `basic` and `oauth`.
        modes: Vec<AuthMode> = key("authModes").alias(&["authMode"]).from(&[Metadata, Auth]).or(""),
        /// For `bearer`: the token.
        bearer_token: Option<Secret> = auth("bearerToken").alias(&["token"]),
        /// For `basic`: the user.
        username: Option<Secret> = auth("username"),
        /// For `basic`: the password, if there is one.
        password: Option<Secret> = auth("password"),
        /// For `custom`: the header's name.
        custom_header: Option<String> = auth("customAuthHeader"),
        /// For `custom`: the header's value.
        custom_value: Option<Secret> = auth("customAuthValue"),
        /// For `oauth`: the token endpoint. A TriggerAuthentication's `oauth2` sets this and the next four.
        token_url: Option<Address> = auth("oauthTokenURI"),
        /// For `oauth`: the client's id.
        client_id: Option<String> = auth("clientID"),
        /// For `oauth`: the client's secret.
        client_secret: Option<Secret> = auth("clientSecret"),
        /// For `oauth`: the scopes to ask for.
        scopes: Vec<String> = auth("scopes").alias(&["scope"]).or(""),
        /// For `oauth`: further fields of the token request, as `a=1&b=2`.
        endpoint_params: Option<Secret> = auth("endpointParams"),
        /// For `apiKey`: the key.
        api_key: Option<Secret> = key("apiKey").from(&[Metadata, Auth]),
        /// For `apiKey`: where the key is sent.
        api_key_place: KeyPlace = key("method").from(&[Metadata, Auth]).or("header"),
        /// For `apiKey`: its name, instead of `X-API-KEY` or `api_key`.
        api_key_name: Option<String> = key("keyParamName").from(&[Metadata, Auth]),
        tls: Tls,
    }
    validate = Self::validate;
}

impl HttpAuth {
    pub fn is_enabled(&self) -> bool {
        !self.modes.is_empty()
    }

    /// Adds the mode `tls` if there is a certificate, and says whether there is.
    pub fn present_certificate(&mut self) -> bool {
        self.modes
            .extend(self.tls.cert.as_ref().map(|_| AuthMode::Tls));
        self.uses(AuthMode::Tls)
    }

    pub fn uses(&self, mode: AuthMode) -> bool {
        self.modes.contains(&mode)
    }

    fn validate(&self, reader: &mut Reader) {
        use AuthMode::{ApiKey, Basic, Bearer, Custom, OAuth, Tls};

        if [Bearer, Basic, OAuth]
            .into_iter()
            .filter(|&mode| self.uses(mode))
            .count()
            > 1
        {
            reader.error("`authModes` may hold only one of bearer, basic and oauth");
        }
        for (mode, name, is_set) in [
            (Bearer, "bearerToken", self.bearer_token.is_some()),
            (Basic, "username", self.username.is_some()),
            (Custom, "customAuthHeader", self.custom_header.is_some()),
            (Custom, "customAuthValue", self.custom_value.is_some()),
            (Tls, "cert", self.tls.cert.is_some()),
            (Tls, "key", self.tls.key.is_some()),
            (OAuth, "oauthTokenURI", self.token_url.is_some()),
            (OAuth, "clientID", self.client_id.is_some()),
            (ApiKey, "apiKey", self.api_key.is_some()),
        ] {
            let needed = self.uses(mode);
            let mode = mode.as_str();
            if needed && !is_set {
                reader.error(format!(
                    "`{name}` is missing: auth mode {mode} needs it in the TriggerAuthentication"
                ));
            } else if is_set && !self.is_enabled() {
                reader.warn(format!(
                    "`{name}` has no effect unless `authModes` has {mode}"
                ));
            }
        }
    }

    /// Refuses a trigger that asks for TLS, if the `address` in its parameter `name` has none.
    pub fn validate_scheme(&self, name: &str, address: &Address, reader: &mut Reader) {
        if address.is_secure() {
            return;
        }
        let cure = format!("use https:// in `{name}`");
        // Certificates may be meant for the token endpoint alone.
        let for_tokens =
            self.uses(AuthMode::OAuth) && self.token_url.as_ref().is_none_or(Address::is_secure);
        match reader.tls_demand() {
            Some(Demand::Certificate(_)) | None if for_tokens => {}
            _ if self.uses(AuthMode::Tls) && !for_tokens => reader.error(format!(
                "`authModes` asks for TLS, but the connection would have none: {cure}"
            )),
            _ => reader.without_tls(&cure),
        }
    }

    /// Gives `endpoint` these credentials and TLS settings.
    pub fn apply(&self, endpoint: &mut Endpoint) -> Result<(), ConfigError> {
        let blame =
            |name: &'static str| move |why: Invalid| ConfigError::new(format!("{name} {why}"));
        let when = |mode, secret: &Option<Secret>| secret.clone().filter(|_| self.uses(mode));

        endpoint.tls = self.tls.clone();
        // KEDA also presents a certificate beside another mode, provided that there is a `ca`.
        let beside_another = self.is_enabled()
            && self.tls.ca.is_some()
            && self.tls.cert.is_some()
            && self.tls.key.is_some();
        if !self.uses(AuthMode::Tls) && !beside_another {
            (endpoint.tls.cert, endpoint.tls.key) = (None, None);
        }

        let headers = &mut endpoint.headers;
        if let (Some(name), Some(value)) = (
            &self.custom_header,
            when(AuthMode::Custom, &self.custom_value),
        ) {
            headers
                .set(name, value.expose())
                .map_err(blame("`customAuthHeader` with `customAuthValue`"))?;
        }
        if let Some(token) = when(AuthMode::Bearer, &self.bearer_token) {
            headers
                .set_bearer(token.expose())
                .map_err(blame("`bearerToken`"))?;
        }
        if let Some(username) = when(AuthMode::Basic, &self.username) {
            let password = self.password.as_ref().map_or("", Secret::expose);
            headers
                .set_basic(username.expose(), password)
                .map_err(blame("`username`"))?;
        }
        if let Some(key) = when(AuthMode::ApiKey, &self.api_key) {
            let name = self.api_key_name.as_deref();
            match self.api_key_place {
                KeyPlace::Header => headers
                    .set(name.unwrap_or("X-API-KEY"), key.expose())
                    .map_err(blame("`keyParamName` with `apiKey`"))?,
                KeyPlace::Query => endpoint.query.push((name.unwrap_or("api_key").into(), key)),
            }
        }
        if self.uses(AuthMode::OAuth)
            && let (Some(token_url), Some(client_id)) = (&self.token_url, &self.client_id)
        {
            endpoint.oauth = Some(Box::new(Grant {
                token_url: token_url.clone(),
                client_id: client_id.clone(),
                client_secret: self.client_secret.clone().unwrap_or_default(),
                scopes: self.scopes.clone(),
                extra_fields: self.endpoint_params.clone().unwrap_or_default(),
                tls: endpoint.tls.clone(),
            }));
        }
        Ok(())
    }
}
