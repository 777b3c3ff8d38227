//! The `mysql` trigger: the number that a query gives.

mod driver;
mod dsn;

use std::time::Duration;

use self::{
    driver::{Address, Key, MySql},
    dsn::Dsn,
};
use super::sql;
use crate::{
    ConfigError, Metric, Secret, Source,
    gauge::gauge,
    kind::{About, Context, Definition, Kind},
    net::Query,
    parameters,
    params::{Reader, Target, Value},
    tls::Tls,
};

pub(super) const KIND: Kind = Kind::of::<Config>(About {
    name: "mysql",
    keda_name: "mySQLScaler",
    summary: "The number in the first row of a query's result. No row, NULL and other text are \
              errors. A connection string may set `tls` (`true`, `false`, `skip-verify`, `preferred`), \
              `allowCleartextPasswords`, `time_zone` and `sql_mode`. `ca` or `cert` also turn TLS on. \
              The metric is named `mysql-DATABASE`.",
    tested_against: "a real MySQL 9.6, with TLS",
});

/// Options that bear only on how Go hands over values, and so not on a number.
const MOOT: &[&str] = &[
    "charset",
    "collation",
    "interpolateParams",
    "loc",
    "parseTime",
];
const IGNORED: &[&str] = &[
    "allowAllFiles",
    "allowFallbackToPlaintext",
    "allowNativePasswords",
    "allowOldPasswords",
    "checkConnLiveness",
    "compress",
    "maxAllowedPacket",
    "multiStatements",
    "readTimeout",
    "rejectReadOnly",
    "serverPubKey",
    "timeout",
    "writeTimeout",
];

parameters! {
    struct Config {
        /// The query.
        query: String = key("query"),
        /// The target value.
        target: Target = key("queryValue"),
        /// The trigger is active above this value.
        activation: f64 = key("activationQueryValue").or("0"),
        /// How long a read may take, instead of five times the operator's default.
        timeout: Option<Duration> = key("timeout"),
        /// `user:password@tcp(host:port)/database?option=value`, or a `mysql://` URL. It replaces the next five.
        connection: Option<Secret> = key("connectionString").from(&[Auth, Env]),
        /// The server.
        host: Option<String> = key("host").from(&[Metadata, Auth]),
        /// Its port, instead of 3306.
        port: Option<u16> = key("port").from(&[Metadata, Auth]),
        /// The user.
        user: Option<String> = key("username").from(&[Metadata, Auth, Env]),
        /// The password.
        password: Option<Secret> = key("password").from(&[Auth, Env]),
        /// The database.
        database: Option<String> = key("dbName").from(&[Metadata, Auth]),
        tls: Tls,
        /// Not used, as in KEDA.
        _metric_name: Option<String> = key("metricName").warn("has no effect"),
    }
    validate = Self::validate;
}

impl Config {
    fn validate(&self, reader: &mut Reader) {
        let parts = [
            ("host", self.host.is_some()),
            ("username", self.user.is_some()),
            ("port", self.port.is_some()),
            ("password", self.password.is_some()),
            ("dbName", self.database.is_some()),
        ];
        match self.connection {
            Some(_) => reader.ignore("beside `connectionString`", &parts),
            None => reader.require("without `connectionString`", &parts[..2]),
        }
    }
}

impl Definition for Config {
    fn build(self, context: &mut Context) -> Result<Source, ConfigError> {
        context.allow_query(self.timeout);
        let dsn = match &self.connection {
            Some(text) => dsn::parse(text.expose())?,
            None => Dsn {
                server: Address::of(&self.host.unwrap_or_default(), self.port)?,
                user: self.user.unwrap_or_default(),
                password: self.password.unwrap_or_default(),
                database: self.database.unwrap_or_default(),
                options: Vec::new(),
            },
        };
        // KEDA's name has the options in it too.
        let name = self
            .connection
            .as_ref()
            .and_then(|text| text.expose().rsplit('/').next());
        let name = format!("mysql-{}", name.unwrap_or(&dsn.database));
        let key = key(dsn, self.tls, context)?;
        let query = Query::new(self.query, key, context, |key| {
            MySql::new(key, context.backends)
        })?;
        Ok(gauge(
            Metric::new(&name, self.target.get()),
            self.activation,
            query,
        ))
    }
}

fn key(dsn: Dsn, mut tls: Tls, context: &mut Context) -> Result<Key, ConfigError> {
    let mut secure = tls.ca.is_some() || tls.cert.is_some();
    let (mut optional_tls, mut cleartext, mut variables) = (false, false, Vec::new());
    for (name, value) in dsn.options {
        match (&*name, &*value) {
            ("tls", "skip-verify" | "preferred") => {
                (secure, tls.unsafe_ssl, optional_tls) = (true, true, value == "preferred");
            }
            ("tls", value) => {
                secure = bool::parse(value).map_err(|_| {
                    ConfigError::new(
                        "the option `tls` must be true, false, skip-verify or preferred",
                    )
                })?;
            }
            ("allowCleartextPasswords", value) => cleartext = bool::parse(value) == Ok(true),
            ("time_zone" | "sql_mode", value) => {
                variables.push((name.clone(), value.trim_matches(['\'', '"']).to_owned()));
            }
            (name, _) if MOOT.contains(&name) => {}
            (name, _) => sql::ignore_option(name, IGNORED, context),
        }
    }
    Ok(Key {
        server: dsn.server,
        user: dsn.user,
        password: dsn.password,
        database: dsn.database,
        variables,
        cleartext,
        optional_tls,
        tls: tls.when(secure, "the connection string has `tls=true`", context),
    })
}
