//! A command on a real pseudo-terminal, and the screen that a person would see.

use super::{PATIENCE, until};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::termios::{LocalModes, tcgetattr};
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::{Arc, Condvar, Mutex};

pub struct Terminal {
    child: Child,
    master: File,
    shown: Arc<(Mutex<vt100::Parser>, Condvar)>,
}

/// Through libc, since asking nix or rustix for it would change their features, and build the host twice.
fn open_pty(rows: u16, columns: u16) -> (OwnedFd, OwnedFd) {
    let (mut master, mut slave, none) = (0, 0, std::ptr::null_mut());
    let mut size = libc::winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: each pointer is null or to a live value, and on success both descriptors are new and ours.
    let ends = unsafe {
        assert_eq!(libc::openpty(&mut master, &mut slave, none, none.cast(), &raw mut size), 0);
        (OwnedFd::from_raw_fd(master), OwnedFd::from_raw_fd(slave))
    };
    [&ends.0, &ends.1].iter().for_each(|end| fcntl_setfd(end, FdFlags::CLOEXEC).unwrap());
    ends
}

impl Terminal {
    pub fn open(mut command: Command, rows: u16, columns: u16) -> Self {
        let (master, terminal) = open_pty(rows, columns);
        let slave = || terminal.try_clone().unwrap();
        command.env("TERM", "xterm").stdin(slave()).stdout(slave()).stderr(slave());
        let take_control = || {
            rustix::process::setsid()?;
            Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
        };
        // SAFETY: it makes two system calls and allocates nothing.
        let child = unsafe { command.pre_exec(take_control) }.spawn().unwrap();
        let parser = vt100::Parser::new(rows.try_into().unwrap(), columns.try_into().unwrap(), 0);
        let shown = Arc::new((Mutex::new(parser), Condvar::new()));
        let (mut output, screen) = (File::from(master.try_clone().unwrap()), shown.clone());
        std::thread::spawn(move || {
            let mut bytes = vec![0; 1 << 16];
            while let Ok(count @ 1..) = output.read(&mut bytes) {
                screen.0.lock().unwrap().process(&bytes[..count]);
                screen.1.notify_all();
            }
        });
        Self { child, master: master.into(), shown }
    }

    pub fn press(&mut self, keys: &str) {
        self.master.write_all(keys.as_bytes()).unwrap();
    }

    pub fn enter(&mut self, line: &str) {
        self.press(&format!("{line}\r"));
    }

    /// The screen's text, once it is as `wanted`.
    #[track_caller]
    pub fn when(&self, wanted: impl Fn(&str) -> bool) -> String {
        let text = |parser: &vt100::Parser| {
            let rows: Vec<_> = parser.screen().rows(0, u16::MAX).map(|row| row.trim_end().to_owned()).collect();
            rows.join("\n").trim_end().to_owned()
        };
        let parser = self.shown.0.lock().unwrap();
        let screen = text(&self.shown.1.wait_timeout_while(parser, PATIENCE, |it| !wanted(&text(it))).unwrap().0);
        assert!(wanted(&screen), "the screen never came right:\n{screen}");
        screen
    }

    #[track_caller]
    pub fn shows(&self, text: &str) -> String {
        self.when(|screen| screen.contains(text))
    }

    /// Its exit code. It must have left the terminal as it found it.
    #[track_caller]
    pub fn finish(&mut self) -> Option<i32> {
        let code = until("the command ends", || self.child.try_wait().unwrap()).code();
        assert!(tcgetattr(&self.master).unwrap().local_modes.contains(LocalModes::ECHO | LocalModes::ICANON));
        code
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
