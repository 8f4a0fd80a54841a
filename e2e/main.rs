//! `cargo test --test e2e`: the standard scenarios, on the sandbox unless a config is given.

fn main() -> std::process::ExitCode {
    capi_harness::suite::Suite::standard().sandbox().main()
}
