//! The question before a deletion.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};

/// The terminal itself, since stdin may carry the manifests.
pub fn keyboard() -> io::Result<File> {
    File::options().read(true).write(cfg!(windows)).open(if cfg!(windows) { "CONIN$" } else { "/dev/tty" })
}

/// A signal, or the end of input, leaves the cursor on the question's line.
struct Tidy {
    is_answered: bool,
}

impl Drop for Tidy {
    fn drop(&mut self) {
        if !self.is_answered {
            drop(writeln!(io::stderr()));
        }
    }
}

/// Reads on a thread of its own, so that watches and locks stay alive meanwhile.
pub(super) async fn ask() -> bool {
    let mut tidy = Tidy { is_answered: false };
    let (sender, receiver) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || sender.send(read_answer()));
    let Ok(Ok(answer)) = receiver.await else { return false };
    tidy.is_answered = answer.ends_with('\n');
    is_consent(&answer)
}

fn read_answer() -> io::Result<String> {
    let keyboard = keyboard()?;
    discard_typed(&keyboard)?;
    write!(io::stderr(), "Go ahead? [y/N] ")?;
    let mut line = String::new();
    BufReader::new(keyboard).read_line(&mut line)?;
    Ok(line)
}

fn is_consent(line: &str) -> bool {
    line.ends_with('\n') && ["y", "yes"].iter().any(|word| line.trim().eq_ignore_ascii_case(word))
}

/// What was typed before the question is no answer to it.
#[cfg(unix)]
fn discard_typed(keyboard: &File) -> io::Result<()> {
    use std::os::fd::AsRawFd;
    // SAFETY: the descriptor is open for as long as `keyboard` lives.
    let status = unsafe { libc::tcflush(keyboard.as_raw_fd(), libc::TCIFLUSH) };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

#[cfg(windows)]
fn discard_typed(keyboard: &File) -> io::Result<()> {
    use std::os::windows::io::AsRawHandle;
    // SAFETY: the handle is open for as long as `keyboard` lives.
    let status = unsafe { windows_sys::Win32::System::Console::FlushConsoleInputBuffer(keyboard.as_raw_handle()) };
    if status != 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

#[cfg(test)]
mod tests {
    use super::is_consent;

    #[test]
    fn only_a_whole_line_of_yes_is_consent() {
        for line in ["y\n", "Y\n", "yes\n", "YeS\r\n", " y \n"] {
            assert!(is_consent(line), "{line:?}");
        }
        for line in ["", "\n", "y", "n\n", "ny\n", "yy\n", "yes no\n", "kubectl get deploy\n"] {
            assert!(!is_consent(line), "{line:?}");
        }
    }
}
