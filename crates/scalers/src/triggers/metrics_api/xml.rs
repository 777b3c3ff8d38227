//! Finds a value in XML by a path of element names.

use roxmltree::{Document, Error, Node, ParsingOptions};

use crate::triggers::document::Fault;

const MAX_NODES: u32 = 100_000;
/// Of attributes in an element, and of namespaces in all. The parser compares them pair by pair.
const MAX_NAMES: usize = 256;

pub(super) fn find(body: &str, path: &str) -> Result<String, Fault> {
    let document = parse(body)?;
    let mut node = document.root();
    let mut names = path.split('.').peekable();
    while let Some(name) = names.next() {
        // No element's name starts with a digit.
        let index = names.next_if(|next| next.parse::<usize>().is_ok());
        let mut elements = node
            .children()
            .filter(|child| child.is_element() && child.tag_name().name() == name);
        match elements.nth(index.and_then(|index| index.parse().ok()).unwrap_or(0)) {
            Some(element) => node = element,
            None if index.is_none() && names.peek().is_none() => {
                return node.attribute(name).map(String::from).ok_or(Fault::Missing);
            }
            None => return Err(Fault::Missing),
        }
    }
    if node.children().any(|child| child.is_element()) {
        return Err(Fault::NotANumber("an element with others in it"));
    }
    let pieces = node.children().filter(Node::is_text);
    Ok(pieces.filter_map(|piece| piece.text()).collect())
}

fn parse(body: &str) -> Result<Document<'_>, Fault> {
    // Each attribute has an `=`, and none can hold a `<`.
    let crowded = |tag: &str| tag.matches('=').count() > MAX_NAMES;
    if body.split('<').any(crowded) || body.matches("xmlns").count() > MAX_NAMES {
        let why = format!("has over {MAX_NAMES} attributes in an element, or namespaces in all");
        return Err(Fault::unreadable(why));
    }
    let options = ParsingOptions {
        allow_dtd: false,
        nodes_limit: MAX_NODES,
        ..ParsingOptions::default()
    };
    Document::parse_with_options(body, options).map_err(|error| match error {
        Error::DtdDetected => Fault::unreadable("has a DTD, which is not allowed"),
        Error::NodesLimitReached => Fault::unreadable(format!("has over {MAX_NODES} nodes")),
        _ => Fault::unreadable("is not valid XML"),
    })
}
