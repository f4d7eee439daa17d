//! The `samebit` command.

#[cfg(not(target_arch = "wasm32"))]
fn main() -> std::process::ExitCode {
    samebit::cli::main()
}

#[cfg(target_arch = "wasm32")]
fn main() {}
