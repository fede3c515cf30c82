//! The sandbox on macOS. Its rules match names, so they also cover places that do not exist yet.

use super::{CREDENTIALS, Policy};
use crate::files::places::{GIT, PLACES, STORE};
use std::ffi::OsString;
use std::path::Path;

const BASE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork file-read* sysctl-read ipc-posix-sem ipc-posix-shm pseudo-tty)
(allow signal (target same-sandbox))
(allow process-info* (target same-sandbox))
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-write-data file-ioctl (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
"#;

const NETWORK: &str = r#"(allow system-socket)
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-inbound network-bind (local ip))
(allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.SystemConfiguration.configd")
    (global-name "com.apple.SystemConfiguration.DNSConfiguration"))
"#;

/// The arguments for `sandbox-exec`. Paths go in as parameters, so none is read as a rule. Later rules win.
pub(in crate::tools) fn arguments(policy: &Policy) -> Vec<OsString> {
    let mut profile = [BASE, if policy.network { NETWORK } else { "" }].concat();
    let mut arguments = Vec::new();
    let mut sentence = |action: &str, scope: &str, path: &Path| {
        let name = format!("P{}", arguments.len());
        let mut parameter = OsString::from(format!("-D{name}="));
        parameter.push(path);
        arguments.push(parameter);
        format!("({action} ({scope} (param \"{name}\")))\n")
    };
    let mut rule = |action: &str, scope: &str, path: &Path| profile += &sentence(action, scope, path);
    let root = policy.guard.root();
    rule("allow file-write*", "subpath", policy.temp);
    if !policy.read_only {
        rule("allow file-write*", "subpath", root);
    }
    let hidden = policy.guard.hidden().iter().map(|place| ("deny file-read* file-write*", place.path.as_path()));
    let fixed = policy.guard.read_only().iter().map(|place| place.path.as_path()).chain(policy.venv);
    for (action, path) in hidden.chain(fixed.map(|path| ("deny file-write*", path))) {
        rule(action, "subpath", path);
        // Renaming a folder above it would take it out from under its rule.
        for parent in path.ancestors().skip(1).take_while(|parent| parent.starts_with(root)) {
            rule("deny file-write-unlink", "literal", parent);
        }
    }
    if let Some(venv) = policy.venv {
        rule("allow file-read*", "subpath", venv);
    }
    let (store, git) = (any_case(&[STORE]), any_case(&[GIT]));
    let (nests, controls) = (any_case(&PLACES.git_nests), any_case(&PLACES.git_controls));
    profile += &format!("(deny file-read* file-write* (regex #\"/{store}(/|$)\"))\n");
    profile += &format!("(deny file-write* (regex #\"/{git}$\") (regex #\"/{git}/({nests}/.+/)?{controls}(/|$)\"))\n");
    if let Some(runner) = &policy.runner {
        profile += &sentence("allow file-read* file-write*", "subpath", runner.folder);
        for parent in runner.folder.ancestors().skip(1).take_while(|parent| *parent != root) {
            profile += &sentence("allow file-read-metadata", "literal", parent);
        }
        for name in [CREDENTIALS, "auth.json.lock", "settings.json.lock", "trust.json.lock"] {
            profile += &sentence("allow file-read* file-write*", "subpath", &runner.settings.join(name));
        }
    }
    arguments.extend(["-p".into(), profile.into()]);
    arguments
}

/// A pattern for any of `names` in any letter case.
fn any_case(names: &[&str]) -> String {
    let pattern = |name: &&str| name.chars().map(|c| format!("[{c}{}]", c.to_ascii_uppercase())).collect::<String>();
    format!("({})", names.iter().map(pattern).collect::<Vec<_>>().join("|"))
}

#[cfg(not(target_os = "linux"))]
pub(in crate::tools) use system::{Pins, Sandbox};

#[cfg(not(target_os = "linux"))]
mod system {
    use crate::tools::sandbox::{Launch, Policy, try_out};
    use anyhow::Result;
    use std::path::Path;
    use std::process::Command;

    const PROGRAM: &str = "/usr/bin/sandbox-exec";

    /// Seatbelt needs nothing kept on disk.
    #[derive(Default)]
    pub(in crate::tools) struct Pins(());

    impl Pins {
        pub fn release(self) {}
    }

    pub(in crate::tools) struct Sandbox;

    impl Sandbox {
        /// Fails with the reason why this machine has no sandbox.
        pub fn probe(_root: &Path) -> Result<Self> {
            let mut command = Command::new(PROGRAM);
            command.args(["-p", &[super::BASE, super::NETWORK].concat()]);
            try_out(command).map(|()| Self)
        }

        pub fn launch(&self, policy: &Policy, program: &Path) -> Result<Launch> {
            let mut launch = Launch::plain(Path::new(PROGRAM), policy.cwd);
            launch.command.args(super::arguments(policy)).arg(program);
            Ok(launch)
        }
    }
}
