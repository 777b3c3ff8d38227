//! Writes the trigger reference from the declarations in the registry.

use crate::{
    Settings,
    http::MAX_PAGES,
    kind::Kind,
    net::MAX_CONNECTIONS,
    params::Declared,
    triggers::{KINDS, MISSING},
    turns,
};

const FORMATS: &str = "\
## Writing values

A parameter is looked for in the places that its row lists, in that order, and the first value that
is not blank wins. `…FromEnv` is a key in the metadata that names a variable of the workload's
container. Spaces around a value are dropped, and a value in the metadata may be up to 64 KiB. A
misspelt or misplaced key gets a warning; other unused keys are ignored. Under a
`scalingModifiers` formula, a required target may be left out or be 0.

| Type | Written as |
|---|---|
| boolean | `true` or `false`, in any case; also `t`, `f`, `1`, `0` |
| integer | `10`, `10.0` or `1e+06` |
| number above 0 | at least `0.001` |
| duration | `1m30s`, `500ms`, or a bare number of milliseconds |
| list | `a, b` |
| pairs | `name=value, name=value` |
| URL | `http://…` or `https://…`; `user:password@` is sent as basic authentication |
";

/// The text of `docs/triggers.md`.
pub fn reference() -> String {
    let links: Vec<_> = KINDS
        .iter()
        .map(|kind| format!("[`{0}`](#{0})", kind.about.name))
        .collect();
    let sections: Vec<_> = KINDS.iter().map(section).collect();
    format!(
        "# Triggers\n\n\
         <!-- Generated from crates/scalers/src/triggers by `SHOAL_REGENERATE=1 cargo test -p shoal-scalers`. -->\n\n\
         Shoal has these trigger types: {}.\n\n{}\n{FORMATS}\n{}\n{}",
        links.join(", "),
        missing(),
        limits(&Settings::default()),
        sections.join("\n")
    )
}

fn missing() -> String {
    let list = |names: &[&str]| format!("`{}`", names.join("`, `"));
    let rows = KINDS.iter().filter_map(|kind| {
        let declared = (kind.declared)();
        let lacking = declared
            .iter()
            .filter(|one| one.doc.contains("not available"));
        let names: Vec<_> = lacking.map(|one| one.key.name).collect();
        (!names.is_empty()).then(|| format!("| `{}` | {} |\n", kind.about.name, list(&names)))
    });
    format!(
        "\
## What is missing

KEDA 2.20 also has these types, which the [`external`](#external) trigger can stand in for: {}.

These parameters, or the values that their rows name, give an error or a warning:

| Type | Parameters |
|---|---|
{}",
        list(MISSING),
        rows.collect::<String>()
    )
}

fn limits(defaults: &Settings) -> String {
    format!(
        "\
## Reading backends

A read that fails is an error, never a zero. By default a read may take {timeout:?}: five times that
for a database's query, a search or a hosted service other than `gcp-pubsub`, and twenty times for GitHub. A trigger's own `timeout`
may be up to 5 minutes.

Triggers with the same server, credentials, headers and TLS settings share one HTTP client, and
identical reads that overlap share one request. A client has at most {requests} requests in flight, takes
replies of up to {mebibytes} MiB, closes a connection that is idle for {idle:?}, and closes with its last trigger.
It honours `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`, except for loopback and link-local addresses. It follows up to
five redirects, but with credentials or custom headers only within the same server, or from HTTP to
HTTPS on the same host. It follows none from HTTPS to HTTP.

Triggers on one broker or database with the same credentials share at most {MAX_CONNECTIONS} connections in each
shard, and one more for each query that is being cancelled. Connections close after {idle:?} of
rest and with their last trigger, and are replaced within 5 minutes, so that they follow a name that has
moved. After a failure to connect, the next attempt waits from half a second up to 20 s. A query that
times out is cancelled on the server.

One namespace may use {own} of those connections at once. A trigger whose last read took {slow:?} or timed out
queues for {lane} that all such triggers share, of which one namespace cannot take the last. `elasticsearch`, `opensearch` and `loki`
share out their {requests} requests in the same proportions.

Triggers on a hosted service with the same credentials share one rate limit in each shard. After a 429, a
`Retry-After`, a used-up `X-RateLimit-Remaining` or the vendor's own code for throttling, their reads fail
without a call: for as long as was asked (up to 5 minutes, or an hour for a quota), or else for 1 s, doubling up to
a minute. A paged answer is read for up to {MAX_PAGES} pages, or 20 from Cloud Monitoring, and is an error past that.
[Cloud identities](cloud.md) says how tokens are got and shared, and [Security](security.md) where credentials may go and when TLS is required.

`cassandra` and `mongodb` have their drivers' limits on replies. `mongodb`, `mssql` and `mysql` accept TLS 1.2 even where
the operator's minimum is 1.3.
",
        own = turns::shares(MAX_CONNECTIONS).0,
        lane = turns::shares(MAX_CONNECTIONS).1,
        slow = turns::SLOW,
        timeout = defaults.timeout,
        requests = defaults.max_requests_per_backend,
        mebibytes = defaults.max_reply_bytes >> 20,
        idle = defaults.idle_timeout,
    )
}

fn section(kind: &Kind) -> String {
    let about = &kind.about;
    let rows: String = (kind.declared)().iter().map(row).collect();
    format!(
        "## {}\n\n{}\n\nTested against {}.\n\n\
         | Parameter | Type | Default | Set in | Meaning |\n|---|---|---|---|---|\n{rows}",
        about.name, about.summary, about.tested_against
    )
}

fn row(declared: &Declared) -> String {
    let key = &declared.key;
    let spell = |name| match key.former {
        Some(former) if former == name => format!("formerly `{name}`"),
        _ => format!("`{name}`"),
    };
    let default = match key.default {
        _ if declared.required => "required".to_owned(),
        None | Some("") => String::new(),
        Some(default) => format!("`{default}`"),
    };
    format!(
        "| {} | {} | {default} | {} | {} |\n",
        key.names().map(spell).collect::<Vec<_>>().join(", "),
        (declared.format)(),
        key.places().join(", "),
        declared.doc.trim().replace('|', "\\|"),
    )
}
