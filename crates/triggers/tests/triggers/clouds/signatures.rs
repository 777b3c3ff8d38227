//! Checks signatures as the vendors' documents describe them, with none of the product's code.

use aws_lc_rs::{digest, hmac};
use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{fields, header};
use crate::{checks::PASSWORD, server::Asked};

pub fn mac(key: &[u8], text: &str) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), text.as_bytes())
        .as_ref()
        .into()
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn hash(text: &str) -> String {
    hex(digest::digest(&digest::SHA256, text.as_bytes()).as_ref())
}

/// AWS's signature with the secret [`PASSWORD`]. `credential` is `id/date/region/service/aws4_request`.
pub fn sigv4(
    credential: &str,
    time: &str,
    method: &str,
    path: &str,
    query: &str,
    headers: &[(&str, &str)],
    body: &str,
) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'-')
        .remove(b'_')
        .remove(b'.')
        .remove(b'~');
    let query = fields(query)
        .into_iter()
        .filter(|(name, _)| name != "X-Amz-Signature" && name != "User-Agent");
    let query: Vec<_> = query
        .map(|(name, value)| format!("{name}={}", utf8_percent_encode(&value, ESCAPED)))
        .collect();
    let lines: String = headers
        .iter()
        .flat_map(|&(name, value)| [name, ":", value, "\n"])
        .collect();
    let names: Vec<_> = headers.iter().map(|(name, _)| *name).collect();
    let request = [
        method,
        path,
        &query.join("&"),
        &lines,
        &names.join(";"),
        &hash(body),
    ]
    .join("\n");
    let scope = credential.split_once('/').unwrap().1;
    let key = scope
        .split('/')
        .fold(format!("AWS4{PASSWORD}").into_bytes(), |key, part| {
            mac(&key, part)
        });
    hex(&mac(
        &key,
        &["AWS4-HMAC-SHA256", time, scope, &hash(&request)].join("\n"),
    ))
}

/// The key's id, if the request is rightly signed for this service in eu-west-1.
pub fn aws_signer<'a>(asked: &'a Asked, service: &str) -> Option<&'a str> {
    let part = |name| {
        header(asked, "authorization")
            .split([' ', ','])
            .find_map(|it| it.strip_prefix(name))
    };
    let headers: Vec<_> = part("SignedHeaders=")?
        .split(';')
        .map(|name| (name, header(asked, name)))
        .collect();
    let (credential, uri, time) = (
        part("Credential=")?,
        asked.uri(),
        header(asked, "x-amz-date"),
    );
    let expected = sigv4(
        credential,
        time,
        asked.method().as_str(),
        uri.path(),
        uri.query().unwrap_or_default(),
        &headers,
        asked.body(),
    );
    let is_right =
        part("Signature=")? == expected && credential.contains(&format!("/eu-west-1/{service}/"));
    credential.split('/').next().filter(|_| is_right)
}

/// Whether this is a Service Bus signature of the key [`PASSWORD`] that has not expired.
pub fn is_shared_access(token: &str) -> bool {
    let Some(token) = token.strip_prefix("SharedAccessSignature ") else {
        return false;
    };
    let (parts, resource) = (
        fields(token),
        token
            .split('&')
            .find_map(|it| it.strip_prefix("sr="))
            .unwrap(),
    );
    let expected = BASE64_STANDARD.encode(mac(
        PASSWORD.as_bytes(),
        &format!("{resource}\n{}", parts["se"]),
    ));
    parts["sig"] == expected
        && parts["skn"] == "reader"
        && parts["se"].parse::<i64>().unwrap() > jiff::Timestamp::now().as_second()
}
