//! Parses XML within limits, and finds elements by their local names.

use std::str::FromStr;

use roxmltree::{Document, Error, Node, ParsingOptions};

use crate::{ReadError, http::Reply};

const MAX_NODES: u32 = 100_000;
/// Of attributes in an element, and of namespaces in all. The parser compares them pair by pair.
pub const MAX_NAMES: usize = 256;
/// An Atom feed declares the same few again in each of its entries.
const MAX_NAMESPACES_IN_FEED: usize = 1024;

/// The error completes "the reply …".
pub fn parse(body: &str, max_namespaces: usize) -> Result<Document<'_>, String> {
    // Each attribute has an `=`, and none can hold a `<`.
    let crowded = |tag: &str| tag.matches('=').count() > MAX_NAMES;
    if body.split('<').any(crowded) || body.matches("xmlns").count() > max_namespaces {
        return Err(format!(
            "has over {MAX_NAMES} attributes in an element, or {max_namespaces} namespaces in all"
        ));
    }
    let options = ParsingOptions {
        allow_dtd: false,
        nodes_limit: MAX_NODES,
        ..ParsingOptions::default()
    };
    Document::parse_with_options(body, options).map_err(|error| match error {
        Error::DtdDetected => "has a DTD, which is not allowed".into(),
        Error::NodesLimitReached => format!("has over {MAX_NODES} nodes"),
        _ => "is not valid XML".into(),
    })
}

/// Gives `read` the reply's root element.
pub fn read<T>(
    reply: &Reply,
    read: impl FnOnce(Node) -> Result<T, ReadError>,
) -> Result<T, ReadError> {
    let body = String::from_utf8_lossy(&reply.body);
    let document = parse(&body, MAX_NAMESPACES_IN_FEED)
        .map_err(|why| ReadError::reply(format!("the reply {why}")))?;
    read(document.root_element())
}

/// The elements of this name, from `node` down.
pub fn all<'a, 'i>(node: Node<'a, 'i>, name: &'a str) -> impl Iterator<Item = Node<'a, 'i>> {
    node.descendants()
        .filter(move |node| node.tag_name().name() == name)
}

pub fn find<'a, 'i>(node: Node<'a, 'i>, name: &'a str) -> Result<Node<'a, 'i>, ReadError> {
    all(node, name)
        .next()
        .ok_or_else(|| ReadError::reply(format!("the reply has no <{name}>")))
}

/// `None` if the element is missing or empty.
pub fn text<'a>(node: Node<'a, '_>, name: &'a str) -> Option<&'a str> {
    all(node, name).next()?.text()
}

pub fn value<T: FromStr>(node: Node, name: &str) -> Result<T, ReadError> {
    let value = text(node, name).and_then(|text| text.trim().parse().ok());
    value.ok_or_else(|| ReadError::reply(format!("the reply has no valid <{name}>")))
}
