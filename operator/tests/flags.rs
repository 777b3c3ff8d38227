//! This test also makes `cargo test` build the binary, which the end-to-end tests run.

use std::process::Command;

#[test]
fn a_bad_setting_in_the_environment_is_named_and_ends_the_process() {
    let mut operator = Command::new(env!("CARGO_BIN_EXE_shoal-operator"));
    let output = operator.env("SHOAL_LEASE_DURATION", "1s").output().unwrap();
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(2));
    assert!(complaint.contains("--lease-duration"), "{complaint}");
    assert!(complaint.contains("at least 4s"), "{complaint}");
}
