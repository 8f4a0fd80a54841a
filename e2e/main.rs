//! `cargo test --test e2e`: the standard scenarios, on the sandbox unless a config is given. `--include-ignored` runs
//! them all.

fn main() -> std::process::ExitCode {
    capi_harness::suite::Suite::standard().only(["quick-start", "lifecycle"]).sandbox().main()
}
