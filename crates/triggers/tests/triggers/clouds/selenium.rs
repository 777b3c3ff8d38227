//! A local server that answers as a Selenium Grid's GraphQL endpoint does.

use anyhow::Result;
use serde_json::json;

use super::{body, header, reply, serve};
use crate::{
    checks::{PASSWORD, WRONG},
    spec::Spec,
};

#[tokio::test]
async fn queued_sessions_take_free_slots_before_new_nodes() -> Result<()> {
    let server = serve(|asked| {
        let chrome = json!({"browserName": "chrome", "platformName": "linux"});
        let node = |status| {
            json!({
                "status": status, "sessionCount": 1, "maxSession": 2, "sessions": [{"slot": {"stereotype": chrome.to_string()}}],
                "stereotypes": json!([{"slots": 2, "stereotype": chrome}]).to_string(),
            })
        };
        let others = [
            json!({"browserName": "chrome", "platformName": "Windows 10", "browserVersion": "131", "shop:team": "a"}),
            json!({"browserName": "firefox", "se:downloadsEnabled": true}),
        ];
        let queue: Vec<_> = [&chrome; 4].into_iter().chain(&others).map(ToString::to_string).collect();
        match asked.uri().path() {
            _ if header(asked, "authorization") != format!("Bearer {PASSWORD}") => reply(401, ""),
            "/graphql" if body(asked)["query"].is_string() => reply(200, json!({"data": {
                "nodesInfo": {"nodes": [node("UP"), node("DRAINING")]}, "sessionsInfo": {"sessionQueueRequests": queue},
            }})),
            "/broken" => reply(200, json!({"errors": [{"message": "It failed"}]})),
            _ => reply(200, "{}"),
        }
    })
    .await;
    let grid = |path| {
        Spec::new("selenium-grid")
            .with("url", &format!("{}{path}", server.url))
            .auth("authType", "Bearer")
            .auth("accessToken", PASSWORD)
    };
    let chrome =
        |platform| grid("/graphql").and(&[("browserName", "Chrome"), ("platformName", platform)]);
    chrome("Linux")
        .reports("selenium-grid-Chrome-Linux", 1.0, 5.0, true)
        .await?;
    let (windows, firefox) = (
        chrome("win11").with("browserVersion", "131.0"),
        grid("/graphql").with("browserName", "firefox"),
    );
    for (spec, expected) in [
        (chrome("linux").with("nodeMaxSessions", "2"), 4.0),
        (chrome(""), 0.0),
        (
            windows
                .clone()
                .with("capabilities", r#"{"shop:team": "a"}"#),
            1.0,
        ),
        (
            windows
                .clone()
                .with("capabilities", r#"{"shop:team": "b"}"#),
            0.0,
        ),
        (windows.with("browserVersion", "130"), 0.0),
        (firefox.clone(), 1.0),
        (firefox.with("enableManagedDownloads", "false"), 0.0),
    ] {
        assert_eq!(spec.value().await?, expected);
    }
    grid("/broken").fails("It failed").await?;
    grid("/other").fails("not that of a Selenium Grid").await?;
    grid("/graphql")
        .auth("accessToken", WRONG)
        .fails("401")
        .await?;
    Ok(())
}
