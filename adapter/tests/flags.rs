//! This test also makes `cargo test` build the binary, which the end-to-end tests run.

use std::process::Command;

#[test]
fn help_names_each_flag_with_its_variable() {
    let help = Command::new(env!("CARGO_BIN_EXE_shoal-adapter"))
        .arg("--help")
        .output();
    let help = String::from_utf8(help.unwrap().stdout).unwrap();
    for expected in ["--bind-address", "--namespace", "POD_NAMESPACE"] {
        assert!(help.contains(expected), "{help}");
    }
}
