//! An HTTP URL as a parameter.

use std::fmt;

use percent_encoding::percent_decode_str;
use url::Url;

use crate::{
    Secret,
    params::{Invalid, Value},
};

/// An `http` or `https` URL. Any `user:password@` is kept apart, so that no request URL holds it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Address {
    url: Url,
    login: Option<(Secret, Secret)>,
}

impl Address {
    pub fn url(&self) -> &Url {
        &self.url
    }

    pub fn is_secure(&self) -> bool {
        self.url.scheme() == "https"
    }

    /// The URL with `segments` added to its path, each escaped. A trailing slash makes no difference.
    pub fn join<'a>(&self, segments: impl IntoIterator<Item = &'a str>) -> Url {
        let mut url = self.url.clone();
        url.set_path(self.url.path().trim_end_matches('/'));
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        url
    }

    /// The same server and login, with another path.
    pub fn with_path(&self, path: &str) -> Self {
        let mut address = self.clone();
        address.url.set_path(path);
        address
    }

    pub fn login(&self) -> Option<&(Secret, Secret)> {
        self.login.as_ref()
    }
}

/// Shows neither the path nor the query, where tokens are often put.
impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url.origin().ascii_serialization())
    }
}

impl Value for Address {
    const SENSITIVE: bool = true;

    fn format() -> String {
        "URL".into()
    }

    fn parse(text: &str) -> Result<Self, Invalid> {
        let mut url = match Url::parse(text) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => url,
            Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
                return Err("must start with http:// or https://".into());
            }
            Err(error) => return Err(format!("must be a URL: {error}").into()),
        };
        let decode = |part| Secret::from(&*percent_decode_str(part).decode_utf8_lossy());
        let login = (!url.username().is_empty() || url.password().is_some()).then(|| {
            (
                decode(url.username()),
                decode(url.password().unwrap_or_default()),
            )
        });
        url.set_username("")
            .and(url.set_password(None))
            .map_err(|()| "must name a host")?;
        url.set_fragment(None);
        Ok(Self { url, login })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joining_keeps_the_prefix_and_the_query_and_drops_the_login() {
        for (base, joined) in [
            ("http://h:9090", "http://h:9090/api/a%2Fb"),
            ("http://h:9090//", "http://h:9090/api/a%2Fb"),
            (
                "https://u:p@h/prom/?x=1#top",
                "https://h/prom/api/a%2Fb?x=1",
            ),
        ] {
            assert_eq!(
                Address::parse(base).unwrap().join(["api", "a/b"]).as_str(),
                joined
            );
        }
    }

    #[test]
    fn only_http_urls_are_addresses() {
        for text in [
            "prometheus:9090",
            "prometheus",
            "file:///data",
            "http://",
            "http://h:port",
        ] {
            assert!(Address::parse(text).is_err(), "{text}");
        }
    }
}
