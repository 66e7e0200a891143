//! The `bucketworks` binary.

fn main() -> std::process::ExitCode {
    bucketworks::main()
}
