//! A PostgreSQL server of the test's own, and a cable to it that can fail.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::{fs, thread};

pub const PASSWORD: &str = "correct-horse-battery";
/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Postgres {
    pub port: u16,
    folder: tempfile::TempDir,
}

/// Debian keeps the server's programs off `PATH`.
fn program(name: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    versions
        .map(|version| version.path().join("bin").join(name))
        .filter(|path| path.exists())
        .max()
        .unwrap_or(name.into())
}

fn run(folder: &Path, name: &str, arguments: &[&str]) -> std::process::Output {
    let mut command = Command::new(program(name));
    if rustix::process::geteuid().is_root() {
        std::os::unix::fs::chown(folder, Some(NOBODY), Some(NOBODY)).unwrap();
        command.uid(NOBODY).gid(NOBODY);
    }
    command.current_dir(folder).args(["-D", "data"]).args(arguments).output().expect("PostgreSQL is installed")
}

impl Postgres {
    pub fn start() -> Self {
        let folder = tempfile::tempdir_in("/tmp").unwrap();
        fs::write(folder.path().join("password"), PASSWORD).unwrap();
        let made = run(folder.path(), "initdb", &["-NUpbot", "-Ascram-sha-256", "--pwfile=password", "--no-locale"]);
        assert!(made.status.success(), "{made:?}");
        // Below the ports that the system hands out, so that it is still free after a restart.
        for port in std::iter::repeat_with(|| fastrand::u16(10_000..30_000)).take(20) {
            let settings = format!("port = {port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\n");
            fs::write(folder.path().join("data/postgresql.auto.conf"), settings).unwrap();
            if run(folder.path(), "pg_ctl", &["-l", "log", "start"]).status.success() {
                return Self { port, folder };
            }
        }
        panic!("PostgreSQL did not start: {:?}", fs::read_to_string(folder.path().join("log")));
    }

    pub fn control(&self, arguments: &[&str]) {
        let output = run(self.folder.path(), "pg_ctl", &[&["-l", "log"], arguments].concat());
        assert!(output.status.success(), "{output:?}");
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        run(self.folder.path(), "pg_ctl", &["stop", "-m", "immediate"]);
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    None,
    /// A partition: connections stay open, and nothing gets through.
    Silence,
    /// Once: the server gets the request that holds this text, and the connection breaks at its answer.
    LoseAnswerTo(&'static str),
}

pub struct Cable {
    pub port: u16,
    fault: Arc<Mutex<Fault>>,
}

impl Cable {
    pub fn to(server_port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let cable = Self { port: listener.local_addr().unwrap().port(), fault: Arc::new(Mutex::new(Fault::None)) };
        let fault = cable.fault.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(("127.0.0.1", server_port)) else { continue };
                let is_doomed = Arc::new(AtomicBool::new(false));
                for ends in [[&client, &server], [&server, &client]] {
                    let (ends, fault, is_doomed) =
                        (ends.map(|end| end.try_clone().unwrap()), fault.clone(), is_doomed.clone());
                    thread::spawn(move || carry(ends, &fault, &is_doomed));
                }
            }
        });
        cable
    }

    pub fn set(&self, fault: Fault) {
        *self.fault.lock().unwrap() = fault;
    }

    pub fn is_sound(&self) -> bool {
        *self.fault.lock().unwrap() == Fault::None
    }
}

fn carry([mut from, mut to]: [TcpStream; 2], fault: &Mutex<Fault>, is_doomed: &AtomicBool) {
    let mut bytes = vec![0; 1 << 20];
    drop(to.set_nodelay(true));
    while let Ok(count @ 1..) = from.read(&mut bytes) {
        if is_doomed.load(Ordering::SeqCst) {
            break;
        }
        let mut fault = fault.lock().unwrap();
        match *fault {
            Fault::Silence => continue,
            Fault::LoseAnswerTo(text) if memchr::memmem::find(&bytes[..count], text.as_bytes()).is_some() => {
                *fault = Fault::None;
                is_doomed.store(true, Ordering::SeqCst);
            }
            Fault::None | Fault::LoseAnswerTo(_) => {}
        }
        drop(fault);
        drop(to.write_all(&bytes[..count]));
    }
    drop(to.shutdown(Shutdown::Both));
}
