//! Lists that come in pages.

use futures::{Stream, TryStreamExt, stream};
use kube::api::{ListParams, ObjectList};

const PAGE: u32 = 200;

/// Every object that `params` select. `get` fetches one page, and is called only when the last is used up.
pub fn paged<K: Clone, E, F>(
    params: ListParams,
    mut get: impl FnMut(ListParams) -> F,
) -> impl Stream<Item = Result<K, E>>
where
    F: Future<Output = Result<ObjectList<K>, E>>,
{
    let pages = stream::try_unfold(Some(params.limit(PAGE)), move |params| {
        let page = params.map(|params| (get(params.clone()), params));
        async move {
            let Some((page, params)) = page else {
                return Ok(None);
            };
            let page = page.await?;
            let token = page.metadata.continue_.filter(|token| !token.is_empty());
            let next = token.map(|token| params.continue_token(&token));
            Ok(Some((stream::iter(page.items.into_iter().map(Ok)), next)))
        }
    });
    pages.try_flatten()
}
