//! The program as a pipeline uses it, with no cluster. This also makes `cargo test` build the binary.

#![allow(clippy::unwrap_used, reason = "a test's helpers may panic too")]

use std::{
    io::{Seek, Write},
    process::Command,
};

use serde_json::{Value, json};

const TYPO: &str = "\
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: web}
spec:
  scaleTargetRef: {name: web}
  triggers:
    - type: cron
      metadata: {start: 0 8 * * *, end: 0 18 * * *, timezone: UTC, desiredReplicas: '2', typo: x}
";

/// The exit code, and all that was printed.
fn run(args: &str, input: &str) -> (i32, String) {
    let mut stdin = tempfile::tempfile().unwrap();
    stdin.write_all(input.as_bytes()).unwrap();
    stdin.rewind().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_kubectl-shoal"));
    command.env_clear().env("KUBECONFIG", "/nonexistent");
    let output = command.args(args.split(' ')).stdin(stdin).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), text)
}

#[test]
fn the_exit_code_tells_errors_from_warnings_and_from_failures() {
    assert_eq!(run("check", TYPO).0, 0);
    assert_eq!(run("check --strict -f -", TYPO).0, 1);
    assert_eq!(run("check", &TYPO.replace("UTC", "Mars/Olympus")).0, 1);
    let (code, said) = run("check -A", "");
    assert!(code == 2 && said.contains("kubeconfig"), "{said}");
}

#[test]
fn json_has_each_findings_place() {
    let report: Value = run("check -o json", TYPO).1.parse().unwrap();
    let finding = json!({
        "severity": "warning",
        "file": "standard input",
        "line": 8,
        "kind": "ScaledObject",
        "namespace": null,
        "name": "web",
        "field": "spec.triggers[0].metadata.typo",
        "message": "is not a parameter of cron, and is ignored",
    });
    assert_eq!(
        report,
        json!({"objects": 1, "errors": 0, "warnings": 1, "findings": [finding], "settings": null, "values": {}, "annotations": {}})
    );
}

#[test]
fn a_completion_script_knows_the_flags() {
    let (code, script) = run("completion bash", "");
    assert!(code == 0 && script.contains("--all-namespaces"), "{script}");
}
