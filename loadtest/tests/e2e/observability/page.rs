//! The live page, in headless Chromium. Its screenshots are left in Cargo's `target/tmp`.

use std::{fs, path::Path};

use anyhow::{Result, ensure};
use serde_json::json;
use shoal_testbed::{
    Signal,
    browser::{self, Scheme},
    wait::{self, PATIENCE},
};

use super::Scene;

const MARKUP: &str = "<i id=injected>";

pub async fn check(
    Scene {
        cluster,
        shop,
        backend,
    }: &Scene,
) -> Result<()> {
    let url = cluster.page_url();
    let client = reqwest::Client::builder().no_proxy().build()?;
    // Starting a browser for each try would take too long.
    let wait_for = async |texts: &[&str]| {
        wait::until(format!("{texts:?} on the page"), PATIENCE, async || {
            let page = client.get(&url).send().await?.text().await?;
            let (_, body) = page.split_once("</head>").unwrap();
            ensure!(texts.iter().all(|text| body.contains(text)), "{body}");
            Ok(())
        })
        .await
    };

    // The reply has no such field, and the error quotes its name.
    let reply = format!("{}/api/v1/query?query=web", backend.url());
    let metadata = json!({"url": reply, "valueLocation": MARKUP, "targetValue": "1"});
    let crafted = json!({"type": "metrics-api", "metadata": metadata});
    shop.deployment("crafted", 1).await?;
    let spec = json!({"pollingInterval": 1, "triggers": [crafted]});
    shop.scaled_object("crafted", spec).await?;
    wait_for(&["Every slot is owned", "shop/broken", "shop/crafted"]).await?;

    let dom = browser::dom(&format!("{url}?paused")).await?;
    for expected in [
        "operator-0</h3>",
        "operator-1</h3>",
        "1,024 / 1,024",
        "% of 1 GiB",
        "<dt>Failing triggers</dt><dd>2</dd>",
        "<dt>Invalid objects</dt><dd>1</dd>",
        "answered 503",
        "&lt;i id=injected&gt;",
    ] {
        ensure!(dom.contains(expected), "{expected:?} is not in {dom}");
    }
    assert_eq!(dom.matches("<svg").count(), 2);
    assert!(dom.find("shop/broken") < dom.find("shop/crafted"));
    assert!(!dom.contains("<i ") && !dom.contains("<script") && !dom.contains("shop/web"));

    let mut corners = Vec::new();
    for scheme in [Scheme::Light, Scheme::Dark] {
        corners.push(browser::screenshot(&url, scheme, [8, 8]).await?);
        let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("page-{scheme:?}.png"));
        fs::write(file, browser::screenshot(&url, scheme, [1280, 900]).await?)?;
    }
    assert_ne!(corners[0], corners[1], "the background follows the scheme");

    let rebound = client.get(&url).header("host", "site.invalid");
    assert_eq!(rebound.send().await?.status(), 403);
    assert_eq!(client.post(&url).send().await?.status(), 405);

    cluster
        .component("operator-1")?
        .process
        .signal(Signal::STOP)?;
    wait_for(&["Left ", "Every slot is owned", "<dt>Shards</dt><dd>1</dd>"]).await
}
