fn main() -> std::process::ExitCode {
    clsan::main()
}
