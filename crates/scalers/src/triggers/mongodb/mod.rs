//! The `mongodb` trigger: the number of documents that match a filter.

mod driver;
mod pem_file;

use std::time::Duration;

use mongodb::bson::Document;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use self::driver::{Key, Mongo, Request};
use crate::{
    ConfigError, Metric, Secret, Source, choices,
    gauge::gauge,
    kind::{About, Context, Definition, Kind},
    net::{Address, Query},
    parameters,
    params::{Invalid, Reader, Target, Value},
    tls::{Switch, Tls},
};

pub(super) const KIND: Kind = Kind::of::<Config>(About {
    name: "mongodb",
    keda_name: "mongoDBScaler",
    summary: "The number of documents that match a filter. A missing collection counts as 0. A \
              connection string may log in with SCRAM, X.509 or PLAIN. Files that it names are not \
              read: use `ca`, `cert` and `key`. The limit on connections applies to each server, with \
              one more to watch it. The metric is named `mongodb-COLLECTION`.",
    tested_against: "a real MongoDB 8.3, with TLS, and no `mongodb+srv` address",
});

choices! {
    enum Scheme {
        Plain = "mongodb",
        Srv = "mongodb+srv",
    }
}

struct Filter(Document);

impl Value for Filter {
    fn format() -> String {
        "JSON".into()
    }

    fn parse(text: &str) -> Result<Self, Invalid> {
        let filter = serde_json::from_str(text).map(Self);
        filter.map_err(|_| "must be an object in MongoDB's Extended JSON".into())
    }
}

parameters! {
    struct Config {
        /// The database.
        database: String = key("dbName").from(&[Auth, Metadata]),
        /// The collection.
        collection: String = key("collection"),
        /// The filter, in Extended JSON.
        filter: Filter = key("query"),
        /// The target number of documents.
        target: Target = key("queryValue"),
        /// The trigger is active above this number.
        activation: f64 = key("activationQueryValue").or("0"),
        /// How long a read may take, instead of five times the operator's default.
        timeout: Option<Duration> = key("timeout"),
        /// A `mongodb://` or `mongodb+srv://` URL. It replaces the next five.
        connection: Option<Secret> = key("connectionString").from(&[Auth, Metadata, Env]).route(),
        /// How the servers are found.
        scheme: Scheme = key("scheme").from(&[Auth, Metadata]).or("mongodb").route_unless("mongodb"),
        /// The server.
        host: Option<String> = key("host").from(&[Auth, Metadata]).route(),
        /// Its port, instead of 27017.
        port: Option<u16> = key("port").from(&[Auth, Metadata]).route_unless("27017"),
        /// A user of `dbName`.
        user: Option<Secret> = key("username").from(&[Auth, Metadata]),
        /// The password.
        password: Option<Secret> = key("password").from(&[Auth, Metadata, Env]),
        /// Use TLS, even if the connection string does not ask for it.
        switch: Switch = auth("tls").or("disable"),
        tls: Tls,
    }
    validate = Self::validate;
}

impl Config {
    fn validate(&self, reader: &mut Reader) {
        let parts = [
            ("host", self.host.is_some()),
            ("username", self.user.is_some()),
            ("password", self.password.is_some()),
            ("port", self.port.is_some()),
        ];
        match self.connection {
            Some(_) => reader.ignore("beside `connectionString`", &parts),
            None => reader.require("without `connectionString`", &parts[..3]),
        }
        if self.switch == Switch::Disable
            && self
                .url()
                .is_ok_and(|url| driver::is_plain_by_default(&url))
        {
            reader.without_tls("set `tls` to enable in the TriggerAuthentication");
        }
    }

    fn url(&self) -> Result<Secret, ConfigError> {
        if let Some(url) = &self.connection {
            return Ok(url.clone());
        }
        let escape = |text: Option<&str>| {
            utf8_percent_encode(text.unwrap_or_default(), NON_ALPHANUMERIC).to_string()
        };
        let server = Address::<27017>::of(self.host.as_deref().unwrap_or_default(), self.port)?;
        let url = format!(
            "{}://{}:{}@{}/{}",
            self.scheme.as_str(),
            escape(self.user.as_ref().map(Secret::expose)),
            escape(self.password.as_ref().map(Secret::expose)),
            match self.scheme {
                Scheme::Plain => server.to_string(),
                Scheme::Srv => server.host.to_string(),
            },
            escape(Some(&self.database)),
        );
        Ok(url.into())
    }
}

impl Definition for Config {
    fn build(self, context: &mut Context) -> Result<Source, ConfigError> {
        context.allow_query(self.timeout);
        let key = Key::new(
            self.url()?,
            self.switch == Switch::Enable,
            self.tls,
            context,
        )?;
        let metric = Metric::new(&format!("mongodb-{}", self.collection), self.target.get());
        let request = Request {
            database: self.database,
            collection: self.collection,
            filter: self.filter.0,
            timeout: context.timeout(),
        };
        let query = Query::new(request, key, context, |key| {
            Mongo::new(key, context.backends)
        })?;
        Ok(gauge(metric, self.activation, query))
    }
}
