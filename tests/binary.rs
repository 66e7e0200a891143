//! The `bucketworks` binary, as the tests start it.

fn main() -> std::process::ExitCode {
    bucketworks::main()
}
