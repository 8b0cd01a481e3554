fn main() -> std::process::ExitCode {
    tfshim::main()
}
