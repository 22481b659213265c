use openclaw::platform::exhaustion::Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

fn main() -> std::process::ExitCode {
    openclaw::cli::main()
}
