//! Finds a value in XML by a path of element names.

use roxmltree::Node;
use shoal_backend::xml;

use crate::kinds::document::Fault;

pub(super) fn find(body: &str, path: &str) -> Result<String, Fault> {
    let document = xml::parse(body, xml::MAX_NAMES).map_err(Fault::unreadable)?;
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
