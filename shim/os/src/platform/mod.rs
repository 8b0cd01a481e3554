//! What differs between operating systems. `linux` and `portable` (for macOS) offer the same items.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(not(target_os = "linux"), test))]
#[cfg_attr(target_os = "linux", expect(dead_code, reason = "built on Linux only to be tested"))]
mod portable;

#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(not(target_os = "linux"))]
pub use portable::*;

use crate::clock::Micros;

/// The user's terminal, whatever a process's own streams are.
pub const TERMINAL: &str = "/dev/tty";
/// A file in which no folder can be made.
pub const NULL_DEVICE: &str = "/dev/null";

/// What a running process has used so far.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub cpu: Micros,
    pub rss_bytes: u64,
    /// The part of that which is files, such as its program, that other processes share.
    pub shared_bytes: u64,
}

/// This platform as Go names it.
pub fn go_platform() -> String {
    let system = match std::env::consts::OS {
        "macos" => "darwin",
        other => other,
    };
    let processor = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "x86" => "386",
        other => other,
    };
    format!("{system}_{processor}")
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    macro_rules! platform_tests {
        ($name:ident, $platform:path) => {
            #[test]
            fn $name() {
                use $platform as platform;
                let mark = std::path::PathBuf::from(format!("/{}/{}", std::process::id(), stringify!($name)));
                let mark = mark.as_path();
                let (mut child, _tie) =
                    platform::spawn_tied(Command::new("sleep").arg("30").env("A", mark), |_| Ok(())).unwrap();
                let pid = child.id();
                // The arguments appear a moment after the exec.
                while platform::command_line(pid) != ["sleep", "30"] {
                    std::thread::yield_now();
                }
                assert!(platform::usage(std::process::id()).unwrap().rss_bytes > 1 << 20);
                assert!(platform::process_start(pid).is_some());
                assert!(platform::is_in_an_environment(mark));
                child.kill().unwrap();
                child.wait().unwrap();
                assert_eq!(platform::process_start(pid), None);
                assert!(!platform::is_in_an_environment(mark));
            }
        };
    }

    platform_tests!(this_platform_describes_a_process, super);
    platform_tests!(the_portable_module_describes_a_process, super::portable);
}
