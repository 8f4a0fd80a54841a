//! The `capi-harness` command.

fn main() -> std::process::ExitCode {
    capi_harness::suite::cli::main()
}
