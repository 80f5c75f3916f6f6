fn main() -> std::process::ExitCode {
    offramp::cli::main()
}
