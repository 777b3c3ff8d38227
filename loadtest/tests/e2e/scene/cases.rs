//! Several cases in one test.

use std::fmt::Debug;

use anyhow::{Context, Result, ensure};
use futures::future::join_all;

use super::MODES;

/// Fails with every failure, so that one case does not hide the next.
pub fn all_of(outcomes: impl IntoIterator<Item = Result<()>>) -> Result<()> {
    let failures = outcomes.into_iter().filter_map(Result::err);
    let failures: Vec<_> = failures.map(|error| format!("{error:#}")).collect();
    ensure!(failures.is_empty(), failures.join("\n"));
    Ok(())
}

/// Runs the cases side by side, each to its end.
pub async fn each<C: Debug>(
    cases: impl IntoIterator<Item = C>,
    test: impl AsyncFn(C) -> Result<()>,
) -> Result<()> {
    let run = async |case: C| {
        let label = format!("{case:?}");
        test(case).await.context(label)
    };
    all_of(join_all(cases.into_iter().map(&run)).await)
}

/// Each of the cases, in each of the [`MODES`].
pub fn in_both_modes<C: Copy>(cases: &[C]) -> Vec<(&'static str, C)> {
    let in_mode = |mode| cases.iter().map(move |case| (mode, *case));
    MODES.into_iter().flat_map(in_mode).collect()
}
