//! The `prometheus` trigger: its request, and what it makes of each answer.

use serde_json::{Value, json};
use shoal_backend::{
    ErrorKind, Metric, Reading,
    stats::{EmptyReply, with_stats},
};
use shoal_testbed::Prometheus;

use crate::{
    server::{SEVEN, Server},
    spec::{Spec, at, now},
};

#[tokio::test]
async fn a_real_prometheus_gives_the_value_and_activity() {
    let prometheus = Prometheus::start().await.unwrap();
    prometheus
        .publish(r#"jobs{queue="a&b+c #é"}"#, 2.5)
        .await
        .unwrap();
    let spec = Spec::prometheus(&format!(" {}/ ", prometheus.url()))
        .with("query", "sum(jobs{queue=\"a&b+c #é\"})\n  + 1\n")
        .with("threshold", " 0.5")
        .with("metricName", "no longer used");
    assert!(spec.built().warnings.is_empty());
    let metric = Metric {
        name: "prometheus".into(),
        target: 0.5,
    };
    assert_eq!(spec.scaler().metrics().await.unwrap(), [metric]);

    // A query's time is rounded down, which may hide the sample for a moment.
    spec.reads(3.5).await.unwrap();
    for (activation, active) in [("", true), ("3.4", true), ("3.5", false)] {
        let scaler = spec
            .clone()
            .with("activationThreshold", activation)
            .scaler();
        let (reading, seen) = with_stats(scaler.read(now())).await;
        assert_eq!(reading.unwrap(), Reading { value: 3.5, active });
        assert_eq!(
            (seen.http.len(), seen.http[0].status, seen.empty),
            (1, Some(200), None)
        );
    }
}

#[tokio::test]
async fn null_results_are_zero_only_while_they_are_ignored() {
    let prometheus = Prometheus::start().await.unwrap();
    for (query, word) in [
        ("nothing", "empty"),
        ("vector(1) > 0 unless vector(1)", "empty"),
        ("nothing or nothing", "empty"),
        ("sum(nothing)", "empty"),
        ("vector(0/0)", "NaN"),
        ("vector(1/0)", "inf"),
        ("vector(-1/0)", "-inf"),
    ] {
        let lenient = Spec::prometheus(prometheus.url()).with("query", query);
        let empty = |ignored| (word == "empty").then_some(EmptyReply { ignored });
        let (value, seen) = with_stats(lenient.value()).await;
        assert_eq!((value.unwrap(), seen.empty), (0.0, empty(true)), "{query}");

        let (error, seen) = with_stats(lenient.with("ignoreNullValues", "False").error()).await;
        assert_eq!((error.kind(), seen.empty), (ErrorKind::Empty, empty(false)));
        assert!(error.to_string().contains(word), "{error}");
    }
}

#[tokio::test]
async fn a_query_that_gives_no_single_series_is_an_error_that_says_why() {
    let prometheus = Prometheus::start().await.unwrap();
    prometheus.set(r#"jobs{queue="a"}"#, 1.0);
    prometheus.publish(r#"jobs{queue="b"}"#, 2.0).await.unwrap();
    let count = Spec::prometheus(prometheus.url()).with("query", "count(jobs)");
    count.reads(2.0).await.unwrap();
    for (query, kind, words) in [
        ("jobs", ErrorKind::Reply, "gives 2 series"),
        ("up[1m]", ErrorKind::Reply, "gives a range"),
        ("nothing[1m]", ErrorKind::Reply, "gives a range"),
        ("scalar(up)", ErrorKind::Reply, "gives a scalar"),
        ("\"text\"", ErrorKind::Reply, "gives a string"),
        ("sum(jobs", ErrorKind::Status(400), "parse error"),
        (
            "jobs + on() jobs",
            ErrorKind::Status(422),
            "duplicate series",
        ),
    ] {
        let error = Spec::prometheus(prometheus.url())
            .with("query", query)
            .error()
            .await;
        assert!(
            error.kind() == kind && error.to_string().contains(words),
            "{error:?}"
        );
    }
}

#[tokio::test]
async fn the_request_carries_the_prefix_parameters_and_headers() {
    let server = Server::fixed(SEVEN).await;
    let spec = Spec::prometheus(&format!("{}/thanos/", server.url))
        .with("namespace", "a&b=c")
        .with("queryParameters", "dedup=true, x y=1&2")
        .with(
            "customHeaders",
            "X-Scope-OrgID=shop, X-Key=YQ==, Host=metrics.example",
        );
    assert_eq!(spec.value().await.unwrap(), 7.0);

    let asked = server.last();
    let target = asked.uri().to_string();
    let (fixed, time) = target.split_once("&time=").unwrap();
    assert_eq!(
        fixed,
        "/thanos/api/v1/query?query=jobs&namespace=a%26b%3Dc&dedup=true&x+y=1%262"
    );
    time.replace("%3A", ":").parse::<jiff::Timestamp>().unwrap();
    for (name, value) in [
        ("x-scope-orgid", "shop"),
        ("x-key", "YQ=="),
        ("host", "metrics.example"),
    ] {
        assert_eq!(Vec::from_iter(asked.headers().get_all(name)), [value]);
    }
}

#[tokio::test]
async fn an_answer_that_is_no_query_result_is_never_a_zero() {
    for body in [
        "",
        "<html>Sign in</html>",
        "{}",
        "null",
        r#"{"data":{}}"#,
        r#"{"status":"error","data":{"result":[]}}"#,
        r#"{"data":{"result":[{}]}}"#,
        r#"{"data":{"result":[{"values":[[1,"7"]]}]}}"#,
        r#"{"data":{"resultType":"matrix","result":null}}"#,
        r#"{"data":{"result":[{"value":[1]}]}}"#,
        r#"{"data":{"result":[{"value":[1,null]}]}}"#,
        r#"{"data":{"result":[{"value":[1,"many"]}]}}"#,
    ] {
        let server = Server::fixed(body).await;
        assert_eq!(
            Spec::prometheus(&server.url).error().await.kind(),
            ErrorKind::Reply,
            "{body}"
        );
    }
}

/// Each type that reads an instant query, at `url`.
fn every_type(url: &str) -> [Spec; 3] {
    let mut loki = Spec::prometheus(url);
    loki.kind = "loki";
    let managed = (Spec::prometheus(url).with("awsRegion", "eu-west-1"))
        .auth("awsAccessKeyID", "id")
        .auth("awsSecretAccessKey", "key");
    [Spec::prometheus(url), managed, loki]
}

/// Answers with `fields` beside a result that holds `value`.
async fn answering(mut fields: Value, value: Option<&str>) -> Server {
    let series = Vec::from_iter(value.map(|value| json!({"metric": {}, "value": [1, value]})));
    fields["status"] = json!("success");
    fields["data"] = json!({"resultType": "vector", "result": series});
    Server::fixed(fields.to_string()).await
}

#[tokio::test]
async fn a_query_is_evaluated_at_the_instant_of_the_poll() {
    let server = Server::fixed(SEVEN).await;
    let poll = at("2025-01-04T12:00:00.379Z".parse().unwrap());
    for spec in every_type(&server.url) {
        spec.scaler().read(poll).await.unwrap();
        let target = server.last().uri().to_string();
        assert!(
            target.ends_with("&time=2025-01-04T12%3A00%3A00.350Z"),
            "{target}"
        );
    }
}

#[tokio::test]
async fn a_partial_result_is_an_error_with_at_most_a_lower_bound() {
    for fields in [
        json!({"isPartial": true}),
        json!({"warnings": ["No StoreAPIs matched for this query"]}),
        json!({"warnings": ["PromQL info: a remark", "remote_read: http://me:hunter2@store: EOF"]}),
        json!({"warnings": ["PromQL warning: a remark", "2 more warning annotations omitted"]}),
        json!({"warnings": ["maximum number of series (1) reached for a single query; returning partial results"]}),
    ] {
        for (value, bound) in [
            (None, None),
            (Some("NaN"), None),
            (
                Some("2"),
                Some(Reading {
                    value: 2.0,
                    active: false,
                }),
            ),
            (
                Some("3"),
                Some(Reading {
                    value: 3.0,
                    active: true,
                }),
            ),
        ] {
            let server = answering(fields.clone(), value).await;
            for spec in every_type(&server.url) {
                for ignore in ["true", "false"] {
                    let spec = spec
                        .clone()
                        .and(&[("activationThreshold", "2"), ("ignoreNullValues", ignore)]);
                    let (error, seen) = with_stats(spec.error()).await;
                    assert_eq!(
                        (error.kind(), error.lower_bound(), seen.empty),
                        (ErrorKind::Partial, bound, None),
                        "{fields}"
                    );
                    let message = error.to_string();
                    assert!(
                        message.contains("partial") && !message.contains("hunter2"),
                        "{message}"
                    );
                }
            }
        }
    }

    let null = r#"{"status":"success","data":{"resultType":"vector","result":null}}"#;
    let server = Server::fixed(null).await;
    for spec in every_type(&server.url) {
        let error = spec.error().await;
        assert_eq!(
            (error.kind(), error.lower_bound()),
            (ErrorKind::Partial, None)
        );
    }
}

#[tokio::test]
async fn advice_changes_nothing() {
    for fields in [
        json!({"isPartial": false, "warnings": null}),
        json!({"warnings": [], "infos": ["anything"]}),
        json!({"warnings": ["PromQL info: metric might not be a counter", "1 more info annotations omitted"]}),
        json!({"warnings": ["PromQL warning: quantile value should be between 0 and 1, got 2"]}),
        json!({"warnings": ["Query was executed using the new experimental query engine."]}),
    ] {
        for (value, expected) in [(None, 0.0), (Some("3"), 3.0)] {
            let server = answering(fields.clone(), value).await;
            for spec in every_type(&server.url) {
                assert_eq!(spec.value().await.unwrap(), expected, "{fields}");
            }
        }
    }
}

#[test]
fn bad_parameters_are_refused_without_quoting_what_may_be_secret() {
    for (key, value, words) in [
        ("threshold", "0", "above zero"),
        ("threshold", "-1", "above zero"),
        ("threshold", "NaN", "must be a number"),
        ("timeout", "soon", "must be a duration"),
        ("query", &"{".repeat(30_000), "makes a URL of over"),
        (
            "serverAddress",
            "user:hunter2@prometheus:9090",
            "must start with http://",
        ),
        (
            "serverAddress",
            "http://user:hunter2@prometheus:port",
            "invalid port",
        ),
        ("customHeaders", "hunter2", "name=value"),
        (
            "customHeaders",
            "X-Key=hunter2\r\nX-Other: 1",
            "no line break",
        ),
        ("customHeaders", "Host=hunter2/path", "host name"),
    ] {
        let message = Spec::prometheus("http://127.0.0.1")
            .with(key, value)
            .refused(words);
        assert!(
            message.contains(key) && !message.contains("hunter2"),
            "{message}"
        );
    }
}
