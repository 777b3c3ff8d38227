//! A parameter's names, and the places where its value is looked for.

use std::iter;

pub(super) const FROM_ENV: &str = "FromEnv";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The trigger's `metadata`.
    Metadata,
    /// Its TriggerAuthentication.
    Auth,
    /// The container variable that `<key>FromEnv` in the metadata names.
    Env,
}

#[derive(Clone, Copy, Debug)]
pub struct Key {
    pub name: &'static str,
    pub(crate) aliases: &'static [&'static str],
    pub former: Option<&'static str>,
    pub origins: &'static [Origin],
    pub default: Option<&'static str>,
    pub(crate) warning: Option<&'static str>,
    /// Set if it says where the server is, with the value that changes nothing.
    pub(crate) route: Option<&'static str>,
}

/// A parameter in the metadata.
pub const fn key(name: &'static str) -> Key {
    Key {
        name,
        aliases: &[],
        former: None,
        origins: &[Origin::Metadata],
        default: None,
        warning: None,
        route: None,
    }
}

/// A parameter in the TriggerAuthentication.
pub const fn auth(name: &'static str) -> Key {
    key(name).from(&[Origin::Auth])
}

impl Key {
    /// Where to look, in order. The first value that is not blank wins.
    pub const fn from(self, origins: &'static [Origin]) -> Self {
        Self { origins, ..self }
    }

    /// The default, as a user would write it. `""` gives an empty list or map.
    pub const fn or(self, default: &'static str) -> Self {
        Self {
            default: Some(default),
            ..self
        }
    }

    /// Further names, as good as the first.
    pub const fn alias(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    /// An old name, which works with a warning.
    pub const fn formerly(self, name: &'static str) -> Self {
        Self {
            former: Some(name),
            ..self
        }
    }

    /// Warns whenever the parameter is set. The text follows its name: "has no effect".
    pub const fn warn(self, warning: &'static str) -> Self {
        Self {
            warning: Some(warning),
            ..self
        }
    }

    /// Marks a parameter that says where the server is. A ClusterTriggerAuthentication's values may
    /// go to an address that it supplies itself, so a type that can take its address from there
    /// must mark all such parameters.
    pub const fn route(self) -> Self {
        self.route_unless("")
    }

    /// Like [`route`](Self::route), but any trigger may say `usual` unless that overrides its authentication.
    pub const fn route_unless(self, usual: &'static str) -> Self {
        Self {
            route: Some(usual),
            ..self
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        iter::once(self.name)
            .chain(self.aliases.iter().copied())
            .chain(self.former)
    }

    /// The keys of the metadata that bear on this parameter.
    pub(crate) fn metadata_keys(&self) -> impl Iterator<Item = String> {
        self.origins.iter().flat_map(|origin| {
            self.names().filter_map(move |name| match origin {
                Origin::Metadata => Some(name.to_owned()),
                Origin::Env => Some(format!("{name}{FROM_ENV}")),
                Origin::Auth => None,
            })
        })
    }

    pub fn reads_metadata(&self, key: &str) -> bool {
        let is =
            |origin, key| self.origins.contains(&origin) && self.names().any(|name| name == key);
        is(Origin::Metadata, key)
            || key
                .strip_suffix(FROM_ENV)
                .is_some_and(|key| is(Origin::Env, key))
    }

    /// Where a user may set it, in words.
    pub fn places(&self) -> Vec<String> {
        let place = |origin: &Origin| match origin {
            Origin::Metadata => "metadata".to_owned(),
            Origin::Auth => "TriggerAuthentication".to_owned(),
            Origin::Env => format!("`{}{FROM_ENV}`", self.name),
        };
        self.origins.iter().map(place).collect()
    }
}
