//! The `boltlite` command.

fn main() -> std::process::ExitCode {
    boltlite::cli::main()
}
