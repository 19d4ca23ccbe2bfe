fn main() -> std::process::ExitCode {
    auxrl::cli::main(std::env::args_os()).into()
}
