//! The declaration macros and the value types, through a struct that uses all of them.

use std::{collections::BTreeMap, time::Duration};

use super::{Pairs, Parameters, Reader, Target, Value, spelling};
use crate::{Secret, choices, parameters};

choices! {
    enum Policy {
        Latest = "latest",
        Earliest = "earliest",
    }
}

parameters! {
    #[derive(Debug)]
    struct Login {
        port: u16 = key("port").alias(&["ports"]).from(&[Auth, Metadata, Env]),
        password: Option<Secret> = auth("password"),
    }
}

parameters! {
    #[derive(Debug)]
    struct Queue {
        length: Target = key("queueLength").formerly("size").or("5"),
        policy: Policy = key("policy").or("latest"),
        login: Login,
    }
    validate = |queue: &Queue, reader: &mut Reader| {
        if queue.policy == Policy::Earliest && queue.login.password.is_none() {
            reader.error("no password");
        }
    };
}

type Entries<'a> = &'a [(&'a str, &'a str)];

fn map<V: for<'a> From<&'a str>>(entries: Entries) -> BTreeMap<String, V> {
    entries
        .iter()
        .map(|&(key, value)| (key.into(), value.into()))
        .collect()
}

/// The struct, and the errors followed by the warnings.
fn parse(
    metadata: Entries,
    auth: Option<Entries>,
    env: Option<Entries>,
) -> (Option<Queue>, Vec<String>) {
    let (metadata, auth, env) = (map(metadata), auth.map(map), env.map(map));
    let mut reader = Reader::new(&metadata, None, auth.as_ref(), env.as_ref());
    let queue = Queue::parse(&mut reader);
    let (errors, warnings) = reader.finish();
    (queue, [errors, warnings].concat())
}

#[test]
fn the_first_origin_with_a_value_that_is_not_blank_wins() {
    let port = |in_auth, in_metadata| {
        let metadata = [("ports", in_metadata), ("portFromEnv", "PORT")];
        let (queue, _) = parse(
            &metadata,
            Some(&[("port", in_auth)]),
            Some(&[("PORT", "3")]),
        );
        queue.unwrap().login.port
    };
    assert_eq!([port("1\n", "2"), port(" ", "2"), port("", "")], [1, 2, 3]);
}

#[test]
fn an_old_spelling_works_with_a_warning() {
    let (queue, notes) = parse(&[("size", "7"), ("port", "1")], Some(&[]), Some(&[]));
    assert_eq!(queue.unwrap().length.get(), 7.0);
    assert_eq!(notes, ["`size` is an old spelling: use `queueLength`"]);
}

#[test]
fn every_fault_is_reported_at_once() {
    let metadata = [
        ("queueLength", "0"),
        ("policy", "x"),
        ("portFromEnv", "PORT"),
    ];
    assert_eq!(
        parse(&metadata, Some(&[]), Some(&[])).1,
        [
            "`queueLength` is \"0\", but must be above zero (at least 0.001)",
            "`policy` is \"x\", but must be one of `latest`, `earliest`",
            "`port` is missing: set it in TriggerAuthentication or metadata or `portFromEnv`",
            "`portFromEnv` names the variable \"PORT\", which is empty or not set in the container",
        ]
    );
}

#[test]
fn values_from_auth_and_env_are_never_quoted() {
    let (_, notes) = parse(&[], Some(&[("port", "hunter2")]), Some(&[]));
    assert_eq!(
        notes,
        ["`port` in the TriggerAuthentication must be a whole number"]
    );
    let (_, notes) = parse(
        &[("portFromEnv", "P")],
        Some(&[]),
        Some(&[("P", "hunter2")]),
    );
    assert_eq!(
        notes,
        ["the variable that `portFromEnv` names must be a whole number"]
    );
}

#[test]
fn what_is_out_of_sight_is_neither_missing_nor_validated() {
    assert!(parse(&[], None, None).1.is_empty());
    assert!(parse(&[("portFromEnv", "P")], Some(&[]), None).1.is_empty());
    let metadata = [("policy", "Earliest"), ("port", "1")];
    assert!(parse(&metadata, None, None).1.is_empty());
    assert_eq!(parse(&metadata, Some(&[]), None).1, ["no password"]);
}

#[test]
fn an_enormous_value_is_refused() {
    let (_, notes) = parse(&[("port", &"1".repeat(70_000))], Some(&[]), Some(&[]));
    assert!(notes[0].ends_with("must be at most 64 KiB") && notes[0].len() < 200);
}

#[test]
fn misspelt_and_misplaced_keys_are_noticed_and_other_unused_ones_are_not() {
    let metadata = map(&[
        ("queuelenght", "1"),
        ("password", "x"),
        ("metricName", "m"),
        ("portFromEnv", "P"),
    ]);
    assert_eq!(
        spelling::strays(&metadata, &Queue::declared()),
        [
            "`password` in metadata has no effect: set `password` in TriggerAuthentication",
            "\"queuelenght\" is not a parameter: did you mean `queueLength`?",
        ]
    );
}

#[test]
fn numbers_and_booleans_parse_as_people_type_them() {
    for (text, number) in [("10", 10), ("10.0", 10), ("+3", 3), ("1e+06", 1_000_000)] {
        assert_eq!(i64::parse(text), Ok(number));
    }
    assert_eq!(i64::parse("9007199254740993"), Ok(9_007_199_254_740_993));
    for text in ["10.5", "NaN", "inf", "1e30", "ten"] {
        assert!(i64::parse(text).is_err(), "{text}");
    }
    for text in ["0", "-1", "NaN", "inf", "1e999", "0.0001"] {
        assert!(Target::parse(text).is_err(), "{text}");
    }
    assert_eq!(
        (bool::parse("True"), bool::parse("0")),
        (Ok(true), Ok(false))
    );
    assert!(bool::parse("maybe").is_err());
}

#[test]
fn durations_are_in_go_syntax_or_milliseconds() {
    for (text, millis) in [
        ("1500", 1500),
        ("1.5s", 1500),
        ("1h2m3s", 3_723_000),
        (".5m", 30_000),
        ("2000µs", 2),
        ("0", 0),
    ] {
        assert_eq!(
            Duration::parse(text),
            Ok(Duration::from_millis(millis)),
            "{text}"
        );
    }
    for text in [
        "-1s",
        "-5",
        "1d",
        "s",
        "1m30",
        "1..5s",
        "99999999999999999999999h",
    ] {
        assert!(Duration::parse(text).is_err(), "{text}");
    }
}

#[test]
fn lists_and_pairs_forgive_spaces_and_a_trailing_comma() {
    assert_eq!(Vec::<u16>::parse("1 , 2,"), Ok(vec![1, 2]));
    assert!(Vec::<u16>::parse(",").is_err());
    assert_eq!(
        Pairs::parse("a = 1, b=x==,"),
        Ok(map(&[("a", "1"), ("b", "x==")]))
    );
    assert!(Pairs::parse("a").is_err() && Pairs::parse("=1").is_err());
}
