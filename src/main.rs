//! The `boltlite` command.

// Matching makes many small allocations. Huge pages stay off: in a virtual machine, the first
// touch of one can cost more than all the faults that it saves.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    boltlite::cli::main()
}
