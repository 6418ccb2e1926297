//! The `viewstream` command.

/// It replaces `malloc` too: librdkafka frees on one thread what it allocated on another, for every record.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    viewstream::main()
}
